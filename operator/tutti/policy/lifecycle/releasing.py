"""A Releasing gang: its pods must be gone and their devices free before it goes on."""

from tutti.model.claims import Claim
from tutti.model.gang import Gang
from tutti.model.gang_status import Release
from tutti.model.phases import EVICTIONS, Cause, Phase, Stage
from tutti.model.pods import Pod
from tutti.model.wording import plural
from tutti.policy.lifecycle import endings
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.retries import RestartLimiter, backoff, jitter
from tutti.policy.lifecycle.steps import DeletePods, StopOwners
from tutti.policy.world import World

# A stopped owner's controller gets this long to delete its pods before Tutti does.
CONTROLLER_SECONDS = 15.0
_NO_BACKOFF = EVICTIONS | {Cause.SUSPENDED, Cause.REQUESTED, Cause.REVISED, Cause.NODE_MAINTENANCE}


def step_releasing(context: StepContext, release: Release, world: World, limiter: RestartLimiter) -> None:
    pods = _remaining_pods(context, release)
    _remove(context, release, [pod for pod in pods if not pod.deleting])
    claims = [] if pods else _held_claims(context.gang, world)
    if pods or claims:
        stuck = context.is_past(release.since + CONTROLLER_SECONDS)
        context.set(message=f"{release.message} {_waiting_on(pods, claims)}" if stuck else release.message)
        return
    workload = context.gang.workload
    # Until the stop shows, a workload that still makes pods looks like one that its user has resumed.
    unseen = (
        context.status.stopped
        and workload
        and context.gang.roles
        and not (workload.suspended or workload.finished)
    )
    # Resumed too soon, a controller would go on with the rollout, and make pods of the old revision again.
    rollout = workload.rollout if workload and context.status.stopped else None
    rolling = rollout is not None and (rollout.outdated or not rollout.observed)
    if (unseen or rolling) and not context.has_lasted(release.since, CONTROLLER_SECONDS):
        return
    context.record_stage(Stage.RELEASED)
    if workload and workload.finished and release.then is Phase.PENDING:
        endings.finish(
            context, workload.finished, f"Its {workload.ref.kind} ended before it could run again."
        )
    elif release.then is not Phase.PENDING:
        endings.finish(context, release.then, release.message, release.cause)
    else:
        retry_at = _retry_time(context, release, limiter)
        endings.requeue(context)
        context.set(retry_at=retry_at)


def _remaining_pods(context: StepContext, release: Release) -> list[Pod]:
    """The pods that the release waits for.

    Gated pods hold nothing and stay for the next attempt, unless there is none or they are the cause.
    """
    gang = context.gang
    gated_too = release.cause in (Cause.YIELDED, Cause.REVISED) or release.then is not Phase.PENDING
    # A controller that Tutti cannot stop replaces each pod at once; only those from before are awaited.
    return [
        pod
        for pod in gang.pods
        if not pod.finished
        and (not pod.gated or (gated_too and pod.created + bool(pod.owner) <= release.since))
    ]


def _remove(context: StepContext, release: Release, pods: list[Pod]) -> None:
    stopped = context.status.stopped
    if stopped:
        context.add_effect(StopOwners(stopped))
    if not pods or (release.cause is Cause.SUSPENDED and context.suspended_by_user):
        return
    if stopped and not context.has_lasted(release.since, CONTROLLER_SECONDS):
        pods = [pod for pod in pods if pod.owner is None]
    if pods:
        context.add_effect(DeletePods(tuple(pods)))


def _held_claims(gang: Gang, world: World) -> list[Claim]:
    """Claims that are still allocated for the gang's ended pods, and for nobody else."""
    return [
        claim for claim in world.claims_used_by(gang) if claim.allocation and _has_no_other_user(claim, world)
    ]


def _has_no_other_user(claim: Claim, world: World) -> bool:
    """Whether no unfinished pod, and nothing but a pod, still uses the claim."""
    if not claim.reserved_for:
        # Kubernetes frees a claim in the write that removes its last user, so somebody keeps this one.
        return claim.deleting or claim.owner is not None
    return not any(
        user.resource != "pods" or user.uid in world.pods.unfinished for user in claim.reserved_for
    )


def _waiting_on(pods: list[Pod], claims: list[Claim]) -> str:
    if claims:
        which = f"{plural(len(claims), 'claim')} to be deallocated{', such as' if claims[1:] else ':'}"
        return f"The release waits for {which} {claims[0].name}."
    pod = pods[0]
    state = "is terminating" if pod.deleting else "has not been deleted"
    where = f" on node {pod.node}" if pod.node else ""
    return f"The release waits for {plural(len(pods), 'pod')} to end: {pod.name} {state}{where}."


def _retry_time(context: StepContext, release: Release, limiter: RestartLimiter) -> float | None:
    """When the next attempt may begin; None if at once."""
    gang = context.gang
    if release.cause is Cause.YIELDED:
        # Two gangs that block each other must not come back together.
        return context.now + backoff(gang, 1) * (1 + jitter(gang.uid, release.since))
    ended_by_itself = release.cause is Cause.MEMBER_LOST and context.status.stranded_at != release.since
    if release.cause in _NO_BACKOFF or ended_by_itself:
        return None
    return limiter.reserve(gang, context.now + backoff(gang, context.status.retries), context.now)
