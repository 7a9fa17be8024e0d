"""Choosing victims, giving them notice, and evicting them.

The counterpart of kube-scheduler's DefaultPreemption and of Kueue's preemptor, for whole gangs. The cycle
calls `preemptor` for each gang that it could not admit. Inside a trial in which the `terminating` pods have
gone and earlier preemptors have started:

1. `candidates` lists who may be evicted: by priority within a queue, to `reclaim` a guarantee or a fair
   share from another queue, or because a backfilled gang has overrun (`overruns`). `ordinary_pods` adds the
   pods outside any gang that kube-scheduler would have preempted, on the nodes where that could help.
2. `victims` searches for the fewest gangs, then the least lost work, within the PodDisruptionBudgets.
   `node_emptying` gives it an order for pods that need most of a node.
3. `evaluator` proves the set: without the victims, the preemptor fits and passes the admission `checks`,
   even after pods of higher priority, and members that admitted gangs lack, are served (`pods_ahead`).
   A new check therefore needs no change here, while a new reason to evict goes in `candidates`.

`notices` then gives each victim a notice with a deadline. Later cycles repeat the proof, and withdraw notices
that are no longer needed. A victim is evicted only by a fresh proof after its notice has expired, and once
the room is held in the cluster (`backfill.holds`). Until the preemptor starts, it comes before all new gangs
and has a protection on what its victims free.

Caches:

- `Notices`: stored in the victims' status, and restored from there by a new leader. Ordinary victims are
  chosen anew, and those that were deleted count as terminating.
- The last proof, in the preemptor's protection: reused for a time in proportion to its cost.
- `PreemptionThrottle`: each gang's last failed search, until the `Versions` change and a backoff has passed.
- `TerminatingPods` and `Overruns`: indexes of the gangs, updated whenever a gang changes.
"""
