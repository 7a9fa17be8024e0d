"""The cluster as the policy sees it: gangs, queues, and the simulator that knows what is free."""

from collections import defaultdict
from collections.abc import Iterable

from tutti.fit.simulator import Simulator
from tutti.model import names
from tutti.model.claims import Claim
from tutti.model.gang import Gang
from tutti.model.group import PodGroup
from tutti.model.namespaces import Namespace
from tutti.model.placement import Placement
from tutti.model.pods import Pod
from tutti.model.priorities import DisruptionBudget, PriorityClass
from tutti.model.queue import Queue
from tutti.model.workload import Workload

GangName = tuple[str, str]


class World:
    """Fed one change at a time, by the operator's watches, a command's listing, or a test."""

    def __init__(self) -> None:
        self.simulator = Simulator()
        self.gangs: dict[str, Gang] = {}
        """By the PodGroup's UID. Current after `refresh`."""
        self.queues: dict[str, Queue] = {}
        self.namespaces: dict[str, Namespace] = {}
        self.priority_classes: dict[str, PriorityClass] = {}
        self.budgets: dict[tuple[str, str], DisruptionBudget] = {}
        self.rules_version = 0
        """Rises whenever one of the four above changes."""
        self.claims: dict[tuple[str, str], Claim] = {}
        self.in_flight: dict[str, Placement] = {}
        """By gang UID: the placement that the admission protocol is working on."""
        self.pending_pods: dict[str, Pod] = {}
        """By UID: unbound pods that no gate holds back and that Tutti did not place."""
        self._groups: dict[GangName, PodGroup] = {}
        self._pods: defaultdict[GangName, dict[str, Pod]] = defaultdict(dict)
        self._workloads: dict[str, Workload] = {}
        self._claim_users: defaultdict[tuple[str, str], set[GangName]] = defaultdict(set)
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
        if old is not None:
            self._index(old, present=False)
        if new is not None:
            self._index(new, present=True)
        if not isinstance(new or old, PodGroup | Workload | Queue | PriorityClass | DisruptionBudget):
            self.simulator.update(old, new)

    def refresh(self) -> set[str]:
        """Bring `gangs` up to date. Returns the UIDs of those that came, changed or went since last time."""
        changed, self._changed = self._changed, set()
        for name in self._stale:
            if group := self._groups.get(name):
                self.gangs[group.uid] = self._assemble(group)
                changed.add(group.uid)
        for uid in changed:
            gang = self.gangs.get(uid)
            group = gang and self._groups.get((gang.group.namespace, gang.group.name))
            if gang and (group is None or group.uid != uid):
                del self.gangs[uid]
        self._stale.clear()
        return changed

    def begin(self, placement: Placement) -> None:
        """Count a placement as used, until `end`."""
        self.in_flight[placement.gang_uid] = placement
        self.simulator.assume(placement.id, placement.seats)

    def end(self, placement: Placement) -> None:
        """The placement's pods are released and speak for themselves, or its holds are undone."""
        if self.in_flight.get(placement.gang_uid) is placement:
            del self.in_flight[placement.gang_uid]
        self.simulator.forget(placement.id)
        if gang := self.gangs.get(placement.gang_uid):
            self._stale.add((gang.group.namespace, gang.group.name))

    def claims_of(self, pod: Pod) -> list[Claim]:
        """The pod's ResourceClaims that exist."""
        found = (self.claims.get((pod.namespace, name)) for name in claim_names(pod))
        return [claim for claim in found if claim]

    def _index(self, value: object, *, present: bool) -> None:
        match value:
            case Pod():
                self._index_pod(value, present)
            case Claim():
                _set(self.claims, (value.namespace, value.name), value, present)
                self._stale |= self._claim_users.get((value.namespace, value.name), set())
                if not present:
                    # Gangs whose pods still name the claim register again when they are assembled.
                    self._claim_users.pop((value.namespace, value.name), None)
            case PodGroup():
                _set(self._groups, (value.namespace, value.name), value, present)
                self._stale.add((value.namespace, value.name))
                self._changed.add(value.uid)
            case Workload():
                _set(self._workloads, value.uid, value, present)
                self._stale.update((value.namespace, plan.name) for plan in value.gangs)
            case Queue() | Namespace() | PriorityClass() | DisruptionBudget():
                self._index_rule(value, present)

    def _index_rule(self, value: Queue | Namespace | PriorityClass | DisruptionBudget, present: bool) -> None:
        self.rules_version += 1
        match value:
            case Queue():
                _set(self.queues, value.name, value, present)
            case Namespace():
                _set(self.namespaces, value.name, value, present)
            case PriorityClass():
                _set(self.priority_classes, value.name, value, present)
            case DisruptionBudget():
                _set(self.budgets, (value.namespace, value.name), value, present)

    def _index_pod(self, pod: Pod, present: bool) -> None:
        if not (pod.node or pod.gates or pod.pinned or pod.deleting or pod.finished):
            _set(self.pending_pods, pod.uid, pod, present)
        if pod.gang:
            name = (pod.namespace, pod.gang)
            _set(self._pods[name], pod.uid, pod, present)
            if not self._pods[name]:
                del self._pods[name]
            self._stale.add(name)

    def _assemble(self, group: PodGroup) -> Gang:
        name = (group.namespace, group.name)
        # A PodGroup takes only the pods of its own workload, so two things of one name are never merged.
        workload_id = group.labels.get(names.WORKLOAD_ID)
        pods = [
            p for p in self._pods.get(name, {}).values() if p.labels.get(names.WORKLOAD_ID) == workload_id
        ]
        pods.sort(key=lambda pod: (len(pod.name), pod.name))
        awaited = group.status.release.claims if group.status.release else ()
        for claim in (*awaited, *(claim for pod in pods for claim in claim_names(pod))):
            self._claim_users[group.namespace, claim].add(name)
        workload = self._workloads.get(group.owner.uid) if group.owner else None
        plans = workload.gangs if workload else ()
        plan = next((plan for plan in plans if plan.name == group.name), None)
        return Gang(group, tuple(pods), workload, plan.roles if plan else ())


def claim_names(pod: Pod) -> list[str]:
    """The names of the ResourceClaims that the pod refers to so far."""
    made = dict(pod.claim_names)
    found = [ref.claim_name or made.get(ref.name, "") for ref in pod.needs.claims]
    return [name for name in (*found, pod.extended_claim) if name]


def _set(index: dict, key: object, value: object, present: bool) -> None:  # type: ignore[type-arg]
    if present:
        index[key] = value
    else:
        index.pop(key, None)
