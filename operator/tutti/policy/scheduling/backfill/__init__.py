"""Reservations for pending gangs, and who may pass them.

Without these, small gangs would take each freed GPU and a large gang would never start. With strict order
instead, GPUs would stand idle. This is the backfill of Slurm and other batch schedulers; Kueue offers only
the two extremes, as BestEffortFIFO and StrictFIFO.

`reservation.reserve` sorts what is in a gang's way by expected end, and finds in trials the shortest prefix
whose ending lets the gang start. That gives the holders to wait for, the nodes, and perhaps a start time.
A gang that exceeds a usage limit reserves only quota. A preemptor's reservation is what its victims free.

`passing.Reservations` collects the reservations of one cycle, and `checks.backfill` asks it about each later
gang. That gang may start if every reserved gang could still start as planned, perhaps on other nodes, or if
its expected duration ends before then. The latter is a promise in its status (see `preemption.overruns`).

The one cache is the scheduler's map of reservations of nodes, by gang. One is reused while the gang's request
and the `Versions` stay the same, or until its `valid_until` if it was costly. A cycle also runs at its
`outdated_at`, when a holder outruns its expected duration. Reservations are stored nowhere. `holds`
says which of them are also held in the cluster, against pods that Tutti does not admit.
"""
