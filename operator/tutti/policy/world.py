"""The cluster as the policy sees it: gangs, queues, and the simulator that knows what is free."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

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
from tutti.model.phases import Phase
from tutti.model.placement import Placement
from tutti.model.pod_defaults import LimitRange, PodDefaults, RuntimeClass
from tutti.model.pods import Pod
from tutti.model.priorities import DisruptionBudget, PriorityClass
from tutti.model.priority_grant import PriorityGrant
from tutti.model.queue import Queue, QueueSpec
from tutti.model.queue_rules import EarlierSpending
from tutti.model.queue_tree import TreeQueue, queue_tree
from tutti.model.reservation import Reservation
from tutti.model.resource_quotas import ResourceQuota
from tutti.model.stand_ins import shows_extended_toleration
from tutti.model.telemetry import Readings
from tutti.model.updates import updated
from tutti.model.volumes import VolumeClaim
from tutti.model.workload import RolePlan, Workload
from tutti.policy.binding_pods import BindingPods
from tutti.policy.gang_index import GangIndex, GangName
from tutti.policy.node_health.index import NodeIndex
from tutti.policy.ordinary_pods import OrdinaryPods
from tutti.policy.pod_index import PodIndex
from tutti.policy.priority_grants import GrantIndex
from tutti.policy.provisioning_index import ProvisioningIndex, is_placeholder
from tutti.policy.quota_ledger import QuotaLedger
from tutti.policy.reservation_index import ReservationIndex

K = TypeVar("K")
V = TypeVar("V")

_IMPLIED_QUEUE = Queue.implied_default()
_REMEMBERED_PREEMPTORS = 1024


class World:
    """An index that is fed one change at a time, by the planner or by a command's listing."""

    def __init__(self, predecessor: "World | None" = None) -> None:
        """`predecessor` is a World that this one replaces. Its record of the past is kept."""
        self.simulator = Simulator()
        self.gangs: dict[str, Gang] = {}
        """By the PodGroup's UID. Current after `refresh`."""
        self.queues: dict[str, Queue] = {}
        self._queue_tree: dict[str, TreeQueue] | None = None
        self.namespaces: dict[str, Namespace] = {}
        self.priority_classes: dict[str, PriorityClass] = {}
        self.grants = GrantIndex()
        self.disruption_budgets: dict[tuple[str, str], DisruptionBudget] = {}
        self.config_version = 0
        """Rises whenever a Queue, Namespace, PriorityClass or PodDisruptionBudget changes."""
        self.reservations = ReservationIndex(self.simulator.nodes)
        self.pod_defaults, self.quota_ledger = PodDefaults(), QuotaLedger()
        self.provisioning = ProvisioningIndex()
        self.claims: dict[tuple[str, str], Claim] = {}
        self.provisioning_volumes: set[tuple[str, str]] = set()
        """The namespace and name of each PersistentVolumeClaim whose volume is being made or bound."""
        self.in_flight: dict[str, Placement] = {}
        """By gang UID: the placement that the admission protocol is working on."""
        self.busy: set[str] = set()
        """The UIDs of gangs that the scheduler must neither place nor evict: those in flight, and those
        that are paused for a repair or after a failed placement."""
        self.pods = PodIndex()
        self.ordinary_pods = OrdinaryPods(self.namespaces)
        self.outages: Outages = predecessor.outages if predecessor else Outages()
        """The times that count towards no deadline which stops members."""
        self.preemptors: dict[str, str] = predecessor.preemptors if predecessor else {}
        """By the UID of a member that kube-scheduler preempted: for which pod. Empty if that is unknown."""
        self.heartbeats: dict[str, SeenHeartbeat] = predecessor.heartbeats if predecessor else {}
        """By UID: the last heartbeat of each pod that has sent one."""
        self.home: str = predecessor.home if predecessor else ""
        """The operator's own namespace."""
        self.usage_half_life: float = predecessor.usage_half_life if predecessor else 0.0
        """In how many seconds a queue's past use fades by half. With 0, only present use counts."""
        self.earlier_spending: dict[str, EarlierSpending] = (
            predecessor.earlier_spending if predecessor else {}
        )
        """By queue: what has been read from history, and is not yet added to its budget's count."""
        self._binding_pods = BindingPods(self.pods.pending, self.claims)
        self.gpu_readings: Readings | None = predecessor.gpu_readings if predecessor else None
        self.nodes: NodeIndex = NodeIndex(predecessor.nodes if predecessor else None)
        self._index: GangIndex = GangIndex(self.claims, predecessor._index if predecessor else None)
        self._changed: set[str] = set()

    @classmethod
    def of(cls, values: Iterable[object]) -> "World":
        world = cls()
        for value in values:
            world.update(None, value)
        world.refresh()
        return world

    def update(self, old: Any, new: Any) -> None:
        """One model value was added (`old` is None), changed, or removed (`new` is None)."""
        present = new is not None
        match value := new or old:
            case Pod():
                self._update_pod(old, new)
            case Claim():
                self._update_claim(old, new)
            case Node() | NodeHealth():
                self._update_node(value, present=present)
            case Reservation():
                self.reservations.update(value, present=present)
            case PodGroup():
                self._index.update_group(old, new)
                self._changed.update(group.uid for group in (old, new) if group)
                self.provisioning.update(old, new, self.home)
            case _:
                self._update_other(old, new)

    def refresh(self, errors: list[tuple[str, Exception]] | None = None) -> set[str]:
        """Bring `gangs` up to date. Returns the UIDs of those that came, changed or went since last time.

        Given `errors`, a gang that cannot be assembled is noted there, and left out until it changes.
        """
        changed, self._changed = self._changed, set()
        for name in self._index.stale:
            if group := self._index.groups.get(name):
                changed.add(group.uid)
                try:
                    self.gangs[group.uid] = self._assemble(group)
                except Exception as error:
                    if errors is None:
                        raise
                    errors.append((group.key, error))
                    self.gangs.pop(group.uid, None)
            else:
                self._index.forget_unused_claims(name, set())
                self.ordinary_pods.set_orphans(name, self.pods_labelled(name))
        for uid in changed:
            gang = self.gangs.get(uid)
            stored = self._index.groups.get((gang.group.namespace, gang.group.name)) if gang else None
            if gang and (stored is None or stored.uid != uid):
                del self.gangs[uid]
        self._index.stale.clear()
        if not self.pod_defaults.tolerates_extended and self._shows_extended_toleration(changed):
            self.pod_defaults.tolerates_extended = True
            self._index.stale.update(self._index.groups)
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
        self._index.stale.add((victim.namespace, victim.gang))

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
        return self._index.groups.get((pod.namespace, pod.gang))

    @property
    def queue_tree(self) -> dict[str, TreeQueue]:
        """The queues by name, with what they inherit. It is the same object until a Queue's rules change."""
        if self._queue_tree is None:
            self._queue_tree = queue_tree(self.queues.values())
        return self._queue_tree

    def queue_spec_of(self, gang: Gang) -> QueueSpec:
        """The spec that holds for the gang's queue, or else that of the implied default one."""
        return self.queue_tree.get(gang.group.queue_among(self.queues), _IMPLIED_QUEUE).spec

    def queues_above(self, gang: Gang) -> list[Queue]:
        """The gang's Queue, its parent, and so on. Empty if there is no such Queue."""
        queue = self.queue_tree.get(gang.group.queue_among(self.queues))
        return [self.queues[name] for name in (queue.path if queue else ()) if name in self.queues]

    def has_ordinary_pods_below(self, priority: int) -> bool:
        """Whether any pod outside a gang has a lower priority than this."""
        return min(self.pods.ordinary_priorities, default=priority) < priority

    def claims_of(self, pod: Pod) -> list[Claim]:
        """The pod's ResourceClaims that exist."""
        found = (self.claims.get((pod.namespace, name)) for name in pod.resource_claims)
        return [claim for claim in found if claim]

    def claims_used_by(self, gang: Gang) -> list[Claim]:
        """The ResourceClaims of the gang's pods, also of those that are gone."""
        return self._index.claims_used_by((gang.group.namespace, gang.group.name))

    def pods_labelled(self, name: GangName) -> Iterable[Pod]:
        """The pods whose label names this PodGroup, whether or not it exists."""
        return self._index.pods_labelled(name)

    def orphans(self, among: Iterable[GangName] | None = None) -> list[Pod]:
        """Pods whose label names a PodGroup that does not exist, or that belongs to another workload."""
        return self._index.orphans(among)

    def _update_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and new is None:
            self.nodes.evictions.pop(old.uid, None)
        new = self._index.update_pod(old, new)
        self.pods.update(old, new)
        self._update_usage(old, new)
        if new and new.holds_room:
            # Among gangs, the scheduler's protections decide who gets the room.
            new = replace(new, nominated="")
        self._update_simulator(old, new)

    def _update_claim(self, old: Claim | None, new: Claim | None) -> None:
        for claim, present in ((old, False), (new, True)):
            if claim:
                _set(self.claims, (claim.namespace, claim.name), claim, present)
                self._index.update_claim(claim, present=present)
        self.pods.update_claim(old, new)
        self._update_usage(old, new)
        self._update_simulator(old, new)

    def _update_other(self, old: object | None, new: object | None) -> None:
        if isinstance(old or new, Queue) and _rules(old) != _rules(new):
            self._queue_tree = None
        self._index.stale.update(self._groups_affected(old, new), self._groups_granted(old, new))
        for each, present in ((old, False), (new, True)):
            self._index_other(each, present)
        self._update_usage(old, new)
        if isinstance(value := new or old, LimitRange | RuntimeClass | PriorityClass | ResourceQuota):
            if old != new:
                self._update_defaults(value, present=new is not None)
        elif not isinstance(value, Workload | Queue | PriorityGrant | DisruptionBudget):
            self._update_simulator(old, new)

    def _update_usage(self, old: object | None, new: object | None) -> None:
        home = self.home
        self.quota_ledger.update(old, new)
        self.provisioning.update(old, new, home)
        # A placeholder's room is charged as its gang's order.
        self.ordinary_pods.update(
            None if is_placeholder(old, home) else old, None if is_placeholder(new, home) else new
        )

    def _update_simulator(self, old: object | None, new: object | None) -> None:
        self.simulator.update(old, new)
        for pod in self._binding_pods.affected_by(old, new):
            self.simulator.update(pod, pod)

    def _groups_affected(self, old: object | None, new: object | None) -> Iterable[GangName]:
        """The gangs that are assembled or stepped differently after this change to the configuration."""
        value = new or old
        if isinstance(value, Queue) and _rules(old) != _rules(new):
            # A queue passes its time limit on to its descendants.
            queues = (old, new, *self.queues.values())
            return (
                self._index.groups if any(isinstance(q, Queue) and q.spec.max_runtime for q in queues) else ()
            )
        if isinstance(value, Namespace) and old != new:
            return [name for name in self._index.groups if name[0] == value.name]
        return ()

    def _groups_granted(self, old: object | None, new: object | None) -> Iterable[GangName]:
        """The gangs that a grant may lift differently after this change."""
        if isinstance(value := new or old, PriorityGrant):
            return [name for name in self._index.groups if value.names_gang(*name)]
        if isinstance(value, Queue) and self.grants.by_namespace and _rules(old) != _rules(new):
            return [name for name in self._index.groups if name[0] in self.grants.by_namespace]
        return ()

    def _update_node(self, value: Node | NodeHealth, *, present: bool) -> None:
        name, index = value.name, self.nodes
        old, announced = self.simulator.nodes.get(name), index.maintenance_at(name)
        new = index.update(value, present=present)
        if old or new:
            self.simulator.update(old, new)
            self.ordinary_pods.update(old, new)
            self.reservations.update_node(old, new)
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
        self._index.stale.update(name for name in self._index.groups if namespace in (None, name[0]))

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
            self._index.stale.add((gang.group.namespace, gang.group.name))

    def _index_other(self, value: object | None, present: bool) -> None:
        match value:
            case VolumeClaim() if not value.bound and (value.selected_node or value.volume):
                (self.provisioning_volumes.add if present else self.provisioning_volumes.discard)(
                    (value.namespace, value.name)
                )
            case PriorityGrant():
                self.grants.set(value, present=present)
            case Workload():
                self._index.update_workload(value, present=present)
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

    def _assemble(self, group: PodGroup) -> Gang:
        name, gang = (group.namespace, group.name), self._index.assemble(group)
        all_belong = len(gang.pods) == len(self._index.pods_labelled(name))
        self.ordinary_pods.set_orphans(name, () if all_belong else self.orphans([name]))
        roles = self._as_admitted(group.namespace, gang.roles)
        gang = replace(gang, group=self._in_its_queue(gang.group), roles=roles)
        if group.namespace in self.grants.by_namespace:
            return self.grants.applied_to(gang, self.queues_above(gang), self.priority_classes)
        return gang

    def _in_its_queue(self, group: PodGroup) -> PodGroup:
        """The group with its namespace's queue in place of the default one. Only a waiting gang follows an
        edit of the label, so that none comes under another queue's rules while it runs."""
        if group.queue_among(self.queues) != names.DEFAULT_QUEUE:
            return group
        if group.status.phase is not Phase.PENDING:
            queue = group.status.queue if group.spec.queue != group.status.queue else None
        elif group.uid in self.in_flight and (known := self.gangs.get(group.uid)):
            queue = known.spec.queue if known.group.inherits_queue else None
        else:
            queue = self.ordinary_pods.queue_of(group.namespace)
        if not queue or queue == names.DEFAULT_QUEUE:
            return group
        return replace(group, spec=updated(group.spec, queue=queue), inherits_queue=True)


def _rules(queue: object | None) -> object:
    """All that the tree takes from a Queue."""
    return isinstance(queue, Queue) and (queue.spec, queue.generation, queue.evictions_paused)


def _set(index: dict[K, V], key: K, value: V, present: bool) -> None:
    if present:
        index[key] = value
    else:
        index.pop(key, None)
