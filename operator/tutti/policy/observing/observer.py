"""Follows the gangs that Tutti did not admit, and keeps for each the status that Tutti would have stored."""

from dataclasses import dataclass, replace

from tutti.model.duration import parse_duration
from tutti.model.gang import Gang
from tutti.model.gang_status import Members, PodGroupStatus, Shortfall, Usage
from tutti.model.group import PodGroup
from tutti.model.observed import ObservedPod, ObservedWorkload
from tutti.model.phases import Phase
from tutti.model.schema import MAX_MESSAGE
from tutti.model.updates import updated
from tutti.policy.lifecycle.diagnosis import describe, diagnose
from tutti.policy.lifecycle.usage import counted_up_to
from tutti.policy.observing import dating
from tutti.policy.observing.decisions import Decision, decide
from tutti.policy.observing.gangs import ObservedGang, find_gangs
from tutti.policy.quorum import due_quorum, lacking_beside
from tutti.policy.world import World

_VOLCANO, _VOLCANO_GROUPS = "volcano", "PodGroup.scheduling.volcano.sh"


@dataclass(frozen=True)
class Finding:
    """One gang that holds GPUs."""

    group: PodGroup
    """With the observed status. Its `shortfall` is set while the gang runs in part."""
    source: str
    independence: str = ""
    """Why a shortfall of this job does not count; empty if it does."""
    dated: bool = True
    """False if the shortfall may have begun later than it says."""
    decision: Decision | None = None
    """Set once the gang is stranded."""

    @property
    def stranded(self) -> bool:
        return bool(self.group.status.shortfall and self.group.status.shortfall.stranded)


class Observer:
    def __init__(self, grace_period: str, *, decides: bool = True) -> None:
        """`grace_period` is for gangs that state none. A decision needs a view of the whole cluster."""
        self._grace_period, self._decides = grace_period, decides
        self._world = World()
        self._values: dict[int, object] = {}
        self._pods: dict[str, ObservedPod] = {}
        self._workloads: dict[str, ObservedWorkload] = {}
        self._gangs: list[ObservedGang] = []
        self._findings: dict[str, Finding] = {}

    def update(self, old: object | None, new: object | None) -> None:
        self._world.update(old, new)
        self._values.pop(id(old), None)
        if isinstance(old, ObservedPod):
            del self._pods[old.uid]
        elif isinstance(old, ObservedWorkload):
            del self._workloads[old.uid]
        if new is not None:
            self._values[id(new)] = new
        if isinstance(new, ObservedPod):
            self._pods[new.uid] = new
        elif isinstance(new, ObservedWorkload):
            self._workloads[new.uid] = new

    def look(self, now: float) -> dict[str, Finding]:
        """By UID: the gangs that hold GPUs now. A finding that has not changed is equal to the last."""
        self._world.refresh(errors=[])
        found = find_gangs(self._world, self._pods, self._workloads, self._grace_period)
        self._gangs = [each for each in found if each.gang.spec.min_member > 1]
        holding = [each for each in self._gangs if dating.holds_gpus(self._world, list(each.gang.live))]
        findings = self._findings = {each.gang.uid: self._finding(each, now) for each in holding}
        undecided = [
            e.gang for e in holding if findings[e.gang.uid].stranded and not findings[e.gang.uid].decision
        ]
        if undecided and self._decides:
            for uid, decision in decide(self._values.values(), undecided, now).items():
                findings[uid] = replace(findings[uid], decision=decision)
        return findings

    def without_requests(self) -> list[tuple[PodGroup, int]]:
        """Volcano's gangs as of the last look, with how many of their members have claims and no requests.

        Volcano takes such a pod for best-effort, and binds it without waiting for its gang.
        """
        counts = ((each.gang.group, _without_requests(each)) for each in self._gangs if not each.independence)
        return [(group, count) for group, count in counts if count]

    def problems(self) -> list[ObservedWorkload]:
        """The workloads that were read without their annotations, or could not be read."""
        return [each for each in self._workloads.values() if each.problem]

    def _finding(self, observed: ObservedGang, now: float) -> Finding:
        gang, last = observed.gang, self._findings.get(observed.gang.uid)
        if last and last.independence != observed.independence:
            last = None
        needed, missing = due_quorum(gang).size, lacking_beside(gang, gang.running).size
        status = counted_up_to(last.group.status, now) if last else self._first_status(gang, now)
        shortfall, dated = status.shortfall if missing else None, last.dated if last else True
        if missing and not shortfall:
            since, dated = (now, True) if last else dating.short_since(gang, self._world, missing, now)
            shortfall = Shortfall(since=since, gpu_seconds=dating.gpu_seconds(gang, self._world, since, now))
        usage = updated(status.usage, gpus=self._world.simulator.gpus(gang.live))
        message = f"{needed - missing} of {needed} pods run"
        if shortfall:
            shortfall = updated(shortfall, missing=diagnose(gang, self._world))
            message += f": {describe(shortfall.missing)}"
            if now - shortfall.since >= parse_duration(gang.spec.grace_period) and not observed.independence:
                usage = updated(
                    usage, stranded_gpu_seconds=usage.stranded_gpu_seconds + shortfall.gpu_seconds
                )
                shortfall = updated(shortfall, stranded=True, gpu_seconds=0.0)
        status = updated(
            status,
            phase=status.phase if missing else Phase.RUNNING,
            message=message[:MAX_MESSAGE],
            members=Members(minimum=needed, created=len(gang.live), running=needed - missing),
            shortfall=shortfall,
            usage=usage,
        )
        if last and status == counted_up_to(last.group.status, now):
            status = last.group.status
        decision = last.decision if last and shortfall else None
        return Finding(
            replace(gang.group, status=status), observed.source, observed.independence, dated, decision
        )

    def _first_status(self, gang: Gang, now: float) -> PodGroupStatus:
        held = dating.gpu_seconds(gang, self._world, 0, now)
        return PodGroupStatus(phase=Phase.ADMITTED, usage=Usage(counted_at=now, allocated_gpu_seconds=held))


def _without_requests(observed: ObservedGang) -> int:
    return sum(
        bool(pod.needs.claims) and not pod.needs.requests
        for pod in observed.gang.live
        if pod.scheduler == _VOLCANO or observed.source == _VOLCANO_GROUPS
    )
