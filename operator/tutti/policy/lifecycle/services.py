"""Services: gangs whose pods run for ever, and whose owner changes them while they do.

A controller that rolls out a template, or scales up, takes a gang below its minimum on purpose. So each edit
sets `status.service.changingSince`, which stays until the gang is whole and has no pod of an earlier
revision. Meanwhile a gang that has been whole is not stopped, and the grace period only raises the alert.
For a written or adopted PodGroup, an edit shows as pods of two revisions, or as a new minimum.

A scale-up leaves the minimum in force as it was, until the new pods have been admitted together.

Most controllers replace a pod only when enough others are ready, which gated pods never are. So once for each
revision, Tutti gets the gated pods of earlier ones out of the way. What the controller makes after that is
what it wants, even if a partition makes that an earlier revision.
"""

import hashlib
from typing import Any

from tutti.model.gang import Gang
from tutti.model.gang_spec import Role
from tutti.model.gang_status import Service
from tutti.model.phases import ACTIVE, Cause, Phase
from tutti.model.pods import Pod
from tutti.model.revisions import has_mixed_revisions, revision_of, rollout_of
from tutti.model.updates import takes_fields_of, updated
from tutti.model.workload import Rollout, Strategy
from tutti.policy.lifecycle import endings
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.steps import DeletePods
from tutti.policy.quorum import Quorum, minimum_in_force, stated_minimum

# A controller may see an edit before Tutti does, and creation times are cut down to the second.
_NOTICED_SECONDS = 3.0


def follow_edits(context: StepContext) -> None:
    """Keep `status.service` up to date with the workload."""
    gang, rollout = context.gang, rollout_of(context.gang)
    if rollout is None:
        if gang.live and not gang.roles:
            context.set(service=None)  # Other pods have taken a written PodGroup over.
        return
    if context.status.service is None:
        _begin(context, rollout)
    service = _service(context)
    if service.shape != (shape := _shape(gang)):
        _set(context, shape=shape)
        _mark_changing(context)
    # A workload that is deleted without its pods is, as a rule, about to be created again with changes.
    if gang.group.orphaned or has_mixed_revisions(gang):
        _mark_changing(context)
    if rollout.is_newer_than(service.revision):
        _mark_changing(context)
        if rollout.observed:
            _set(context, revision=rollout.revision, revised_at=context.now)
            _clear_outdated_pods(context, rollout)
    if context.status.phase in ACTIVE:
        _follow_minimum(context, rollout)
    elif context.status.phase is Phase.PENDING and gang.placed:
        # Its PodGroup was derived again, perhaps in the middle of a change.
        members = (gang.running if rollout.outdated else ()) or gang.placed
        _set_minimum(context, stated_minimum(gang).met_by(members))
    else:
        _set(context, min_member=None, roles=None, changing_since=None)


def note_admission(context: StepContext) -> None:
    """Record the minimum with which a service is admitted."""
    rollout = rollout_of(context.gang)
    if rollout and context.status.phase is Phase.PENDING:
        if context.status.service is None:
            _begin(context, rollout)
        _set_minimum(context, stated_minimum(context.gang))


def is_changing(context: StepContext) -> bool:
    """Whether the gang is a service that has been whole, and that its owner is changing."""
    service = context.status.service
    return context.status.phase is Phase.RUNNING and bool(service and service.changing_since is not None)


def came_with_change(context: StepContext, pod: Pod) -> bool:
    """Whether the pod was made for a change that is still under way."""
    return is_changing(context) and pod.created + _NOTICED_SECONDS >= (_service(context).changing_since or 0)


def last_advance(context: StepContext) -> float:
    """When a change that is under way was last edited, or brought a member up. Zero if there is none."""
    service = context.status.service
    if service is None or service.changing_since is None:
        return 0.0
    starts = (pod.progress.started_at or 0 for pod in context.gang.running if not pod.progress.recovering)
    return max(service.changing_since, service.revised_at or 0, *starts)


def _begin(context: StepContext, rollout: Rollout) -> None:
    # With pods of an earlier revision about, the edit came before the first look, and is taken as new.
    revision = "" if rollout.outdated else rollout.revision
    context.set(service=Service(revision=revision, shape=_shape(context.gang)))
    if context.gang.placed and context.missing.size:
        _mark_changing(context)


def _clear_outdated_pods(context: StepContext, rollout: Rollout) -> None:
    gang = context.gang
    if rollout.strategy is Strategy.ALL_AT_ONCE or rollout.outdated is False or not gang.waiting:
        return
    if context.status.phase is Phase.PENDING and not gang.placed and not context.status.stopped:
        # Deleting them would not do: a ReplicaSet makes the same again, and so may a StatefulSet.
        message = "Its template changed while it waited, so its pods are made again from the new one."
        endings.stop(context, Cause.REVISED, message, Phase.PENDING)
    elif context.status.phase in ACTIVE and rollout.keeps_pending_pods:
        outdated = (pod for pod in gang.waiting if not rollout.label or revision_of(pod) != rollout.label)
        context.add_effect(DeletePods(tuple(outdated)))


def _follow_minimum(context: StepContext, rollout: Rollout) -> None:
    before = _service(context).min_member
    minimum = minimum_in_force(context.gang)
    _set_minimum(context, minimum)
    if context.gang.group.orphaned or (before is not None and minimum.total > before):
        _mark_changing(context)
    elif not (context.missing.size or context.status.shortfall or _has_outdated_pods(context, rollout)):
        # The step that saw the edit may come before the controller has acted on it.
        since = _service(context).changing_since
        if since is not None and context.is_past(since + _NOTICED_SECONDS):
            _set(context, changing_since=None)


def _has_outdated_pods(context: StepContext, rollout: Rollout) -> bool:
    if rollout.outdated is None:
        return any(pod.created + 1 <= (_service(context).revised_at or 0) for pod in context.gang.live)
    return rollout.outdated or not rollout.observed or has_mixed_revisions(context.gang)


def _shape(gang: Gang) -> str:
    shape = [(role.name, role.count) for role in gang.roles], stated_minimum(gang), gang.spec.membership.value
    return hashlib.sha256(repr(shape).encode()).hexdigest()[:10]


def _mark_changing(context: StepContext) -> None:
    active = context.status.phase in ACTIVE or context.gang.placed
    if active and _service(context).changing_since is None:
        _set(context, changing_since=context.now)


def _set_minimum(context: StepContext, minimum: Quorum) -> None:
    roles = tuple(Role(name=name, min_member=count) for name, count in minimum.roles.items())
    _set(context, min_member=minimum.total, roles=roles or None)


def _service(context: StepContext) -> Service:
    assert context.status.service is not None
    return context.status.service


@takes_fields_of(Service)
def _set(context: StepContext, **fields: Any) -> None:
    context.set(service=updated(_service(context), **fields))
