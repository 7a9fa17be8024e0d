"""The state machine of one gang: its phase, its grace period, its retries and its GPU time.

This is the reconcile loop of a PodGroup, much as the Job controller is a Job's, but without I/O.
`Lifecycle.step` takes a gang, the scheduler's verdict on it and the time. It returns a `Step`: the status to
store, the effects to carry out before storing it, the Events to post after, and when to step the gang again.
Whatever must follow a stored decision is asked for by the next step, so a crash between two writes loses
nothing. One step:

1. adds the GPU time since the last step (`usage`), and records what Kubernetes has evicted
   (`evicted_members`);
2. carries out `tutti cancel` or `tutti retry`, if one is open (`user_requests`), and otherwise
3. follows the edits to a service (`services`), and acts by phase.
   `pending` says why the gang waits and ends its backoff. An Admitted or Running gang goes
   through `lifecycle.ACTIVE_CHECKS` in order, until one ends the attempt. `releasing` waits for the pods to
   go and their devices to come free. `finished` starts the gang again if new pods ask for that;
4. counts pods that will not run again (`completions`) and the backoffs of `refusing_nodes`, derives member
   counts and conditions, and decides how soon the status is stored (`summary`).

`node_failures` says when a member's failure is held against its node, and when a node's fault excuses the
gang. `maintenance` moves it off a node that is drained. `grants` records the PriorityGrant that lifts it,
and `provisioning` its order for nodes.

A new check of active gangs is a function of a `StepContext` and `StepInputs`, added to `ACTIVE_CHECKS`. It
ends an attempt through `endings`, and waits for a deadline with `StepContext.is_past`, or with `has_lasted`
if the deadline stops members, so that Tutti's own outages do not count (`model.outages`). To give the
gang time to save its work first, it calls `notices.stop_after_notice`, and stands before `notices.warn_pods`.
The moves between phases are `model.phases.TRANSITIONS`. Admission is no step: the protocol calls
`lifecycle.commit`.

All that must survive a restart is in the status. Two things are kept in memory only:

- An `AttemptState` for each gang, mostly timers. It is replaced when the attempt changes, and dropped by
  `Lifecycle.forget`. Losing it only makes Tutti wait longer.
- The `RestartLimiter`'s time windows. They follow each gang's `status.retryAt`, so a restart refills them
  and a retry that will not happen gives up its slot.
"""
