"""What pods outside gangs have been refused of a namespace's ResourceQuotas."""

from collections import Counter
from dataclasses import dataclass, field

from tutti.model.gang import Gang
from tutti.policy.quota_ledger import Charges, Limit
from tutti.policy.world import World

# A controller that is still refused says so again within this time, at least at first.
_RECENT_SECONDS = 90.0


@dataclass
class OrdinaryPods:
    recent: Charges = field(default_factory=Counter)
    """What the largest of them asked for lately. A gang that is resumed leaves this free."""
    unmet: Charges = field(default_factory=Counter)
    """The same, for those since whose refusal the usage has not changed, so that they surely still wait."""
    subject: str = ""
    """Whose pod one of those is."""


def refused_in(world: World, namespace: str, gangs: list[Gang], now: float) -> OrdinaryPods:
    """`gangs` are the namespace's, whose own controllers are refused too."""
    found, ledger = OrdinaryPods(), world.quota_ledger
    refusals = ledger.refusals.get(namespace, ())
    if not refusals:
        return found
    pods = [pod for gang in gangs for pod in gang.pods]
    owners = [gang.group.owner for gang in gangs if gang.group.owner and gang.roles]
    uids = {pod.uid for pod in pods} | {pod.owner.uid for pod in pods if pod.owner}
    uids |= {owner.uid for gang in gangs for owner in (*gang.status.stopped, gang.group.owner) if owner}
    # Controllers name what they make after themselves; the Jobs and ReplicaSets in between are not watched.
    prefixes = tuple(f"{owner.name}-" for owner in owners if owner.kind != "Job")
    hard, left = ledger.hard(namespace), ledger.left(namespace)
    for at, subject, quota, requested, used in refusals:
        asked = Counter({Limit(quota, name): amount for name, amount in requested.items()})
        if subject.uid in uids or subject.name.startswith(prefixes) or not asked <= hard:
            continue
        if subject.kind == "Pod" and subject.uid not in world.pods.unfinished:
            continue
        if now < at + _RECENT_SECONDS:
            found.recent |= asked
            if all(used.get(limit.resource) == hard[limit] - left[limit] for limit in asked):
                found.unmet |= asked
                found.subject = f"{subject.kind} {subject.name}"
    return found
