"""Which gangs are admitted, which wait and why, and which are preempted.

`scheduler.Scheduler.plan` is the entry point. It turns each changed gang into a `Request` (`requests`), keeps
the requests in order (`pending`), and runs a `cycle` when a decision could have changed. Like a cycle of
Kueue's scheduler, that takes the pending gangs in turn, and for each one:

1. searches for nodes and devices, runs the admission `checks`, and assumes the placement (`attempt`);
2. failing that, gives notice to victims whose eviction is proven to let the gang start (`preemption`);
3. failing that, orders nodes from an autoscaler, if its queue says so (`provisioning`);
4. failing that, protects the gang: later gangs may use the room that it waits for only as `backfill`;
5. says why the gang waits (`wait_reasons`).

The result is a `Plan`. Nothing here writes to the cluster. Commands ask the same scheduler (`forecast`).
Beside the cycle, `resource_quota` decides which gangs may hold a namespace's ResourceQuota while they wait,
and `deadlines` evicts the gangs that must be gone by a set time. `estimates` says when the others will start.
A new condition for admission is one file in `checks` and one line in `checks.registry.CHECKS`.

A *trial* is a `with` block in which the simulator and the queues' usage pretend that some pods have ended or
started, like the snapshot that kube-scheduler's preemption edits. Leaving the block undoes it.

Everything kept between calls is a cache, which a new leader rebuilds from the `World`; only timeouts start
anew. The subpackages describe theirs. Those of this level are:

- `PendingGangs`: a `QueuedGang` for each request, replaced when the request's `signature` changes. It holds
  the last attempt's answer, until a retry is due or the `Versions` change. Those are three counters, which
  rise when capacity is freed, when it is taken, and when gangs change.
- `VerdictThrottle`: each gang's last published verdict, until the gang is deleted.

The throttles decide when work is done, and `tuning` has their constants: `cycle_throttle` for cycles,
`search_throttle` and `costly_searches` for attempts, `preemption.throttle` for victims, and
`verdict_throttle` for status writes.

An exception while one gang is scheduled undoes that gang's admission, cancels its preemption and its
protection, and is reported in the plan. The gang is retried later, and the cycle goes on with the others.
"""
