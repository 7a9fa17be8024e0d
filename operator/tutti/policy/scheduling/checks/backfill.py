"""A gang may pass those that wait before it only if it does not delay their protections."""

from tutti.model.phases import Reason
from tutti.model.raw import format_time
from tutti.policy.scheduling.backfill.protection import Protection
from tutti.policy.scheduling.checks.base import AssignmentCheck, Proposal
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import Rejection
from tutti.policy.scheduling.requests.queue_config import mention
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.verdicts import Wait


class BackfillCheck(AssignmentCheck):
    def check(self, context: CycleContext, proposal: Proposal) -> Rejection | None:
        request, protections = proposal.request, proposal.protections
        if protections is None:
            return None
        proposal.backfill = protections.check(request, proposal.assignment, evicting=proposal.evicting)
        blocker = proposal.backfill.blocker
        if proposal.backfill.in_time or (blocker and blocker.assignment):
            # On other nodes the gang might delay nobody, and need not promise to end in time.
            proposal.better_without = protections.protected_nodes()
        if blocker is None:
            return None
        is_outdated = blocker.versions != context.versions and not blocker.preempting
        return Rejection(_behind(request, blocker), retry_at=blocker.valid_until if is_outdated else None)


def _behind(request: Request, protection: Protection) -> Wait:
    other = protection.queued.request
    who = mention(other.gang, other.queue, request.gang)
    if protection.preempting:
        message = f"It fits, but would take room that is being freed for {who}."
    elif protection.starts:
        promise = "does not end by then" if request.duration else "gives no expected duration"
        message = (
            f"It fits, but would delay {who}, which is ahead of it and expected to start at "
            f"{format_time(protection.starts)}; it {promise}."
        )
    else:
        message = f"It fits, but would delay {who}, which is ahead of it and waits for the same resources."
    same_namespace = other.gang.group.namespace == request.gang.group.namespace
    return Wait(
        Reason.BEHIND_OTHER_GANG, message, blocked_by=(other.gang.group.name,) if same_namespace else ()
    )
