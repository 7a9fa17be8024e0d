"""Evictions that are for no other gang, but because a rule wants the room back at a set time.

A `DeadlineSource` says which gangs must be gone by when, and why (`base`). `evictions.DeadlineEvictions` asks
each of `registry.SOURCES`, and does the rest. It counts back from the deadline by the time that the pods take
to stop and by the queue's notice, gives the notice then, and evicts when it ends. A notice that no source
wants any longer is withdrawn. Only a preemptible gang is evicted, within its PodDisruptionBudgets and as its
queue's evictionMode allows. If the gang can run without the pods that must go, only those do (`victims`).
A borrowing window names no gang, so `borrowers` chooses who leaves when it closes.

The notice is the same `status.notice` as a preemptor's victim gets, without a gang that it is for. So
approval, Events, history and metrics are the same too. Nobody waits for the room before the deadline, so a
checkpoint ends the notice early only once it is late. The notices are the one cache, and a new leader
restores them from the status.

To add a rule, write a `DeadlineSource`, name it in `SOURCES`, and put its cause in `model.phases.EVICTIONS`.
The rule must also keep a gang from starting once it is too late to give it notice
(`requests.endings.notice_due`), or an evicted gang would come straight back.
"""
