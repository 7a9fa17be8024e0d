"""The cluster as the policy sees it: gangs, queues, and the simulator that knows what is free."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from tutti.fit.simulator import Simulator
from tutti.model import names
from tutti.model.claims import Claim
from tutti.model.gang import Gang
from tutti.model.group import PodGroup
from tutti.model.namespaces import Namespace
from tutti.model.placement import Placement
from tutti.model.pods import Pod, PodPhase
from tutti.model.priorities import DisruptionBudget, PriorityClass
from tutti.model.queue import Queue
from tutti.model.volumes import VolumeClaim
from tutti.model.workload import Workload

GangName = tuple[str, str]
K = TypeVar("K")
V = TypeVar("V")

_REMEMBERED_INCIDENTS = 64


class World:
    """Fed one change at a time, by the operator's watches, a command's listing, or a test."""

    def __init__(self) -> None:
        self.simulator = Simulator()
        self.gangs: dict[str, Gang] = {}
        """By the PodGroup's UID. Current after `refresh`."""
        self.queues: dict[str, Queue] = {}
        self.namespaces: dict[str, Namespace] = {}
        self.priority_classes: dict[str, PriorityClass] = {}
        self.disruption_budgets: dict[tuple[str, str], DisruptionBudget] = {}
        self.budgets = self.disruption_budgets
        self.rules_version = 0
        """Rises whenever one of the four above changes."""
        self.claims: dict[tuple[str, str], Claim] = {}
        self.unbound_volumes: set[tuple[str, str]] = set()
        """The namespace and name of each PersistentVolumeClaim that has no volume yet."""
        self.in_flight: dict[str, Placement] = {}
        """By gang UID: the placement that the admission protocol is working on."""
        self.busy: set[str] = set()
        """The UIDs of gangs that the scheduler must neither place nor evict: those in flight, and those
        that are paused for a repair or after a failed placement."""
        self.pending_pods: dict[str, Pod] = {}
        """By UID: unbound pods that no gate holds back and that Tutti did not place."""
        self.unfinished: set[str] = set()
        """The UIDs of all pods that have not ended."""
        self._groups: dict[GangName, PodGroup] = {}
        self._pods: defaultdict[GangName, dict[str, Pod]] = defaultdict(dict)
        self._workloads: dict[str, Workload] = {}
        self._claim_users: defaultdict[tuple[str, str], set[GangName]] = defaultdict(set)
        self._claims_used: defaultdict[GangName, set[str]] = defaultdict(set)
        self._incidents: defaultdict[GangName, dict[str, Pod]] = defaultdict(dict)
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
        if isinstance(old, PodGroup) and new is None:
            self._incidents.pop((old.namespace, old.name), None)
        if isinstance(old, Pod) and old.gang:
            new = self._witness(old, new if isinstance(new, Pod) else None)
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
            else:
                self._forget_unused_claims(name, set())
        for uid in changed:
            gang = self.gangs.get(uid)
            stored = self._groups.get((gang.group.namespace, gang.group.name)) if gang else None
            if gang and (stored is None or stored.uid != uid):
                del self.gangs[uid]
        self._stale.clear()
        return changed

    def begin(self, placement: Placement) -> None:
        """Count a placement as used, until `end`."""
        self.in_flight[placement.gang_uid] = placement
        self.busy.add(placement.gang_uid)
        self.simulator.assume(placement.id, placement.assignments)

    def end(self, placement: Placement) -> None:
        """The placement's pods are released and speak for themselves, or its holds are undone."""
        if self.in_flight.get(placement.gang_uid) is placement:
            del self.in_flight[placement.gang_uid]
            self.busy.discard(placement.gang_uid)
        self.simulator.forget(placement.id)
        if gang := self.gangs.get(placement.gang_uid):
            self._stale.add((gang.group.namespace, gang.group.name))

    def claims_of(self, pod: Pod) -> list[Claim]:
        """The pod's ResourceClaims that exist."""
        found = (self.claims.get((pod.namespace, name)) for name in claim_names(pod))
        return [claim for claim in found if claim]

    def claims_used_by(self, gang: Gang) -> list[Claim]:
        """The ResourceClaims of the gang's pods, also of those that are gone."""
        namespace = gang.group.namespace
        found = (
            self.claims.get((namespace, name))
            for name in self._claims_used.get((namespace, gang.group.name), ())
        )
        return sorted((claim for claim in found if claim), key=lambda claim: claim.name)

    def orphans(self) -> list[Pod]:
        """Pods that name a gang and have none."""
        return [
            pod
            for name, pods in self._pods.items()
            for pod in pods.values()
            if name not in self._groups or not _belongs(pod, self._groups[name])
        ]

    def _witness(self, old: Pod, new: Pod | None) -> Pod | None:
        """Keep what only the order of a member's changes tells. Returns the pod for the policy to see."""
        name = (old.namespace, old.gang)
        old = self._pods.get(name, {}).get(old.uid, old)
        if new and new.phase is PodPhase.SUCCEEDED and old.phase is not PodPhase.SUCCEEDED:
            # A worker that exits cleanly on SIGTERM has not finished its work.
            interrupted = old.deleting or new.progress.evicted
            new = replace(new, phase=PodPhase.FAILED) if interrupted else new
        last = new or replace(old, deleting=True)
        if name in self._groups and (
            last.was_evicted or (last.phase is PodPhase.FAILED and not last.deleting)
        ):
            incidents = self._incidents[name]
            incidents.setdefault(last.uid, last)
            if len(incidents) > _REMEMBERED_INCIDENTS:
                del incidents[next(iter(incidents))]
        return new

    def _index(self, value: object, *, present: bool) -> None:
        match value:
            case Pod():
                self._index_pod(value, present)
            case Claim():
                self._index_claim(value, present)
            case VolumeClaim() if not value.bound:
                (self.unbound_volumes.add if present else self.unbound_volumes.discard)(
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
        pods = [pod for pod in self._pods.get(name, {}).values() if _belongs(pod, group)]
        # By length first, so that worker-2 comes before worker-10.
        pods.sort(key=lambda pod: (len(pod.name), pod.name))
        named = {
            claim for pod in pods if pod.needs.claims or pod.extended_claim for claim in claim_names(pod)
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
        return Gang(group, tuple(pods), workload, plan.roles if plan else (), incidents)


def claim_names(pod: Pod) -> list[str]:
    """The names of the ResourceClaims that the pod refers to so far."""
    made = dict(pod.claim_names)
    found = [ref.claim_name or made.get(ref.name, "") for ref in pod.needs.claims]
    return [name for name in (*found, pod.extended_claim) if name]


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
