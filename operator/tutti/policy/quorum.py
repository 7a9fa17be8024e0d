"""How many members a gang needs now, and how many it lacks."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from tutti.model.gang import Gang
from tutti.model.gang_status import Completions
from tutti.model.phases import ACTIVE
from tutti.model.pods import Pod, PodPhase
from tutti.model.revisions import is_recreated
from tutti.model.workload import RolePlan


@dataclass(frozen=True)
class Quorum:
    """A number of pods in all, and for each role."""

    total: int
    roles: dict[str, int]
    # Not in the repr, whose hash is stored in `status.service.shape`.
    essential: dict[str, str] = field(default_factory=dict, repr=False)
    """The role of each pod, by name, that must be among them."""

    @property
    def size(self) -> int:
        return max(self.total, sum(self.roles.values()))

    def less(self, pods: Iterable[Pod]) -> "Quorum":
        """What is still lacking once these pods are counted."""
        pods, absent = tuple(pods), self.essential
        counts = Counter(pod.role for pod in pods)
        roles = {role: need - counts[role] for role, need in self.roles.items() if need > counts[role]}
        if absent:
            absent = {name: absent[name] for name in absent.keys() - {pod.name for pod in pods}}
            roles = dict.fromkeys(absent.values(), 1) | roles
        return Quorum(max(0, self.total - counts.total()), roles, absent)

    def met_by(self, pods: Iterable[Pod]) -> "Quorum":
        """The part that these pods make up."""
        return self.within(Counter(pod.role for pod in pods), absent=0)

    def within(self, counts: dict[str, int], absent: int) -> "Quorum":
        """The part that can be asked of `counts` pods by role, while `absent` others are not there."""
        roles = {role: min(need, counts.get(role, 0)) for role, need in self.roles.items()}
        total = min(sum(counts.values()), max(self.total - absent, 1))
        return Quorum(total, {role: need for role, need in roles.items() if need})


def stated_minimum(gang: Gang) -> Quorum:
    return Quorum(gang.spec.min_member, gang.role_minimums)


def minimum_in_force(gang: Gang) -> Quorum:
    """The spec's minimum; but a service keeps the one it was admitted with until it has room for more."""
    stated, service = stated_minimum(gang), gang.status.service
    if service is None or service.min_member is None or gang.status.phase not in ACTIVE:
        return stated
    reserved = sum(capacity.count for capacity in gang.status.reserved)
    if stated.less(gang.placed).size <= reserved or is_recreated(gang):
        return stated
    roles = {role.name: min(role.min_member, stated.roles.get(role.name, 0)) for role in service.roles or ()}
    return Quorum(min(stated.total, service.min_member), {role: n for role, n in roles.items() if n})


def full_quorum(gang: Gang) -> Quorum:
    """The minimum in force, lowered to what the workload has left to run."""
    quorum = minimum_in_force(gang)
    if not gang.roles:
        return quorum
    done = Counter(pod.role for pod in gang.succeeded)
    return quorum.within({role.name: role.count + done[role.name] for role in gang.roles}, absent=0)


def essential_pods(gang: Gang) -> dict[str, str]:
    """The role of each pod, by name, that the gang could have its minimum without, and yet needs."""
    essential = {role.essential_pod: role.name for role in gang.roles if role.essential_pod and role.count}
    return essential if essential and gang.spec.min_member < sum(role.count for role in gang.roles) else {}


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
        essential = essential_pods(gang)
        return replace(quorum, essential=essential) if essential else quorum
    due, done = due_counts(gang), Counter(pod.role for pod in gang.succeeded)
    later = sum(role.count - due[role.name] for role in gang.roles)
    # The pods of a scale-up that waits come last, and are no part of the minimum yet.
    later = max(0, later - (gang.spec.min_member - minimum_in_force(gang).total))
    return quorum.within({name: max(count, done[name]) for name, count in due.items()}, absent=later)


def missing_members(gang: Gang) -> Quorum:
    """The members that an admitted gang lacks."""
    lacking = lacking_beside(gang, gang.running)
    # Members that have succeeded do not excuse a whole later wave that holds devices and never starts.
    return Quorum(1, {}) if not lacking.size and gang.placed and not gang.running else lacking


def lacking_beside(gang: Gang, pods: Iterable[Pod]) -> Quorum:
    """The members that are due, less these pods and all that have succeeded."""
    return less_forgotten(due_quorum(gang).less((*pods, *gang.succeeded)), gang)


def less_forgotten(lacking: Quorum, gang: Gang) -> Quorum:
    """A pod that succeeded stays a member, also once it is deleted."""
    forgotten = gang.status.members.succeeded - len(gang.succeeded)
    if completions := completions_of(gang):
        existing = {short_uid(pod.uid) for pod in gang.succeeded}.intersection(completions.pods)
        forgotten = max(forgotten, completions.count - len(existing))
    if forgotten <= 0 or (gang.roles and all(role.counts_down for role in gang.roles)):
        return lacking
    # The roles of deleted pods are unknown, so they get the benefit of the doubt.
    roles = {role: need - forgotten for role, need in lacking.roles.items() if need > forgotten}
    return Quorum(max(0, lacking.total - forgotten), roles)


def completions_of(gang: Gang) -> Completions | None:
    """`status.completions`, unless a Job was created anew and so begins from nothing."""
    completions = gang.status.completions
    if completions is None or gang.status.phase in ACTIVE:
        return completions
    jobs = set(filter(None, map(job_of, gang.waiting)))
    return completions if jobs.issubset(completions.jobs) else None


def job_of(pod: Pod) -> str:
    """The short UID of the pod's Job, or "". Other controllers redo a pod that succeeded and is gone."""
    owner = pod.owner
    return short_uid(owner.uid) if owner and (owner.api_version, owner.kind) == ("batch/v1", "Job") else ""


def short_uid(uid: str) -> str:
    return uid[-10:]


def surplus_of(gang: Gang) -> list[Pod]:
    """The pods that the gang can run without: of its largest role, those not started, then the last."""
    counts = Counter(pod.role for pod in gang.placed) if len(gang.placed) > gang.spec.min_member else None
    if not counts:
        return []
    role, size = max(counts.items(), key=lambda item: (item[1], item[0]))
    least = max(gang.role_minimums.get(role, 0), 1)
    spare = min(len(gang.placed) - gang.spec.min_member, size - least)
    running, kept = {pod.uid for pod in gang.running}, essential_pods(gang)
    pods = [
        pod for pod in reversed(gang.placed) if pod.role == role and pod.occupies and pod.name not in kept
    ]
    return sorted(pods, key=lambda pod: pod.uid in running)[: max(0, spare)]
