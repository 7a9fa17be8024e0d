"""The conditions, other than fitting, that a gang must meet to be admitted.

`registry.CHECKS` is their one ordered list, like the plugins of a kube-scheduler profile or Kueue's
AdmissionChecks. The attempt to admit a gang reads it, and so do backfill's protections, preemption's proof
and, through the scheduler, the forecast. So nobody is evicted for a gang that a check would then reject.

To add a condition, write one file with a subclass of one or more of the classes in `base`, and name it in
`CHECKS`. The check gives its own reason and sentence. Choose the class by what the check looks at:

1. `NodeRestriction` keeps a gang off some nodes. The search is repeated without them (`guaranteed_pools`,
   `min_resources`, `refusing_nodes`, `reservations`). It may also name nodes to try first, or last.
2. `UsageLimit` looks only at how much a gang uses. It is asked in every cycle, even for a gang that does not
   fit, and a gang that exceeds it gets no nodes protected (`budget`, `resource_quota`). `queue_quota` and
   `borrowing_windows` are of both kinds, as their bounds on `flavors` hold on some nodes only.
3. `AssignmentCheck` judges the nodes and devices that were found (`backfill`). A `transient` one asks only
   for a short delay (`placeholders`, `undone_claims`, `pending_pods`, `terminating_victims`).

The kinds run in that order, and checks of one kind in the order of the list. The first rejection is the one
that the user sees. An elastic gang gives up pods beyond its minimum to pass a check, but not a transient one.

A check lives as long as the scheduler's caches, and must decide from the `World` alone after a restart. Its
answer is cached on the `QueuedGang` until the `Versions` change or its `retry_at` comes. A check with other
inputs, such as the time of day, reports their changes through `has_changed` and calls `context.wake`.
"""
