"""What Tutti would have decided for gangs that run in part."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from tutti.model import names
from tutti.model.claims import ClaimTemplate
from tutti.model.devices import Slice
from tutti.model.gang import Gang
from tutti.model.gang_spec import OnPartialStart, Role
from tutti.model.pods import Pod, PodPhase, Progress
from tutti.model.updates import updated
from tutti.model.workload import GangPlan
from tutti.policy.explaining.analysis import Analysis
from tutti.policy.explaining.holders import Holder, ending
from tutti.policy.explaining.submission import Submitter, judge_in_order
from tutti.policy.quorum import lacking_beside
from tutti.policy.world import World

ADMITTED = "Admitted"
_AFTER_GRACE = {
    OnPartialStart.RETRY: "stopped it, freed its GPUs and retried",
    OnPartialStart.CANCEL: "cancelled it and freed its GPUs",
    OnPartialStart.ALERT: "raised an alert",
}


@dataclass(frozen=True)
class Decision:
    reason: str
    """`ADMITTED`, or the `Reason` for which the gang would wait."""
    message: str


def decide(values: Collection[object], gangs: Sequence[Gang], now: float) -> dict[str, Decision]:
    """By UID: the decision on each gang, had all of them been submitted to the cluster as it is now."""
    world = World.of(values)
    for old, new in ending(world, [_as_holder(gang, world) for gang in gangs]):
        world.update(old, new)
    world.refresh()
    templates = {(each.namespace, each.name): each for each in values if isinstance(each, ClaimTemplate)}
    submitter = Submitter(templates, world.pod_defaults, now)
    ordered = sorted(gangs, key=lambda gang: (gang.group.created, gang.key))
    submitted = [
        value
        for gang, plan in zip(ordered, _plans(ordered, world), strict=True)
        for value in submitter.gang(gang.group.namespace, plan, [_unscheduled(pod) for pod in gang.live])
    ]
    slices = [each for each in values if isinstance(each, Slice)]
    analyses = judge_in_order(world, slices, submitted, now)
    return {gang.uid: _decision(gang, analysis) for gang, analysis in zip(ordered, analyses, strict=True)}


def _as_holder(gang: Gang, world: World) -> Holder:
    return Holder(gang.key, "gang", gang.pods, 0, world.gangs.get(gang.uid))


def _plans(gangs: Sequence[Gang], world: World) -> Iterator[GangPlan]:
    taken = {gang.key for gang in world.gangs.values()}
    for gang in gangs:
        # Workloads of different kinds may share a name.
        name = gang.uid if gang.key in taken else gang.group.name
        taken.add(gang.key)
        due = lacking_beside(gang, ())
        spec = updated(
            gang.spec,
            min_member=max(1, due.size),
            roles=tuple(Role(name=role, min_member=count) for role, count in due.roles.items()) or None,
            queue=gang.spec.queue if gang.spec.queue in world.queues else names.DEFAULT_QUEUE,
        )
        yield GangPlan(name, spec, ())


def _unscheduled(pod: Pod) -> Pod:
    return replace(
        pod,
        phase=PodPhase.PENDING,
        node="",
        nominated="",
        refusal=None,
        extended_claim="",
        placement="",
        pinned="",
        progress=Progress(),
    )


def _decision(gang: Gang, analysis: Analysis) -> Decision:
    if wait := analysis.forecast.wait:
        return Decision(wait.reason, f"Tutti would have kept it waiting, with no GPU held: {wait.message}")
    if not analysis.starts:
        return Decision("Unknown", "The search for a placement did not end.")
    then, grace = _AFTER_GRACE[gang.spec.on_partial_start], gang.spec.grace_period
    return Decision(
        ADMITTED,
        f"It fits whole. Tutti would have admitted it and, after {grace} short of pods, {then}.",
    )
