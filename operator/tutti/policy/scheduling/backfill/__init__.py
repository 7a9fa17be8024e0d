"""Protections for pending gangs, and who may pass them.

Without these, small gangs would take each freed GPU and a large gang would never start. With strict order
instead, GPUs would stand idle. This is the backfill of Slurm and other batch schedulers; Kueue offers only
the two extremes, as BestEffortFIFO and StrictFIFO.

`protection.protect` sorts what is in a gang's way by expected end, and finds in trials the shortest prefix
whose ending lets the gang start. That gives the holders to wait for, the nodes, and perhaps a start time.
For a gang that exceeds a usage limit only quota is protected. For a preemptor it is what its victims free.

`passing.Protections` collects the protections of one cycle, and `checks.backfill` asks it about each later
gang. That gang may start if every protected gang could still start as planned, perhaps on other nodes, or if
its expected duration ends before then. The latter is a promise in its status (see `preemption.overruns`).

The one cache is the scheduler's map of protections of nodes, by gang. One is reused while the gang's request
and the `Versions` stay the same, or until its `valid_until` if it was costly. A cycle also runs at its
`outdated_at`, when a holder outruns its expected duration. Protections are stored nowhere. `holds`
says which of them are also held in the cluster, against pods that Tutti does not admit.
"""
