"""Answers for people: why a gang waits, what would let it start, what the cluster has, where the time went.

The command line runs this on a `World` of its own, so nothing here changes a decision. Like the rest of the
policy, it does no I/O and is given the time. The nearest counterparts are kube-scheduler's FailedScheduling
message, and the Cluster Autoscaler's simulation of new nodes from a template.

`analysis` explains one gang. It asks the scheduler's own code for a forecast, asks `fit` how many pods fit
and which filter removes which nodes, and groups the pods in the way into jobs (`holders`).

`suggestions` then looks for the smallest changes that would help. `what_if` applies a change to the world,
asks again, and undoes it; amounts are found by doubling and bisection. The changes tried are: jobs ending, a
lower minimum, a looser spec, looser queues (`queue_changes`), a toleration or a dropped selector
(`pod_constraints`), uncordoned nodes, more nodes (`extra_nodes`), and a way past `reservations`.
Each suggestion is finally put to the scheduler, so that it says truthfully whether the gang would then start.
A new kind is a generator called from `suggestions.suggest`, and its wording in `cli.capacity.advice`.

`submission` makes the objects that a manifest would lead to, for `tutti fit`. `gpu_inventory` adds up GPUs by
state, `gpu_time` adds up the usage that PodGroups record, and `spans` turns a timeline into durations.

This package has no cache. A change goes through `World.update`, which invalidates those of `fit` just as a
watch event would.
"""
