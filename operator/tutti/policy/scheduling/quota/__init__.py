"""What each queue uses and may use. The counterpart of Kueue's ClusterQueue cache, with a single cohort.

`usage` measures each gang as a `Holder` (its pods, its placement in flight, and its held capacity) and sums
them by queue. It also provides the trials in which holders have ended or a request is admitted.

A queue may use up to its limit (`limits`). What is guaranteed to other queues, it may only *borrow*: with
preemptible gangs, and if it is reclaimable. All other usage is *unreclaimable*, and must leave every
guarantee its capacity, both in amount and on the very nodes of the guaranteed queue's *pool*, which are those
that its node selector matches (`guaranteed_pools`). Capacity beyond the guarantees is divided by weight
(`fair_share`), which decides who may reclaim from whom. `queue_status` reports usage on each Queue.

Caches:

- `QueueUsage`: a gang is invalidated whenever it changes, is admitted, or has its held capacity moved, and is
  measured again at the next `refresh`. Its `version` rises with every change, also in a trial.
- `Quota`, `GuaranteedPools` and `FairShares` live for one cycle. Within it, headroom is cached by that
  `version`, and shares by the usage that they were computed from.

This package only computes. `checks.queue_quota` and `checks.guaranteed_pools` apply it to admission, and a
new kind of limit is another `UsageLimit` beside them.
"""
