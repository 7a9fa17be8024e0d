"""The one reason and sentence that a pending gang is given, out of all that hold it back."""

from dataclasses import replace
from functools import cached_property

from tutti.fit.demand import NoFit, Unknown
from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.phases import Reason
from tutti.model.pods import Pod
from tutti.policy.provisioning_index import nodes_of
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.amounts import describe, main_resources
from tutti.policy.scheduling.blockers import Blockers
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.requests.queue_config import QueueConfig, mention
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.verdicts import Wait


class WaitReporter:
    """Words the verdicts of one cycle. `place` is a gang's position among all pending gangs, from 1."""

    def __init__(self, context: CycleContext, verdicts: VerdictThrottle) -> None:
        self._now, self._verdicts, self._blockers = context.now, verdicts, Blockers(context)
        self._simulator, self._holders = context.world.simulator, context.held_capacity.all()
        self._ordinary_usage, self._quota = context.ordinary_usage, context.quota
        self._stuck = context.world.provisioning.stuck

    def find_blockers(self, queued: QueuedGang, place: int) -> None:
        queued.blocked_by = self._blockers.of(queued) if place <= tuning.PLACES_WITH_BLOCKERS else ()

    def report(
        self, queued: QueuedGang, wait: Wait | None, note: str, place: int, position: int | None
    ) -> None:
        """Set the gang's verdict, unless its inputs are unchanged. `wait` overrides the gang's own reason."""
        rejection = queued.rejection and queued.rejection.wait
        note = note or ("" if wait else self._held_capacity_note(queued) or self._ordinary_note(queued))
        if not (wait or note) and queued.fit_failure and (fault := self._quota.fault(queued.request.queue)):
            note = f"Nothing is reclaimed for it until this is mended: {fault.message}"
        if self._stuck and (stuck := self._stuck_note(queued)):
            note = f"{note} {stuck}".lstrip()
        inputs = (wait, queued.fit_failure, queued.excess, rejection, queued.blocked_by, note, position)
        if inputs == queued.reported:
            return
        wait = wait or _own_reason(queued)
        message = f"{wait.message} {note}" if note else wait.message
        gave_way = rejection.gave_way if rejection else None
        wait = replace(wait, message=message, position=position, gave_way=gave_way)
        self._verdicts.set_wait(queued.uid, wait, self._now + queued.early_by, place)
        queued.reported = inputs

    @cached_property
    def _held(self) -> list[tuple[Gang, QueueConfig, set[str]]]:
        """Each gang that held capacity when the cycle began, with the main resources of that."""
        return [
            (gang, queue, set(main_resources(self._simulator.usage(assignments))))
            for gang, queue, assignments in self._holders
        ]

    def _held_capacity_note(self, queued: QueuedGang) -> str:
        """Names a gang whose held capacity this one lacks, since nothing in the cluster shows it as used."""
        lacks_room = isinstance(queued.fit_failure, NoFit) and queued.fit_failure.ever
        for gang, queue, resources in self._held if lacks_room or queued.excess else ():
            competes = not queued.excess or queue.name == queued.request.queue.name
            if competes and gang.uid != queued.uid and resources.intersection(main_resources(queued.need)):
                who = mention(gang, queue, queued.request.gang)
                return f"Room that is kept for the missing or later pods of {who} counts as used."
        return ""

    def _stuck_note(self, queued: QueuedGang) -> str:
        """Names a stuck placeholder in the pool of a gang that lacks room."""
        request = queued.request
        for each in self._stuck if isinstance(queued.fit_failure, NoFit) else ():
            for node in sorted(nodes_of(each) & self._simulator.nodes_in(request.demand.pool)):
                if not isinstance(each, Pod):
                    return f"A placeholder's ResourceClaim is stuck, and keeps its devices on node {node}."
                # The pod's name begins with its gang's, which other tenants are not shown.
                is_own = each.labels.get(names.PLACEHOLDER_FOR) == request.gang.group.name
                who = f"Placeholder pod {each.namespace}/{each.name}" if is_own else "A placeholder pod"
                return f"{who} is stuck terminating on node {node}, and its room counts as used."
        return ""

    def _ordinary_note(self, queued: QueuedGang) -> str:
        """Says what ordinary pods hold of the queue, since no list of gangs shows that."""
        queue = queued.request.queue.name
        if not queued.excess or not (used := self._ordinary_usage.used(queue)):
            return ""
        held = [describe(name, used[name]) for name in main_resources(queued.need) if name in used]
        return f"Pods outside gangs hold {' and '.join(held)} in queue {queue}." if held else ""


def _own_reason(queued: QueuedGang) -> Wait:
    """What waiting can never cure comes first, then a usage limit, then the cluster's capacity."""
    failure, excess = queued.fit_failure, queued.excess
    if excess and (failure is None or (isinstance(failure, NoFit) and failure.ever)):
        return excess.wait(queued.request)
    if failure is None and queued.rejection:
        return queued.rejection.wait
    if failure is None:
        return Wait(Reason.BEHIND_OTHER_GANG, "Gangs ahead of it are being placed first.")
    if isinstance(failure, Unknown):
        reason = Reason.SEARCH_BUDGET_EXCEEDED if failure.out_of_budget else Reason.INVALID_SPEC
        return Wait(reason, failure.message)
    return Wait(failure.reason, failure.message, blocked_by=queued.blocked_by)


def internal_error(error: Exception) -> Wait:
    return Wait(Reason.INVALID_SPEC, f"Tutti failed to plan this gang and will try again: {error!r:.300}.")
