"""The objects that make up each gang, and which gangs must be assembled anew."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from tutti.model import names
from tutti.model.claims import Claim
from tutti.model.gang import Gang
from tutti.model.group import PodGroup
from tutti.model.pods import Pod, PodPhase
from tutti.model.updates import updated
from tutti.model.workload import Workload

GangName = tuple[str, str]
K = TypeVar("K")
V = TypeVar("V")

_REMEMBERED_INCIDENTS = 64


class GangIndex:
    def __init__(self, claims: Mapping[tuple[str, str], Claim], predecessor: "GangIndex | None") -> None:
        """`claims` are the World's. The `predecessor`'s failed and evicted members are kept."""
        self.groups: dict[GangName, PodGroup] = {}
        self.stale: set[GangName] = set()
        """The gangs whose objects have changed. Whoever assembles them clears it."""
        self._claims = claims
        self._pods: dict[GangName, dict[str, Pod]] = {}
        self._workloads: dict[str, Workload] = {}
        self._claim_users: defaultdict[tuple[str, str], set[GangName]] = defaultdict(set)
        self._claims_used: defaultdict[GangName, set[str]] = defaultdict(set)
        self._incidents: defaultdict[GangName, dict[str, Pod]] = defaultdict(dict)
        if predecessor:
            self._incidents.update((name, dict(pods)) for name, pods in predecessor._incidents.items())

    def update_pod(self, old: Pod | None, new: Pod | None) -> Pod | None:
        """Returns the new pod as it counts, with its true outcome."""
        if new and new.gang:
            new = self._with_true_outcome(new)
        if old and old.gang:
            self._note_incident(old, new)
            self.stale.add(name := (old.namespace, old.gang))
            self._pods.get(name, {}).pop(old.uid, None)
            if not self._pods.get(name):
                self._pods.pop(name, None)
        if new and new.gang:
            self.stale.add(name := (new.namespace, new.gang))
            self._pods.setdefault(name, {})[new.uid] = new
        return new

    def update_claim(self, claim: Claim, *, present: bool) -> None:
        if present and (gang := claim.annotations.get(names.POD_GROUP)):
            self._note_use((claim.namespace, gang), claim.name)
        self.stale.update(self._claim_users.get((claim.namespace, claim.name), ()))

    def update_group(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if old:
            self.stale.add(name := (old.namespace, old.name))
            self.groups.pop(name, None)
            if new is None:
                self._incidents.pop(name, None)
        if new:
            self.stale.add(name := (new.namespace, new.name))
            self.groups[name] = new

    def update_workload(self, workload: Workload, *, present: bool) -> None:
        self._workloads.pop(workload.uid, None)
        if present:
            self._workloads[workload.uid] = workload
        self.stale.update((workload.namespace, plan.name) for plan in workload.gangs)

    def pods_labelled(self, name: GangName) -> Collection[Pod]:
        """The pods whose label names this PodGroup, whether or not it exists."""
        return self._pods.get(name, {}).values()

    def orphans(self, among: Iterable[GangName] | None = None) -> list[Pod]:
        """Pods whose label names a PodGroup that does not exist, or that belongs to another workload."""
        return [
            pod
            for name in (self._pods if among is None else among)
            for pod in self.pods_labelled(name)
            if name not in self.groups or not _belongs(pod, self.groups[name])
        ]

    def claims_used_by(self, name: GangName) -> list[Claim]:
        """The ResourceClaims of the gang's pods, also of those that are gone."""
        found = (self._claims.get((name[0], claim)) for claim in self._claims_used.get(name, ()))
        return sorted((claim for claim in found if claim), key=lambda claim: claim.name)

    def assemble(self, group: PodGroup) -> Gang:
        """The gang as its own objects describe it, before any queue, default or grant applies."""
        name = (group.namespace, group.name)
        pods = [pod for pod in self.pods_labelled(name) if _belongs(pod, group)]
        # By length first, so that worker-2 comes before worker-10.
        pods.sort(key=lambda pod: (len(pod.name), pod.name))
        named = {
            claim for pod in pods if pod.needs.claims or pod.extended_claim for claim in pod.resource_claims
        }
        for claim in named - self._claims_used.get(name, set()):
            self._note_use(name, claim)
        self.forget_unused_claims(name, named)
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
            group = replace(group, spec=updated(plan.spec, queue=group.spec.queue))
        return Gang(group, tuple(pods), workload, plan.roles if plan else (), incidents)

    def _note_use(self, gang: GangName, claim: str) -> None:
        self._claim_users[gang[0], claim].add(gang)
        self._claims_used[gang].add(claim)

    def forget_unused_claims(self, gang: GangName, named: set[str]) -> None:
        """Keep those that a pod names, and those that are still allocated after their pod has gone."""
        for name in self._claims_used.get(gang, set()) - named:
            claim = self._claims.get((gang[0], name))
            if claim is None or claim.allocation is None or gang not in self.groups:
                _discard(self._claims_used, gang, name)
                _discard(self._claim_users, (gang[0], name), gang)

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
            if pod.phase is PodPhase.SUCCEEDED or name not in self.groups:
                return
            if pod.was_evicted or (pod.phase is PodPhase.FAILED and not pod.deleting):
                incidents = self._incidents[name]
                incidents.setdefault(pod.uid, pod)
                if len(incidents) > _REMEMBERED_INCIDENTS:
                    del incidents[next(iter(incidents))]


def _belongs(pod: Pod, group: PodGroup) -> bool:
    """A PodGroup takes only the pods of its own workload, so two things of one name are never merged."""
    return pod.labels.get(names.WORKLOAD_ID) == group.labels.get(names.WORKLOAD_ID)


def _discard(index: dict[K, set[V]], key: K, value: V) -> None:
    index[key].discard(value)
    if not index[key]:
        del index[key]
