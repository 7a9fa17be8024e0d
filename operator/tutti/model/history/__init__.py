"""History: what each gang held, and what was decided about it, kept after the gang has gone.

A gang's recent history is part of its status (`status`), so it is stored in the very write that stores the
decision. `records` are the same facts as rows that stand alone. Each has a key that depends only on the
status, and a later version replaces an earlier one. So a record can be written any number of times, by any
leader, and time is neither lost nor doubled. `roll_up` sums records by day, and `api` has the kinds in which
they are stored and asked for.

- A new kind of wasted time is a field of `gang_status.Usage`, and an entry in `records.WASTE`.
- A new decision is a member of `status.Action`, and a call of `StepContext.record_decision`.
- A new fact is a last field of the record, with a default.
- What has no PodGroup is given records directly, as `ordinary_pods` does for the pods outside gangs.
"""
