"""What the cluster would make of a workload if it were submitted: its PodGroups, gated pods and claims."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, pairwise
from typing import cast

import msgspec

from tutti.model import names
from tutti.model.claims import Claim, ClaimTemplate, Consumer
from tutti.model.devices import Slice
from tutti.model.gang_status import PodGroupStatus
from tutti.model.group import PodGroup
from tutti.model.phases import Phase
from tutti.model.pod_defaults import PodDefaults
from tutti.model.pods import Pod, PodPhase
from tutti.model.workload import GangPlan, Workload
from tutti.policy.explaining.analysis import Analysis, analyse
from tutti.policy.verdicts import Admission
from tutti.policy.world import World

MOST_ANALYSED = 3
"""How many waiting gangs are explained in full. The rest get only the scheduler's verdict."""


@dataclass(frozen=True)
class Submitter:
    """Makes the objects that Kubernetes and Tutti would create for a workload or a gang."""

    templates: Mapping[tuple[str, str], ClaimTemplate]
    defaults: PodDefaults
    now: float
    _order: Iterator[int] = field(default_factory=count)

    def workload(self, workload: Workload) -> Iterator[object]:
        yield workload
        for plan in workload.gangs:
            pods = [
                replace(role.template, name=f"{plan.name}-{role.name}-{index}")
                for role in plan.roles
                for index in range(min(role.upfront, role.count))
            ]
            yield from self.gang(workload.namespace, plan, pods, workload)

    def gang(
        self, namespace: str, plan: GangPlan, pods: Sequence[Pod], workload: Workload | None = None
    ) -> Iterator[object]:
        uid, own = f"new/{namespace}/{plan.name}", {names.WORKLOAD_ID: workload.id} if workload else {}
        yield PodGroup(
            uid=uid,
            namespace=namespace,
            name=plan.name,
            version=0,
            generation=1,
            created=self.now + next(self._order) / 1e3,
            deleting=False,
            labels=own,
            annotations={},
            owner=workload.ref if workload else None,
            spec=plan.spec,
            status=PodGroupStatus(),
        )
        for index, pod in enumerate(pods):
            labels = {key: value for key, value in pod.labels.items() if key != names.WORKLOAD_ID}
            labels |= own | {names.POD_GROUP: plan.name}
            yield from self._pod(replace(pod, uid=f"{uid}/{index}", labels=labels))

    def _pod(self, pod: Pod) -> Iterator[object]:
        """A gated pod and its claims. A claim whose template is missing is left out, so the gang waits."""
        pod, made = self.defaults.admitted(pod), []
        for ref in pod.needs.claims:
            if template := self.templates.get((pod.namespace, ref.template_name)):
                name = f"{pod.name}-{ref.name} (new)"
                made.append((ref.name, name))
                yield Claim(f"{pod.uid}/{ref.name}", pod.namespace, name, template.spec)
        # Ephemeral volumes get their claims only once the pod exists.
        volumes = tuple(volume._replace(planned=volume.ephemeral) for volume in pod.needs.volumes)
        yield replace(
            pod,
            needs=msgspec.structs.replace(pod.needs, volumes=volumes),
            planned=False,
            created=self.now,
            gates=(names.GATE,),
            claim_names=tuple(made),
        )


def judge_in_order(
    world: World, slices: Sequence[Slice], new: Sequence[object], now: float
) -> list[Analysis]:
    """Add the new gangs one by one, as applying a file does. Each finds the earlier ones in place."""
    found: list[Analysis] = []
    starts = [index for index, value in enumerate(new) if isinstance(value, PodGroup)]
    for value in new[: starts[0]]:
        world.update(None, value)
    for start, end in pairwise([*starts, len(new)]):
        for value in new[start:end]:
            world.update(None, value)
        world.refresh()
        briefly = sum(not earlier.starts for earlier in found) >= MOST_ANALYSED
        found.append(analyse(world, slices, cast(PodGroup, new[start]).uid, now, briefly=briefly))
        if admission := found[-1].forecast.admission:
            _start(world, found[-1].gang.group, admission, now)
    return found


def _start(world: World, group: PodGroup, admission: Admission, now: float) -> None:
    for assignment in admission.placement.assignments:
        for hold in (hold for hold in assignment.claims if hold.claim):
            claim = world.claims[assignment.pod.namespace, cast(Claim, hold.claim).name]
            users = (*claim.reserved_for, Consumer(assignment.pod.uid, assignment.pod.name))
            world.update(claim, replace(claim, allocation=hold.allocation, reserved_for=users))
        world.update(
            assignment.pod, replace(assignment.pod, gates=(), node=assignment.node, phase=PodPhase.RUNNING)
        )
    status = PodGroupStatus(phase=Phase.RUNNING, admitted_at=now, reserved=admission.reserved)
    world.update(group, replace(group, status=status))
    world.refresh()
