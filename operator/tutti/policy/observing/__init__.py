"""Gangs that Tutti did not admit: which run in part, since when, and what Tutti would have decided.

`tutti scan` looks once and observe mode looks again and again. Both use `observer.Observer`, so they agree.

1. `gangs` sorts pods into gangs without the webhooks' labels. A pod belongs to the first of: its Tutti
   PodGroup, a workload that is annotated with a minimum, another scheduler's group that states one, and the
   topmost workload above it, whose size is then the minimum.
2. `observer` counts each gang's members by `policy.quorum`, as for an admitted gang, and keeps for it the
   PodGroup and status that Tutti would have stored. Metrics and history read those as they read real ones.
3. `dating` says since when a gang that is already short when first seen has been so, from its pods' times.
4. `decisions` takes the stranded gangs out of a copy of the cluster, submits them again in their order, and
   asks the scheduler. That costs a new `World`, so it is done once for each shortfall.
5. `history` adds what the history's records are made of.

The observer's memory is each gang's last finding. After a restart, `dating` and the history's open records
take its place.
"""
