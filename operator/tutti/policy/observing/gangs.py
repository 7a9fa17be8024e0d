"""Sorts pods into the gangs that their owners and other schedulers' groups make of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.gang_status import PodGroupStatus
from tutti.model.group import PodGroup
from tutti.model.observed import Member, ObservedPod, ObservedWorkload
from tutti.model.pods import Pod, PodPhase
from tutti.model.resources import POD_GROUPS
from tutti.model.updates import updated
from tutti.model.workload import GangPlan
from tutti.policy.world import World

# The longest real chain is a LeaderWorkerSet's: StatefulSet, Pod, StatefulSet, itself.
_LONGEST_CHAIN = 6


@dataclass(frozen=True)
class ObservedGang:
    gang: Gang
    source: str
    """The kind that its minimum comes from, with its API group, such as `Job.batch`."""
    independence: str = ""
    """Why its pods are taken to be of use one by one; empty if they need each other."""


def find_gangs(
    world: World, pods: Mapping[str, ObservedPod], workloads: Mapping[str, ObservedWorkload], grace: str
) -> Iterator[ObservedGang]:
    """The gangs that have asked for a device. `grace` is the grace period of those that state none."""
    taken = {pod.uid for gang in world.gangs.values() for pod in gang.pods}
    for gang in world.gangs.values():
        if not (isinstance(gang.workload, ObservedWorkload) and _is_over(gang.workload)):
            yield ObservedGang(gang, f"{POD_GROUPS.kind}.{POD_GROUPS.group}")
    owners = _Owners(pods, workloads)
    members: defaultdict[tuple[str, str], list[tuple[Pod, str]]] = defaultdict(list)
    for pod in pods.values():
        if pod.uid not in taken and (found := owners.place_of(pod)):
            members[found[0].uid, found[1].gang].append((pod, found[1].role))
    for (uid, name), own in members.items():
        workload = workloads[uid]
        plan = next((plan for plan in workload.gangs if name in ("", plan.name)), None)
        if plan and any(pod.needs.claims or any("/" in key for key in pod.needs.requests) for pod, _ in own):
            yield _assemble(workload, plan, own, grace)


class _Owners:
    def __init__(self, pods: Mapping[str, ObservedPod], workloads: Mapping[str, ObservedWorkload]) -> None:
        self._pods, self._workloads = pods, workloads
        self._named = {(w.id, w.namespace, plan.name): w for w in workloads.values() for plan in w.gangs}
        self._deployments = {
            (w.namespace, w.ref.name): w for w in workloads.values() if w.ref.kind == "Deployment"
        }

    def place_of(self, pod: ObservedPod) -> tuple[ObservedWorkload, Member] | None:
        """The workload or group that sets the pod's minimum, and the pod's place in it."""
        top = self._top(pod)
        if top and _is_over(top):
            return None
        if not (top and (top.states_minimum or _has_stages(top))):
            for scheduler, member in pod.groups.items():
                group = self._named.get((scheduler, pod.namespace, member.gang))
                if group and (group.states_minimum or not top):
                    return group, member
        return (top, pod.places.get(top.id, Member("", ""))) if top else None

    def _top(self, pod: Pod) -> ObservedWorkload | None:
        top, uid = None, self._controller(pod)
        for _ in range(_LONGEST_CHAIN):
            if workload := self._workloads.get(uid):
                top, uid = workload, workload.parent_uid
            elif uid in self._pods:
                uid = self._controller(self._pods[uid])
            else:
                break
        return top

    def _controller(self, pod: Pod) -> str:
        if pod.owner and pod.owner.kind == "ReplicaSet":
            # ReplicaSets are not watched. A Deployment names each after itself and a hash.
            deployment = self._deployments.get((pod.namespace, pod.owner.name.rpartition("-")[0]))
            return deployment.uid if deployment else ""
        return pod.owner.uid if pod.owner else ""


def _is_over(workload: ObservedWorkload) -> bool:
    return workload.deleting or workload.suspended or workload.finished is not None


def _has_stages(workload: ObservedWorkload) -> bool:
    """Another scheduler's minimum would count the pods that are not due yet."""
    return any(
        role.after_running or role.after_completed for plan in workload.gangs[:1] for role in plan.roles
    )


def _assemble(
    workload: ObservedWorkload, plan: GangPlan, members: list[tuple[Pod, str]], grace: str
) -> ObservedGang:
    roles = [role.name for role in plan.roles]
    pods = [
        replace(pod, labels=pod.labels | {names.ROLE: roles[0] if len(roles) == 1 else role})
        for pod, role in sorted(members, key=lambda each: (len(each[0].name), each[0].name))
        if len(roles) < 2 or role in ("", *roles)
    ]
    group = PodGroup(
        uid=workload.uid if plan.name == workload.ref.name else f"{workload.uid}-{plan.name}",
        namespace=workload.namespace,
        name=plan.name,
        version=0,
        generation=1,
        created=workload.created,
        deleting=False,
        labels={},
        annotations={},
        owner=workload.ref,
        spec=plan.spec
        if "grace_period" in plan.spec.model_fields_set
        else updated(plan.spec, grace_period=grace),
        status=PodGroupStatus(),
    )
    gang = Gang(group, tuple(pods), workload, plan.roles)
    independence = "" if workload.states_minimum else workload.independence or _shown_independence(gang)
    return ObservedGang(
        gang, f"{workload.ref.kind}.{workload.ref.api_version.partition('/')[0]}", independence
    )


def _shown_independence(gang: Gang) -> str:
    """A pod that succeeded did not need those that have never had a node."""
    done = {pod.role for pod in gang.pods if pod.phase is PodPhase.SUCCEEDED}
    waited = any(not pod.node and pod.role in done for pod in gang.live)
    return "a pod succeeded while others waited for a node" if waited else ""
