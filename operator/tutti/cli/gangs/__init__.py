"""The commands that read or annotate PodGroups: `list`, `explain`, `timeline`, `evidence` and user requests.

The operator stores each decision and its reason in the PodGroup's status. These commands render that status,
as `kubectl get` and `describe` do, and so need no right beyond the user's namespace and no connection to the
operator. `explain` adds a simulation from `tutti.cli.capacity` if the user may list the whole cluster.

`cancel`, `retry` and `approve` write one annotation, as `kubectl rollout restart` does; the operator does
the rest. Nothing is cached.
"""
