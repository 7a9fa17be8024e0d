"""Remembers the pods that a gang's Jobs will not run again, for a PodGroup that follows no workload."""

from tutti.model.gang_status import Completions
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.quorum import completions_of, job_of, short_uid, stated_minimum


def count_completions(context: StepContext) -> None:
    """Count each pod once, by its UID, since others may be cleaned up in the very moment that it succeeds."""
    gang = context.gang
    if gang.roles:
        return
    if context.status.first_attempt_of_run != gang.status.first_attempt_of_run:
        context.set(completions=None)
        return
    known = completions_of(gang) or Completions()
    if known.count >= stated_minimum(gang).size:
        return  # More would change no decision, and a long Job would outgrow the status.
    pods = {short_uid(pod.uid) for pod in gang.succeeded if job_of(pod)}
    count = known.count + len(pods.difference(known.pods))
    if not count:
        context.set(completions=None)
        return
    jobs = {*known.jobs, *filter(None, map(job_of, gang.pods))}
    context.set(completions=Completions(count=count, pods=tuple(sorted(pods)), jobs=tuple(sorted(jobs))))
