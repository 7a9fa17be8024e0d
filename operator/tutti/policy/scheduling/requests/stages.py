"""Workloads that create their pods in stages: which roles run together, and which pods are still to come."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.pods import Pod
from tutti.model.stand_ins import stand_in
from tutti.policy.quorum import Quorum, due_counts, due_quorum, full_quorum, less_forgotten


@dataclass(frozen=True)
class Stage:
    """A period in which the same roles run together."""

    roles: tuple[str, ...]
    """The roles that run in the stage."""
    ended: frozenset[str] = frozenset()
    """The roles that have ended before the stage."""


@dataclass(frozen=True)
class PlannedStage:
    pods: tuple[Pod, ...]
    """Stand-ins for the pods that first appear in this stage."""
    ended: frozenset[str] = frozenset()


def stages_of(gang: Gang) -> list[Stage]:
    """The gang's stages from now on, the current one first."""
    roles = {role.name: role for role in gang.roles}
    if not any(role.after_completed for role in gang.roles):
        return [Stage(tuple(roles))]
    done, live = Counter(pod.role for pod in gang.succeeded), {pod.role for pod in gang.live}
    left = {name for name, role in roles.items() if name in live or done[name] < role.count}
    before = {name: set(role.after_completed) & left for name, role in roles.items() if name in left}
    for _ in roles:
        for name, ended in before.items():
            for other in (*roles[name].after_running, *roles[name].after_completed):
                ended |= before.get(other, set()) - {name}
    endings = {frozenset(ended) for ended in (set(), *before.values(), set().union(*before.values()))}
    return [
        Stage(tuple(name for name in before if name not in ended and before[name] <= ended), ended)
        for ended in sorted(endings, key=lambda ended: (len(ended), sorted(ended)))
    ]


def lacking_now(gang: Gang) -> Quorum:
    """The pods that must be placed for the gang to have the members that are due."""
    counted = (*gang.placed, *gang.succeeded)
    lacking = due_quorum(gang).less(counted)
    if any(role.after_completed for role in gang.roles):
        # Roles that have ended, or that are yet to begin, make up for no member of the current stage.
        current, due = stages_of(gang)[0].roles, due_counts(gang)
        size = sum(role.count for role in gang.roles if role.name in current)
        to_come = size - sum(due[name] for name in current)
        here = sum(pod.role in current for pod in counted)
        lacking = Quorum(max(lacking.total, min(gang.spec.min_member, size) - to_come - here), lacking.roles)
    return less_forgotten(lacking, gang)


def counts_to_come(gang: Gang, now: Quorum) -> dict[str, int]:
    """By role, the pods that are not due yet and that the minimum needs, beside those placed `now`."""
    if all(role.upfront >= role.count for role in gang.roles):
        return {}
    full, due = full_quorum(gang), due_counts(gang)
    sizes = {role.name: role.count for role in gang.roles}
    spare = {name: size - due[name] for name, size in sizes.items()}
    counts = {name: min(n, max(0, full.roles.get(name, 0) - due[name])) for name, n in spare.items()}
    present = now.size + len(gang.placed)
    for stage in stages_of(gang):
        have = min(present, sum(due[name] for name in stage.roles)) + sum(counts[n] for n in stage.roles)
        for name in stage.roles:
            more = max(0, min(spare[name] - counts[name], full.total - have))
            counts[name] += more
            have += more
    return {name: count for name, count in counts.items() if count}


def plan_stages(gang: Gang, counts: Mapping[str, int]) -> list[PlannedStage]:
    """For each stage, stand-ins for the roles that begin in it. `counts` gives their number by role."""
    roles, left = {role.name: role for role in gang.roles}, dict(counts)
    return [
        PlannedStage(
            tuple(
                pod
                for name in stage.roles
                if name in left
                for pod in _stand_ins(gang, name, stand_in(gang, roles[name]), left.pop(name))
            ),
            stage.ended,
        )
        for stage in stages_of(gang)
    ]


def _stand_ins(gang: Gang, role: str, template: Pod, count: int) -> list[Pod]:
    template = replace(template, labels={**template.labels, names.ROLE: role}, planned=True)
    return [
        replace(template, uid=f"{gang.uid}/{role}/{index}", name=f"{gang.group.name}-{role}-{index}")
        for index in range(count)
    ]
