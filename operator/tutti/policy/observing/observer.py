"""Follows the gangs that Tutti did not admit, and keeps for each the status that Tutti would have stored."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from tutti.model.duration import parse_duration
from tutti.model.gang import Gang
from tutti.model.gang_status import Members, PodGroupStatus, Shortfall
from tutti.model.group import PodGroup
from tutti.model.history.records import UsageRecord
from tutti.model.observed import ObservedPod, ObservedWorkload
from tutti.model.phases import Phase
from tutti.model.pods import PodPhase
from tutti.model.schema import MAX_MESSAGE
from tutti.model.updates import updated
from tutti.model.wording import out_of
from tutti.policy.lifecycle.diagnosis import describe, diagnose
from tutti.policy.lifecycle.usage import counted_up_to
from tutti.policy.observing import dating, history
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
    def __init__(self, grace_period: str, *, decides: bool = True, pod_groups: bool = True) -> None:
        """`grace_period` is for gangs that state none. A decision needs a view of the whole cluster.

        Without `pod_groups`, the gangs that have one of Tutti's PodGroups are left out.
        """
        self._pod_groups = pod_groups
        self._grace_period, self._decides = grace_period, decides
        self._world = World()
        self._values: dict[int, object] = {}
        self._pods: dict[str, ObservedPod] = {}
        self._workloads: dict[str, ObservedWorkload] = {}
        self._gangs: list[ObservedGang] = []
        self._holding: dict[str, ObservedGang] = {}
        self._findings: dict[str, Finding] = {}
        self._open_records: dict[str, list[UsageRecord]] = {}
        self._counted_until = 0.0

    @property
    def world(self) -> World:
        return self._world

    def gang_of(self, uid: str) -> Gang | None:
        """The gang of a finding of the last look, with its pods. None if it has ended."""
        return self._holding[uid].gang if uid in self._holding else None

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

    def resume(self, open_records: Iterable[UsageRecord] | None, now: float) -> None:
        """Go on with the last leader's records. If they are unknown, count no time that they may have."""
        self._counted_until = now if open_records is None else 0.0
        for record in open_records or ():
            self._open_records.setdefault(record.uid, []).append(record)

    def look(self, now: float) -> dict[str, Finding]:
        """The gangs that hold GPUs now, and once more each that has just ended, by their findings' UIDs.

        A finding that has not changed is equal to the last.
        """
        self._world.refresh(errors=[])
        found = find_gangs(self._world, self._pods, self._workloads, self._grace_period)
        found = (each for each in found if self._pod_groups or each.gang.uid not in self._world.gangs)
        self._gangs = [each for each in found if each.gang.spec.min_member > 1]
        holding = {_uid(e.gang): e for e in self._gangs if dating.holds_gpus(self._world, list(e.gang.live))}
        findings = {uid: self._finding(each, now) for uid, each in holding.items()}
        undecided = [
            holding[uid].gang for uid, each in findings.items() if each.stranded and not each.decision
        ]
        decided = decide(self._values.values(), undecided, now) if undecided and self._decides else {}
        for gang in undecided if decided else ():
            findings[_uid(gang)] = self._decided(findings[_uid(gang)], gang, decided[gang.uid], now)
        ended = {
            uid: _ended(self._findings[uid], phase, now)
            for uid, last in self._holding.items()
            if uid not in holding and (phase := self._ending(last.gang))
        }
        self._holding, self._findings, self._open_records = holding, findings, {}
        return findings | ended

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
        gang, world, last = observed.gang, self._world, self._findings.get(_uid(observed.gang))
        if last and last.independence != observed.independence:
            last = None
        needed, missing = due_quorum(gang).size, lacking_beside(gang, gang.running).size
        if last:
            old, dated = counted_up_to(last.group.status, now), last.dated or not missing
        else:
            old, dated = self._first_status(gang, missing, now)
        status = updated(
            old,
            phase=old.phase if missing else Phase.RUNNING,
            message=out_of(needed - missing, needed, "pod", "run"),
            members=Members(minimum=needed, created=len(gang.live), running=needed - missing),
            shortfall=None,
            usage=updated(old.usage, gpus=world.simulator.gpus(gang.live)),
        )
        if missing:
            shortfall = updated(old.shortfall or Shortfall(since=now), missing=diagnose(gang, world))
            message = f"{status.message}: {describe(shortfall.missing)}"
            status = updated(status, shortfall=shortfall, message=message[:MAX_MESSAGE])
            if now - shortfall.since >= parse_duration(gang.spec.grace_period) and not observed.independence:
                status = _as_stranded(status, shortfall)
        status = history.divided(gang, world, old, status, now)
        group = replace(
            gang.group, uid=_uid(gang), status=last.group.status if last and status == old else status
        )
        decision = last.decision if last and missing else None
        return Finding(group, observed.source, observed.independence, dated, decision)

    def _first_status(self, gang: Gang, missing: int, now: float) -> tuple[PodGroupStatus, bool]:
        """The status up to now, by the pods' own times, and whether those prove when a shortfall began."""
        earlier = self._open_records.get(_uid(gang), ())
        status = history.first_status(gang, self._world, earlier, self._counted_until, now)
        if not missing:
            return status, True
        since, dated = dating.short_since(gang, self._world, missing, now)
        held = dating.gpu_seconds(
            gang, self._world, max(since, history.uncounted_since(status, earlier)), now
        )
        return updated(status, shortfall=Shortfall(since=since, gpu_seconds=held)), dated

    def _decided(self, finding: Finding, gang: Gang, decision: Decision, now: float) -> Finding:
        status = finding.group.status
        # The last leader has recorded a shortfall that it counted as stranded.
        if not any(history.is_stranded(each) for each in self._open_records.get(_uid(gang), ())):
            status = history.with_decision(gang, status, decision, now)
        return replace(finding, group=replace(finding.group, status=status), decision=decision)

    def _ending(self, gang: Gang) -> Phase | None:
        """How a gang that has let go of its GPUs has ended. None if its pods were deleted."""
        workload = gang.workload and self._workloads.get(gang.workload.uid)
        if workload and workload.finished:
            return workload.finished
        phases = {self._pods[pod.uid].phase if pod.uid in self._pods else None for pod in gang.live}
        if phases == {PodPhase.SUCCEEDED}:
            return Phase.SUCCEEDED
        return Phase.FAILED if phases <= {PodPhase.SUCCEEDED, PodPhase.FAILED} else None


def _uid(gang: Gang) -> str:
    """Not the PodGroup's own, under which Tutti may have recorded the gang while it admitted."""
    return f"observed-{gang.uid}"


def _as_stranded(status: PodGroupStatus, shortfall: Shortfall) -> PodGroupStatus:
    stranded = status.usage.stranded_gpu_seconds + shortfall.gpu_seconds
    return updated(
        status,
        usage=updated(status.usage, stranded_gpu_seconds=stranded),
        shortfall=updated(shortfall, stranded=True, gpu_seconds=0.0),
    )


def _ended(last: Finding, phase: Phase, now: float) -> Finding:
    status = counted_up_to(last.group.status, now)
    status = updated(
        status, phase=phase, finished_at=now, shortfall=None, usage=updated(status.usage, gpus=0)
    )
    return replace(last, group=replace(last.group, status=history.with_ending(last.group, status, now)))


def _without_requests(observed: ObservedGang) -> int:
    return sum(
        bool(pod.needs.claims) and not pod.needs.requests
        for pod in observed.gang.live
        if pod.scheduler == _VOLCANO or observed.source == _VOLCANO_GROUPS
    )
