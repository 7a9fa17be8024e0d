"""The planner: one pass turns events into actions, and either succeeds whole or leaves no trace.

The runtime reports `events` (a change seen, a recheck asked for, a placement or step ended) and carries out
`actions`. Both are plain values, so a test in virtual time drives the very planner that the operator runs.
A pass (`planner.py`) records the events, refreshes the `World`, rechecks placements before their commit
(`rechecks.py`), finds interrupted admissions (`repairs.py`), asks the scheduler for placements, and asks the
lifecycle for the next step of each gang that is due (`steps.py`).

A pass assumes placements in the live `World`. Only when all of it has succeeded are its actions recorded as
under way and handed out. After an exception, the `World` and the scheduler are thrown away and rebuilt from
`store.py`, which holds the objects seen and what earlier passes handed out, and the pass is run again. An
error that repeats is confined: the object, the gang or the scheduler at fault is left out.

What is remembered between passes, and what ends it:

- `WorldStore`: each object, until its next change; each placement, until it ends.
- `Placements`: failures in a row, until a placement succeeds; devices of pinned pods, until those are bound.
- `Rechecks`: the deadline for each pending pod that a commit waits for, until it is no longer pending.
- `Nominations`: each write that holds or gives up room for a waiting gang, until the watch shows it.
- `GrantAccounts`: each PriorityGrant's count, which is ahead of its stored status, until it is deleted.
- `OrdinaryGpus`: the GPUs of each set of ordinary pods, until it changes.
- `Steps`: timers; a deferred status, until the PodGroup's version moves; effects done, for ten seconds;
  the gangs that a new scheduler found, until each has had its first step.
- The simulator's long search and the answers of earlier ones, until a rebuild. Its gang then gets another.
- The scheduler's verdicts, until it replaces them or is rebuilt.

None of it is needed after a restart: a new leader repairs what was under way from the stored objects.

The counterpart in Kubernetes is kube-scheduler's loop: a scheduling cycle assumes pods in its cache, binding
runs beside it, and a failed binding is forgotten and retried after a backoff.

To add an event or an action, define it, add it to its union, and follow mypy to each `match`.
"""
