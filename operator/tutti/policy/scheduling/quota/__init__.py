"""What each queue uses and may use. The counterpart of Kueue's cache of ClusterQueues and cohorts.

`usage` measures each gang as a `holders.Holder` (its pods, its placement in flight, and its held capacity),
and `ordinary_usage` does so for other pods. A holder is charged to each *level* of its queue: the queue
itself and every ancestor (`requests.levels`). `usage` also provides the trials in which holders have ended or
a request is admitted, and `removal_trial` one whose ended holders change.

A level may use up to its limit (`limits`). What is guaranteed to others, it may only *borrow*: with
preemptible gangs, and if it is reclaimable. All other usage is *unreclaimable*, and must leave every
guarantee its capacity, both in amount (`set_aside`) and on the very nodes of the guaranteed queue's *pool*,
which are those that its node selector matches (`guaranteed_pools`). Capacity beyond the guarantees is divided
by weight (`fair_share`), which decides who may reclaim from whom. A flavor is one more resource to all of
these, and `affordable` finds how much of an assignment may stay on its nodes.

Two parts follow the clock: `windows` knows when a level may borrow, and `gpu_time` counts budgets and past
use. `queue_status` reports on each Queue.

Caches:

- `QueueUsage`: a gang is invalidated whenever it changes, is admitted, or has its held capacity moved, and is
  measured again at the next `refresh`. Its `version` rises with every change, also in a trial.
- `Quota`, `GuaranteedPools` and `FairShares` live for one cycle. Within it, headroom is cached by that
  `version`, and shares by the usage that they were computed from.
- `BorrowingWindows` and `GpuTimes` last until the tree changes or their `due_at` comes.

This package only computes. `checks` apply it to admission, and a new kind of limit is another
`UsageLimit` there.
"""
