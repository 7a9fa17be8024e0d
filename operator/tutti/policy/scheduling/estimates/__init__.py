"""When each waiting gang is expected to start: `status.estimatedStart`, like Slurm's `squeue --start`.

Backfill protects only the first few gangs, and the order changes with each queue's use. So no formula gives
a later gang's start, and `projection` plays the future instead, in one long trial. It moves the clock to the
next thing that is known to happen: a gang ends, or a rule changes with the time. Then it takes the waiting
gangs in the scheduler's own order, through its own search, checks and protections, and counts those that
pass as running. `future_gangs` makes the values for gangs that have started, grown or been queued again.

What is not known is not assumed. Nothing new arrives, and a gang that gives no duration never ends, so those
that need its room get no estimate. The projection stops before anything that it cannot foresee, such as a
preemption or an approval, and when its budget of steps is spent. The gangs that have not started by then get
no estimate either.

`estimator` says when a projection is made, and which results are worth a write. Its one cache is the
estimates that were published, which a new leader restores from the status.
"""
