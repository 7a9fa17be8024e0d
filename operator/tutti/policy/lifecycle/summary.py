"""The parts of a status that follow from the rest: member counts, conditions, and how soon it is stored."""

from tutti.model.gang_status import Members, PodGroupStatus
from tutti.model.phases import ACTIVE, BEING_CREATED, Phase
from tutti.model.schema import Condition
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.quorum import full_quorum

_SOON_SECONDS = 0.001
_PROGRESS_SECONDS = 1.0
_MESSAGE_SECONDS = 5.0
# One admission moves every gang behind it up by one.
_POSITION_SECONDS = 20.0


def count_members(context: StepContext) -> None:
    gang, status = context.gang, context.status
    succeeded = len(gang.succeeded) if status.attempt == gang.status.attempt else 0
    members = Members(
        minimum=full_quorum(gang).size,
        created=len(gang.live) + succeeded,
        placed=len(gang.placed),
        running=len(gang.running),
        succeeded=succeeded if status.phase is Phase.PENDING else max(succeeded, status.members.succeeded),
    )
    context.set(members=members)


def set_conditions(context: StepContext) -> None:
    status = context.status
    values = {
        "Admitted": status.phase in ACTIVE,
        "Whole": status.phase is Phase.RUNNING and status.shortfall is None,
        "Stranded": status.shortfall is not None and status.shortfall.stranded,
    }
    if status.stalled_at is not None:
        values["Stalled"] = status.stall is not None
    earlier = {condition.type: condition for condition in status.conditions}
    reason, generation = str(status.reason or status.phase), context.gang.group.generation

    def condition(kind: str, holds: bool) -> Condition:
        old = earlier.get(kind)
        unchanged = old is not None and old.status == str(holds)
        if old and unchanged and (old.reason, old.observed_generation) == (reason, generation):
            return old
        since = old.last_transition_time if old and unchanged else context.now
        return Condition(
            type=kind,
            status=str(holds),
            reason=reason,
            last_transition_time=since,
            observed_generation=generation,
        )

    context.set(conditions=tuple(condition(kind, holds) for kind, holds in values.items()))


def _decisions(status: PodGroupStatus) -> tuple[object, ...]:
    """The fields that a new leader could not derive again, and that are therefore stored at once."""
    return (
        status.attempt,
        status.retries,
        status.reserved,
        status.avoid_nodes,
        status.strikes,
        status.refusing_nodes,
        status.release,
        status.stopped,
        status.retry_at,
        status.notice,
        status.stop_notices,
        status.stall,
        status.backfill,
        status.hold and (status.hold.cause, status.hold.since),
        status.preemption,
        status.gave_way,
        status.priority_grant,
        status.provisioning and (status.provisioning.id, status.provisioning.state),
        status.handled_request,
        status.handled_eviction,
    )


def write_within(stored: PodGroupStatus, new: PodGroupStatus) -> float:
    """Seconds that storing `new` may wait: none for a decision, a few for what only informs."""

    def shortfall(status: PodGroupStatus) -> object:
        return status.shortfall and (status.shortfall.since, status.shortfall.stranded)

    if _decisions(stored) != _decisions(new) or (stored.service and stored.service != new.service):
        return 0.0
    if (stored.phase, new.phase, new.shortfall) == (Phase.ADMITTED, Phase.RUNNING, None):
        # The pods show this too, so nothing is lost if it has to be found out again.
        return _SOON_SECONDS
    if stored.phase != new.phase or shortfall(stored) != shortfall(new):
        return 0.0
    if stored.reason != new.reason:
        return _PROGRESS_SECONDS if new.reason in BEING_CREATED or new.phase in ACTIVE else 0.0
    if stored.completions != new.completions or (new.estimated_start and not stored.estimated_start):
        return _PROGRESS_SECONDS
    if (stored.members, stored.timeline, stored.usage.gpus) != (new.members, new.timeline, new.usage.gpus):
        return _PROGRESS_SECONDS
    only_position = stored.queue_position != new.queue_position and stored.message == new.message
    return _POSITION_SECONDS if only_position and (new.queue_position or 0) > 10 else _MESSAGE_SECONDS
