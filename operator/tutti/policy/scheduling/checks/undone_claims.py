"""A claim whose allocation was just undone must wait before it gets other devices.

kube-scheduler can miss the change when a claim goes straight from one device to another.
"""

import json

from tutti.model import names
from tutti.model.claims import Claim
from tutti.model.phases import Reason
from tutti.policy.scheduling.checks.base import AssignmentCheck, Proposal
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import Rejection
from tutti.policy.verdicts import Wait

_DELAY_SECONDS = 60.0


class UndoneClaimsCheck(AssignmentCheck):
    transient = True

    def check(self, context: CycleContext, proposal: Proposal) -> Rejection | None:
        for hold in (hold for each in proposal.assignment.assignments for hold in each.claims):
            if hold.claim is None or hold.claim.allocation or names.UNDONE not in hold.claim.annotations:
                continue
            at, devices = _undone(hold.claim)
            if abs(context.now - at) < _DELAY_SECONDS and devices != set(hold.allocation.devices):
                message = (
                    f"ResourceClaim {hold.claim.name} has just given up other devices, and can be given new "
                    "ones after a minute."
                )
                return Rejection(Wait(Reason.WAITING_FOR_CLAIMS, message), retry_at=at + _DELAY_SECONDS)
        return None


def _undone(claim: Claim) -> tuple[float, set[tuple[str, ...]]]:
    """When the claim's allocation was undone, and which devices it had. A bad record delays nothing."""
    try:
        record = json.loads(claim.annotations[names.UNDONE])
        return float(record["at"]), {tuple(device) for device in record["devices"]}
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return float("-inf"), set()
