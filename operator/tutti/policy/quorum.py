"""How many members a gang needs now, and how many it lacks."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from tutti.model.gang import Gang
from tutti.model.pods import Pod, PodPhase
from tutti.model.workload import RolePlan


@dataclass(frozen=True)
class Quorum:
    """A number of pods in all, and for each role."""

    total: int
    roles: dict[str, int]

    @property
    def size(self) -> int:
        return max(self.total, sum(self.roles.values()))

    def less(self, pods: Iterable[Pod]) -> "Quorum":
        """What is still lacking once these pods are counted."""
        counts = Counter(pod.role for pod in pods)
        roles = {role: need - counts[role] for role, need in self.roles.items() if need > counts[role]}
        return Quorum(max(0, self.total - counts.total()), roles)

    def within(self, counts: dict[str, int], absent: int) -> "Quorum":
        """The part that can be asked of `counts` pods by role, while `absent` others are not there."""
        roles = {role: min(need, counts.get(role, 0)) for role, need in self.roles.items()}
        total = min(sum(counts.values()), max(self.total - absent, 1))
        return Quorum(total, {role: need for role, need in roles.items() if need})


def full_quorum(gang: Gang) -> Quorum:
    """The spec's minimum, lowered to what the workload has left to run."""
    quorum = Quorum(gang.spec.min_member, gang.role_minimums)
    if not gang.roles:
        return quorum
    done = Counter(pod.role for pod in gang.succeeded)
    return quorum.within({role.name: role.count + done[role.name] for role in gang.roles}, absent=0)


def due_counts(gang: Gang) -> dict[str, int]:
    """For each of the workload's roles, how many pods its controller should have made by now."""
    running, done = Counter(pod.role for pod in gang.running), Counter(pod.role for pod in gang.succeeded)
    ready = Counter(pod.role for pod in gang.placed if pod.phase is PodPhase.RUNNING) + done
    made = Counter(pod.role for pod in gang.live) + done
    roles = {role.name: role for role in gang.roles}

    def is_due(role: RolePlan) -> bool:
        started = all(
            ready[name] >= (role.upfront if name == role.name else roles[name].count)
            for name in role.after_running
            if name in roles
        )
        ended = all(has_ended(roles[name]) for name in role.after_completed if name in roles)
        return made[role.name] > role.upfront or (started and ended)

    def has_ended(role: RolePlan) -> bool:
        return role.count == 0 or (done[role.name] >= role.count and not running[role.name])

    def due(role: RolePlan) -> int:
        if role.one_by_one:
            return max(ready[role.name] + 1, made[role.name])
        return role.count if is_due(role) else role.upfront

    return {role.name: min(due(role), role.count) for role in gang.roles}


def due_quorum(gang: Gang) -> Quorum:
    """The members that should run by now: the minimum, less the stages that are not due."""
    quorum = full_quorum(gang)
    if all(role.upfront >= role.count for role in gang.roles):
        return quorum
    due, done = due_counts(gang), Counter(pod.role for pod in gang.succeeded)
    later = sum(role.count - due[role.name] for role in gang.roles)
    return quorum.within({name: max(count, done[name]) for name, count in due.items()}, absent=later)


def missing_members(gang: Gang) -> Quorum:
    """The members that an admitted gang lacks."""
    lacking = less_forgotten(due_quorum(gang).less((*gang.running, *gang.succeeded)), gang)
    # Members that have succeeded do not excuse a whole later wave that holds devices and never starts.
    return Quorum(1, {}) if not lacking.size and gang.placed and not gang.running else lacking


def less_forgotten(lacking: Quorum, gang: Gang) -> Quorum:
    """A pod that succeeded stays a member, also once it is deleted."""
    forgotten = gang.status.members.succeeded - len(gang.succeeded)
    if forgotten <= 0 or (gang.roles and all(role.counts_down for role in gang.roles)):
        return lacking
    # The roles of deleted pods are unknown, so they get the benefit of the doubt.
    roles = {role: need - forgotten for role, need in lacking.roles.items() if need > forgotten}
    return Quorum(max(0, lacking.total - forgotten), roles)
