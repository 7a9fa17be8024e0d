"""The cluster as the policy sees it: gangs, queues, and the simulator that knows what is free."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from tutti.fit.simulator import Simulator
from tutti.model import names
from tutti.model.claims import Claim
from tutti.model.gang import Gang
from tutti.model.group import PodGroup
from tutti.model.heartbeats import SeenHeartbeat
from tutti.model.namespaces import Namespace
from tutti.model.node_health import NodeHealth
from tutti.model.nodes import Node
from tutti.model.outages import Outages
from tutti.model.placement import Placement
from tutti.model.pod_defaults import LimitRange, PodDefaults, RuntimeClass
from tutti.model.pods import Pod, PodPhase
from tutti.model.priorities import DisruptionBudget, PriorityClass
from tutti.model.queue import Queue, QueueSpec
from tutti.model.resource_quotas import ResourceQuota
from tutti.model.stand_ins import shows_extended_toleration
from tutti.model.telemetry import Readings
from tutti.model.volumes import VolumeClaim
from tutti.model.workload import RolePlan, Workload
from tutti.policy.binding_pods import BindingPods
from tutti.policy.node_health.index import NodeIndex
from tutti.policy.quota_ledger import QuotaLedger

GangName = tuple[str, str]
K = TypeVar("K")
V = TypeVar("V")

_IMPLIED_QUEUE = Queue.implied_default()
_REMEMBERED_INCIDENTS = 64
_REMEMBERED_PREEMPTORS = 1024


class World:
    """An index that is fed one change at a time, by the planner or by a command's listing."""

    def __init__(self, predecessor: "World | None" = None) -> None:
        """`predecessor` is a World that this one replaces. Its record of the past is kept."""
        self.simulator = Simulator()
        self.gangs: dict[str, Gang] = {}
        """By the PodGroup's UID. Current after `refresh`."""
        self.queues: dict[str, Queue] = {}
        self.namespaces: dict[str, Namespace] = {}
        self.priority_classes: dict[str, PriorityClass] = {}
        self.disruption_budgets: dict[tuple[str, str], DisruptionBudget] = {}
        self.config_version = 0
        """Rises whenever a Queue, Namespace, PriorityClass or PodDisruptionBudget changes."""
        self.pod_defaults, self.quota_ledger = PodDefaults(), QuotaLedger()
        self.claims: dict[tuple[str, str], Claim] = {}
        self.provisioning_volumes: set[tuple[str, str]] = set()
        """The namespace and name of each PersistentVolumeClaim whose volume is being made or bound."""
        self.in_flight: dict[str, Placement] = {}
        """By gang UID: the placement that the admission protocol is working on."""
        self.busy: set[str] = set()
        """The UIDs of gangs that the scheduler must neither place nor evict: those in flight, and those
        that are paused for a repair or after a failed placement."""
        self.pending_pods: dict[str, Pod] = {}
        """By UID: unbound pods that no gate holds back and that Tutti did not place."""
        self.refused_pods: dict[str, Pod] = {}
        """By UID: those of `pending_pods` that kube-scheduler found no node for, and will try again."""
        self.refused_version = 0
        """Rises whenever one of `refused_pods` comes or goes."""
        self.ordinary_priorities: Counter[int] = Counter()
        """How many pods outside any gang have each priority, of those that are not ending."""
        self.last_ordinary_pod: dict[int, float] = {}
        """By each of those priorities: when the newest pod that has had it was created."""
        self.nominees: dict[str, Pod] = {}
        """By UID: the waiting members that hold room."""
        self.unbound_members: dict[str, Pod] = {}
        """By UID: the members that have a placement and are not bound yet."""
        self.unfinished: set[str] = set()
        """The UIDs of all pods that have not ended."""
        self.outages: Outages = predecessor.outages if predecessor else Outages()
        """The times that count towards no deadline which stops members."""
        self.preemptors: dict[str, str] = predecessor.preemptors if predecessor else {}
        """By the UID of a member that kube-scheduler preempted: for which pod. Empty if that is unknown."""
        self.heartbeats: dict[str, SeenHeartbeat] = predecessor.heartbeats if predecessor else {}
        """By UID: the last heartbeat of each pod that has sent one."""
        self.home: str = predecessor.home if predecessor else ""
        """The operator's own namespace."""
        self._binding_pods = BindingPods(self.pending_pods, self.claims)
        self.gpu_readings: Readings | None = predecessor.gpu_readings if predecessor else None
        self.nodes: NodeIndex = NodeIndex(predecessor.nodes if predecessor else None)
        self._groups: dict[GangName, PodGroup] = {}
        self._pods: defaultdict[GangName, dict[str, Pod]] = defaultdict(dict)
        self._workloads: dict[str, Workload] = {}
        self._claim_users: defaultdict[tuple[str, str], set[GangName]] = defaultdict(set)
        self._claims_used: defaultdict[GangName, set[str]] = defaultdict(set)
        self._incidents: defaultdict[GangName, dict[str, Pod]] = defaultdict(dict)
        if predecessor:
            self._incidents.update((name, dict(pods)) for name, pods in predecessor._incidents.items())
        self._stale: set[GangName] = set()
        self._changed: set[str] = set()

    @classmethod
    def of(cls, values: Iterable[object]) -> "World":
        world = cls()
        for value in values:
            world.update(None, value)
        world.refresh()
        return world

    def update(self, old: object | None, new: object | None) -> None:
        """One model value was added (`old` is None), changed, or removed (`new` is None)."""
        if isinstance(changed := new or old, Node | NodeHealth):
            self._update_node(changed, present=new is not None)
            return
        if isinstance(old, Pod) and new is None:
            self.nodes.evictions.pop(old.uid, None)
        if isinstance(old, PodGroup) and new is None:
            self._incidents.pop((old.namespace, old.name), None)
        if isinstance(new, Pod) and new.gang:
            new = self._with_true_outcome(new)
        if isinstance(old, Pod) and old.gang:
            self._note_incident(old, new if isinstance(new, Pod) else None)
        if isinstance(old or new, Queue) and _time_limit(old) != _time_limit(new):
            self._stale.update(self._groups)
        if old is not None:
            self._index(old, present=False)
        if new is not None:
            self._index(new, present=True)
        self.quota_ledger.update(old, new)
        self.refused_version += _is_refused(old) != _is_refused(new)
        if isinstance(new, Pod) and new.holds_room:
            # Among gangs, the scheduler's reservations decide who gets the room.
            new = replace(new, nominated="")
        if isinstance(value := new or old, LimitRange | RuntimeClass | PriorityClass | ResourceQuota):
            if old != new:
                self._update_defaults(value, present=new is not None)
        elif not isinstance(new or old, PodGroup | Workload | Queue | DisruptionBudget):
            self.simulator.update(old, new)
            for pod in self._binding_pods.affected_by(old, new):
                self.simulator.update(pod, pod)

    def refresh(self, errors: list[tuple[str, Exception]] | None = None) -> set[str]:
        """Bring `gangs` up to date. Returns the UIDs of those that came, changed or went since last time.

        Given `errors`, a gang that cannot be assembled is noted there, and left out until it changes.
        """
        changed, self._changed = self._changed, set()
        for name in self._stale:
            if group := self._groups.get(name):
                changed.add(group.uid)
                try:
                    self.gangs[group.uid] = self._assemble(group)
                except Exception as error:
                    if errors is None:
                        raise
                    errors.append((group.key, error))
                    self.gangs.pop(group.uid, None)
            else:
                self._forget_unused_claims(name, set())
        for uid in changed:
            gang = self.gangs.get(uid)
            stored = self._groups.get((gang.group.namespace, gang.group.name)) if gang else None
            if gang and (stored is None or stored.uid != uid):
                del self.gangs[uid]
        self._stale.clear()
        if not self.pod_defaults.tolerates_extended and self._shows_extended_toleration(changed):
            self.pod_defaults.tolerates_extended = True
            self._stale.update(self._groups)
            changed |= self.refresh(errors)
        return changed

    def begin(self, placement: Placement) -> None:
        """Count a placement as used, until `end`."""
        self.in_flight[placement.gang_uid] = placement
        self.busy.add(placement.gang_uid)
        self.simulator.assume(placement.id, placement.assignments)

    def end(self, placement: Placement) -> None:
        """The placement's pods are ungated and now count by themselves, or its holds are undone."""
        if self.in_flight.get(placement.gang_uid) is placement:
            del self.in_flight[placement.gang_uid]
            self.busy.discard(placement.gang_uid)
        self.simulator.forget(placement.id)
        self._touch(placement.gang_uid)

    def pause(self, gang_uid: str) -> None:
        """Keep the scheduler off a gang that has no placement in flight, until `unpause`."""
        self.busy.add(gang_uid)

    def unpause(self, gang_uid: str) -> None:
        self.busy.discard(gang_uid)
        self._touch(gang_uid)

    def note_preemptor(self, victim: Pod, preemptor: str) -> None:
        self.preemptors[victim.uid] = preemptor
        if len(self.preemptors) > _REMEMBERED_PREEMPTORS:
            del self.preemptors[next(iter(self.preemptors))]
        self._stale.add((victim.namespace, victim.gang))

    def note_heartbeat(self, old: object | None, new: object | None, at: float) -> None:
        """Record whatever sign of life a change shows. A checkpoint is one, in a pod that beats."""
        if isinstance(old, Pod) and new is None:
            self.heartbeats.pop(old.uid, None)
        if not isinstance(new, Pod) or (beat := new.progress.heartbeat) is None:
            return
        if not isinstance(old, Pod):
            self.heartbeats[new.uid] = SeenHeartbeat(at, beat.next_within, changed=False)
            return
        saved = new.uid in self.heartbeats and old.progress.checkpointed_at != new.progress.checkpointed_at
        # What a pod has before it is bound was copied from a template.
        if old.node and (old.progress.heartbeat != beat or saved):
            self.heartbeats[new.uid] = SeenHeartbeat(at, beat.next_within, changed=True)

    def group_of(self, pod: Pod) -> PodGroup | None:
        return self._groups.get((pod.namespace, pod.gang))

    def queue_spec_of(self, gang: Gang) -> QueueSpec:
        """The spec of the gang's Queue, or else that of the implied default one."""
        return self.queues.get(gang.group.queue_among(self.queues), _IMPLIED_QUEUE).spec

    def has_ordinary_pods_below(self, priority: int) -> bool:
        """Whether any pod outside a gang has a lower priority than this."""
        return min(self.ordinary_priorities, default=priority) < priority

    def claims_of(self, pod: Pod) -> list[Claim]:
        """The pod's ResourceClaims that exist."""
        found = (self.claims.get((pod.namespace, name)) for name in pod.resource_claims)
        return [claim for claim in found if claim]

    def claims_used_by(self, gang: Gang) -> list[Claim]:
        """The ResourceClaims of the gang's pods, also of those that are gone."""
        namespace = gang.group.namespace
        found = (
            self.claims.get((namespace, name))
            for name in self._claims_used.get((namespace, gang.group.name), ())
        )
        return sorted((claim for claim in found if claim), key=lambda claim: claim.name)

    def pods_labelled(self, name: GangName) -> Iterable[Pod]:
        """The pods whose label names this PodGroup, whether or not it exists."""
        return self._pods.get(name, {}).values()

    def orphans(self, among: Iterable[GangName] | None = None) -> list[Pod]:
        """Pods whose label names a PodGroup that does not exist, or that belongs to another workload."""
        return [
            pod
            for name in (self._pods if among is None else among)
            for pod in self._pods.get(name, {}).values()
            if name not in self._groups or not _belongs(pod, self._groups[name])
        ]

    def _update_node(self, value: Node | NodeHealth, *, present: bool) -> None:
        name, index = value.name, self.nodes
        old, announced = self.simulator.nodes.get(name), index.maintenance_at(name)
        new = index.update(value, present=present)
        if old or new:
            self.simulator.update(old, new)
        maintenance = index.maintenance_at(name) != announced
        if maintenance or (old and new and (old.cordoned, old.taints) != (new.cordoned, new.taints)):
            for gang in self.gangs.values():
                if (maintenance or gang.status.stop_notices) and any(pod.node == name for pod in gang.pods):
                    self._touch(gang.uid)

    def _update_defaults(
        self, value: LimitRange | RuntimeClass | PriorityClass | ResourceQuota, *, present: bool
    ) -> None:
        if not isinstance(value, ResourceQuota):
            self.pod_defaults.set(value, present=present)
        namespace = value.namespace if isinstance(value, LimitRange | ResourceQuota) else None
        self._stale.update(name for name in self._groups if namespace in (None, name[0]))

    def _shows_extended_toleration(self, among: set[str]) -> bool:
        return any(shows_extended_toleration(gang) for uid in among if (gang := self.gangs.get(uid)))

    def _as_admitted(self, namespace: str, roles: tuple[RolePlan, ...]) -> tuple[RolePlan, ...]:
        """The roles with admission's defaults in their templates, where anything is planned from those."""
        if namespace not in self.quota_ledger.quotas and all(role.upfront >= role.count for role in roles):
            return roles
        return tuple(replace(role, template=self.pod_defaults.admitted(role.template)) for role in roles)

    def _touch(self, gang_uid: str) -> None:
        """Have the next `refresh` report the gang as changed."""
        if gang := self.gangs.get(gang_uid):
            self._stale.add((gang.group.namespace, gang.group.name))

    def _with_true_outcome(self, pod: Pod) -> Pod:
        """A member that was evicted or deleted counts as Failed, even if it exited with 0 on SIGTERM.

        The pod itself shows this, so a new leader finds the same. The exception is a member that was seen
        to succeed before anything interrupted it; a new leader finds that one in `status.members.succeeded`.
        """
        if pod.phase is not PodPhase.SUCCEEDED or not (pod.deleting or pod.progress.evicted):
            return pod
        known = self._pods.get((pod.namespace, pod.gang), {}).get(pod.uid)
        return pod if known and known.phase is PodPhase.SUCCEEDED else replace(pod, phase=PodPhase.FAILED)

    def _note_incident(self, old: Pod, new: Pod | None) -> None:
        """Remember a member that failed or was evicted, since it may be gone before its gang is stepped."""
        name = (old.namespace, old.gang)
        # The old state counts too, because a new leader may have first seen the pod in it.
        old = self._pods.get(name, {}).get(old.uid, old)
        for pod in (old, new or replace(old, deleting=True)):
            if pod.phase is PodPhase.SUCCEEDED or name not in self._groups:
                return
            if pod.was_evicted or (pod.phase is PodPhase.FAILED and not pod.deleting):
                incidents = self._incidents[name]
                incidents.setdefault(pod.uid, pod)
                if len(incidents) > _REMEMBERED_INCIDENTS:
                    del incidents[next(iter(incidents))]

    def _index(self, value: object, *, present: bool) -> None:
        match value:
            case Pod():
                self._index_pod(value, present)
            case Claim():
                self._index_claim(value, present)
            case VolumeClaim() if not value.bound and (value.selected_node or value.volume):
                (self.provisioning_volumes.add if present else self.provisioning_volumes.discard)(
                    (value.namespace, value.name)
                )
            case PodGroup():
                _set(self._groups, (value.namespace, value.name), value, present)
                self._stale.add((value.namespace, value.name))
                self._changed.add(value.uid)
            case Workload():
                _set(self._workloads, value.uid, value, present)
                self._stale.update((value.namespace, plan.name) for plan in value.gangs)
            case Queue() | Namespace() | PriorityClass() | DisruptionBudget():
                self._index_config(value, present)

    def _index_config(
        self, value: Queue | Namespace | PriorityClass | DisruptionBudget, present: bool
    ) -> None:
        self.config_version += 1
        match value:
            case Queue():
                _set(self.queues, value.name, value, present)
            case Namespace():
                _set(self.namespaces, value.name, value, present)
            case PriorityClass():
                _set(self.priority_classes, value.name, value, present)
            case DisruptionBudget():
                _set(self.disruption_budgets, (value.namespace, value.name), value, present)

    def _index_claim(self, claim: Claim, present: bool) -> None:
        key = (claim.namespace, claim.name)
        _set(self.claims, key, claim, present)
        if present and (gang := claim.annotations.get(names.POD_GROUP)):
            self._note_use((claim.namespace, gang), claim.name)
        self._stale.update(self._claim_users.get(key, ()))

    def _note_use(self, gang: GangName, claim: str) -> None:
        self._claim_users[gang[0], claim].add(gang)
        self._claims_used[gang].add(claim)

    def _forget_unused_claims(self, gang: GangName, named: set[str]) -> None:
        """Keep those that a pod names, and those that are still allocated after their pod has gone."""
        for name in self._claims_used.get(gang, set()) - named:
            claim = self.claims.get((gang[0], name))
            if claim is None or claim.allocation is None or gang not in self._groups:
                _discard(self._claims_used, gang, name)
                _discard(self._claim_users, (gang[0], name), gang)

    def _index_pod(self, pod: Pod, present: bool) -> None:
        if present and not pod.finished:
            self.unfinished.add(pod.uid)
        else:
            self.unfinished.discard(pod.uid)
        if _is_pending(pod):
            _set(self.pending_pods, pod.uid, pod, present)
            if _is_refused(pod):
                _set(self.refused_pods, pod.uid, pod, present)
        elif pod.holds_room:
            _set(self.nominees, pod.uid, pod, present)
        elif pod.pinned and not (pod.node or pod.deleting or pod.finished):
            _set(self.unbound_members, pod.uid, pod, present)
        if not (pod.gang or pod.deleting or pod.finished):
            self.ordinary_priorities[pod.priority] += 1 if present else -1
            if self.ordinary_priorities[pod.priority] <= 0:
                del self.ordinary_priorities[pod.priority]
                self.last_ordinary_pod.pop(pod.priority, None)
            elif pod.created > self.last_ordinary_pod.get(pod.priority, 0):
                self.last_ordinary_pod[pod.priority] = pod.created
        if pod.gang:
            name = (pod.namespace, pod.gang)
            _set(self._pods[name], pod.uid, pod, present)
            if not self._pods[name]:
                del self._pods[name]
            self._stale.add(name)

    def _assemble(self, group: PodGroup) -> Gang:
        name = (group.namespace, group.name)
        pods = [pod for pod in self._pods.get(name, {}).values() if _belongs(pod, group)]
        # By length first, so that worker-2 comes before worker-10.
        pods.sort(key=lambda pod: (len(pod.name), pod.name))
        named = {
            claim for pod in pods if pod.needs.claims or pod.extended_claim for claim in pod.resource_claims
        }
        for claim in named - self._claims_used.get(name, set()):
            self._note_use(name, claim)
        self._forget_unused_claims(name, named)
        incidents = tuple(pod for pod in self._incidents.get(name, {}).values() if _belongs(pod, group))
        workload = self._workloads.get(group.owner.uid) if group.owner else None
        plans = workload.gangs if workload else ()
        plan = next((plan for plan in plans if plan.name == group.name), None)
        if (
            plan
            and plan.roles
            and (plan.spec.min_member, plan.spec.roles) != (group.spec.min_member, group.spec.roles)
        ):
            # A resized workload's new pods may come before its PodGroup has been rewritten.
            group = replace(group, spec=plan.spec)
        return Gang(
            group, tuple(pods), workload, self._as_admitted(name[0], plan.roles) if plan else (), incidents
        )


def _time_limit(queue: object | None) -> object:
    """What the steps of running gangs read from a Queue."""
    if isinstance(queue, Queue) and queue.spec.max_runtime:
        return queue.spec.max_runtime, queue.spec.notice_seconds
    return None


def _is_pending(pod: Pod) -> bool:
    return not (pod.node or pod.gates or pod.deleting or pod.finished or pod.occupies)


def _is_refused(value: object) -> bool:
    if not isinstance(value, Pod) or value.refusal is None:
        return False
    return value.scheduler == names.DEFAULT_SCHEDULER and _is_pending(value)


def _belongs(pod: Pod, group: PodGroup) -> bool:
    """A PodGroup takes only the pods of its own workload, so two things of one name are never merged."""
    return pod.labels.get(names.WORKLOAD_ID) == group.labels.get(names.WORKLOAD_ID)


def _set(index: dict[K, V], key: K, value: V, present: bool) -> None:
    if present:
        index[key] = value
    else:
        index.pop(key, None)


def _discard(index: dict[K, set[V]], key: K, value: V) -> None:
    index[key].discard(value)
    if not index[key]:
        del index[key]
