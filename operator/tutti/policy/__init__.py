"""Decisions: what happens next to each gang, who goes first, and who makes room.

Nothing here does I/O or reads a clock. The time is an argument, and decisions are returned as values for
`runtime` to carry out. A decision depends only on what is stored in the cluster, so a new leader with an
empty memory decides the same, at worst a little later.

- `world` hands each object seen to the indexes below and to the `fit` simulator, and has the gangs.
- `gang_index` assembles PodGroups, pods, claims and workloads into gangs.
- `pod_index` has the pods that are pending, refused or nominated, and those whose claims outlast them.
- `binding_pods` finds the pending pods that kube-scheduler has given a node already.
- `ordinary_pods` indexes the pods outside gangs, which count in the queue that their namespace names.
- `priority_grants` finds the PriorityGrant that lifts a gang above its queue's ceiling.
- `provisioning_index` has the placeholder pods, and what autoscalers have answered to orders for nodes.
- `node_health` says which nodes are suspect, faulty or about to be maintained.
- `scheduling` decides who is admitted, who waits and who is preempted, and says so in `verdicts`.
- `lifecycle` turns one gang and its verdict into the gang's next status and effects.
- `planner` runs the two in one pass, which takes events and returns actions.
- `fencing` decides which device allocations the fence webhook lets through.
- `explaining` answers the commands' questions from the same `World`.
- `expiry` says when a finished PodGroup may be deleted.
- `quota_ledger` counts what each namespace uses of its ResourceQuotas.
- `quorum` counts the members that a gang needs and lacks; `backoff` doubles a delay.

`World.gangs` is a cache. A change to a PodGroup or to its pods, claims or workload marks the gang stale, and
`World.refresh` assembles it anew. `World.in_flight` and `World.busy` are not in the cluster: the planner sets
them while it acts on a gang. `Gang.incidents` keeps failed and evicted members that may be gone a moment
later; what follows from one is stored in the status by the gang's next step.

In Kubernetes' terms, `World` is kube-scheduler's cache, `scheduling` its queue and scheduling cycle, and
`lifecycle` a controller's reconcile function.
"""
