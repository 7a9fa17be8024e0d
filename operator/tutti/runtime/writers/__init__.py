"""Writers: store the planner's decisions, and apply their effects to pods and workloads.

- `effects` carries out one step of one gang: the effects first, then the status. After a crash in between,
  the next leader decides the same step again, so every effect is safe to repeat. Before a step stops a job,
  the gang's pods are listed afresh, and the step is decided again once the watch has caught up.
- `podgroup_status` stores a decision at once, under the PodGroup's version as a precondition, and then posts
  its Events and audit lines. A status that only informs is deferred: those are written one at a time, give
  way while pods are being started, and are often overtaken before they are due.
- `statuses` stores the latest status of each Queue, Reservation and PriorityGrant, at most once a second.

What is cached, and what ends it:

- A deferred PodGroup status: any newer version of the PodGroup, or a later status for the same version.
- The proof that a gang's view is current: its first use, or five seconds.
- An unwritten Queue status: a later one.

None of it needs to survive a restart, because the planner derives each status again from the stored objects.

The counterpart in Kubernetes is the end of a controller's reconcile: act, update the status subresource with
optimistic concurrency, record Events, and requeue on a conflict.
"""
