"""Resolves each pod's claims and volumes, makes its filters, and groups the pods into classes."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

from tutti.fit.cache.state import ClusterState
from tutti.fit.cache.volumes import StaticClaim
from tutti.fit.demand import Invalid, NoFit
from tutti.fit.devices.claims import Unanswerable
from tutti.fit.filters.base import CountingFilter, NodeFilter
from tutti.fit.filters.pod_class import (
    MAX_SHAPES,
    Member,
    NodeFilters,
    PodClaim,
    PodClass,
    PodsByClass,
    PodVolumes,
    ResolvedPod,
)
from tutti.fit.filters.registry import FILTERS
from tutti.model import names
from tutti.model.claims import MAX_RESERVATIONS, Claim
from tutti.model.interning import FrozenMap
from tutti.model.phases import Reason
from tutti.model.pods import Pod
from tutti.model.quantity import UNIT
from tutti.model.selectors import LabelSelector, NodeSelector
from tutti.model.volumes import VolumeClaim

_NO_VOLUMES = PodVolumes()


def classify(
    state: ClusterState, pods: Sequence[Pod], pool: Mapping[str, str], *, recheck: bool = False
) -> PodsByClass:
    """Group the pods by class and role. Raises Unanswerable.

    A `recheck` leaves out ResourceClaims: the placement holds their devices, which are checked one by one.
    """
    return _Classifier(state, pods, pool, recheck).by_class


class _Absent(Exception):
    """A pod cannot be placed anywhere yet."""

    def __init__(self, answer: NoFit | Invalid) -> None:
        self.answer = answer


def _waiting(reason: Reason, message: str) -> _Absent:
    return _Absent(NoFit(reason, message, ever=reason is Reason.INSUFFICIENT_CAPACITY))


class _Classifier:
    def __init__(
        self, state: ClusterState, pods: Sequence[Pod], pool: Mapping[str, str], recheck: bool
    ) -> None:
        self.recheck = recheck
        self.state, self.assume_cache, self.by_class = state, state.assume_cache, PodsByClass()
        self.pool = LabelSelector.of(pool)
        # One priority for all: the lowest, which must leave room for the most nominated pods.
        self.priority = min((pod.priority for pod in pods), default=0)
        self.named = Counter(name for pod in pods if pod.needs.claims for name in _shareable_claims(pod))
        self.mounted = Counter(volume.name for pod in pods for volume in pod.needs.volumes)
        self.consumers: dict[str, set[str]] = {}
        self.single_pod_volumes: set[str] = set()
        self.takers: dict[StaticClaim, set[str]] = {}
        pod_classes: dict[Hashable, PodClass] = {}
        for order, pod in enumerate(pods):
            needs = pod.needs
            if needs.problem:
                raise Unanswerable(Invalid(f"Pod {pod.name} cannot be placed: {needs.problem}."))
            try:
                pod_claims = self._pod_claims(pod) if needs.claims and not recheck else ()
                volumes = self._volumes(pod) if needs.volumes else _NO_VOLUMES
            except _Absent as absent:
                self.by_class.absent.append((pod, absent.answer))
                continue
            key = (needs, _is_member(pod), volumes, tuple(map(_class_key, pod_claims)))
            pod_class = pod_classes.get(key) or pod_classes.setdefault(
                key, self._pod_class(pod, pod_claims, volumes)
            )
            self.by_class.groups.setdefault((pod_class, pod.role), []).append(Member(order, pod, pod_claims))
            if len(self.by_class.groups) > MAX_SHAPES:
                raise Unanswerable(Invalid(f"Its pods have more than {MAX_SHAPES} different sets of needs."))

    def _pod_class(self, pod: Pod, claims: tuple[PodClaim, ...], volumes: PodVolumes) -> PodClass:
        resolved = ResolvedPod(pod.needs, self.pool, claims, volumes, self.state, _is_member(pod))
        filters = [each for kind in FILTERS if (each := kind.for_pod(resolved)) is not None]
        return PodClass(
            node_filters=NodeFilters(tuple(each for each in filters if isinstance(each, NodeFilter))),
            counting=tuple(each for each in filters if isinstance(each, CountingFilter)),
            requests=FrozenMap({**pod.needs.requests, "pods": UNIT}),
            priority=self.priority,
            device_claims=tuple(c.device_claim for c in claims if c.device_claim and not c.shared),
            shared=tuple(
                (c.claim.uid, c.device_claim) for c in claims if c.shared and c.claim and c.device_claim
            ),
            extended=self.state.extended(pod.needs.requests),
            shared_volumes=volumes.shared,
            preferred=pod.needs.preferred_nodes,
            tolerations=pod.needs.tolerations,
        )

    def _pod_claims(self, pod: Pod) -> tuple[PodClaim, ...]:
        pod_claims = []
        for ref, name, claim in self.state.claims_of(pod):
            if name and (ref.claim_name or claim is None or claim.deleting):
                self.by_class.awaited.add(("claim", pod.namespace, name))
            if claim is not None and not claim.deleting:
                pod_claims.append(self._pod_claim(pod, claim))
            elif claim is not None or ref.claim_name:
                state = "is being deleted" if claim else "does not exist"
                raise _waiting(Reason.WAITING_FOR_CLAIMS, f"ResourceClaim {name} {state}.")
            else:
                template = self.state.templates.get((pod.namespace, ref.template_name))
                subject = f"ResourceClaimTemplate {ref.template_name}"
                if template is None:
                    raise _waiting(Reason.WAITING_FOR_CLAIMS, f"{subject} does not exist.")
                pod_claims.append(PodClaim(None, None, self.state.catalog.resolve(template.spec, subject)))
        return tuple(pod_claims)

    def _pod_claim(self, pod: Pod, claim: Claim) -> PodClaim:
        allocation, subject = self.assume_cache.allocation(claim), f"ResourceClaim {claim.name}"
        sharers = self.named[claim.name]
        self.by_class.volatile |= bool(sharers) or self.assume_cache.has_allocation(claim)
        if (sharers or allocation) and not claim.of_native_group:
            if claim.uid not in self.consumers:
                self.consumers[claim.uid] = self.assume_cache.consumers(claim)
            consumers = self.consumers[claim.uid]
            if pod.uid not in consumers and len(consumers) >= MAX_RESERVATIONS:
                message = f"{subject} can serve {MAX_RESERVATIONS} pods at once"
                if sharers > MAX_RESERVATIONS:
                    raise _Absent(Invalid(f"{message}, and {sharers} name it."))
                raise _waiting(
                    Reason.INSUFFICIENT_CAPACITY, f"{message}, and other pods use too many of them."
                )
            consumers.add(pod.uid)
        if allocation:
            return PodClaim(claim, allocation)
        return PodClaim(claim, None, self.state.catalog.resolve(claim.spec, subject), shared=sharers > 1)

    def _volumes(self, pod: Pod) -> PodVolumes:
        volumes, selectors = self.state.volumes, list[NodeSelector]()
        static_claims, same_node, csi = [], [], []
        for ref in dict.fromkeys(pod.needs.volumes):
            name, planned = ref.claim_name(pod.name), ref.ephemeral and (pod.planned or ref.planned)
            claim = volumes.claim_of(pod, ref) if planned else volumes.claims.get((pod.namespace, name))
            if claim is None:
                raise _waiting(Reason.WAITING_FOR_VOLUMES, f"PersistentVolumeClaim {name} does not exist.")
            mount, shared = volumes.mount(claim), not ref.ephemeral and self.mounted[name] > 1
            selectors += mount.where
            if volume := volumes.csi_volume(claim):
                own = ref.ephemeral or not (shared or self._used_by_others(claim))
                csi.append(volume._replace(id="") if own else volume)
            if planned:
                continue  # The claim is yet to be made, so there is nothing to wait for.
            if mount.missing:
                raise _waiting(Reason.WAITING_FOR_VOLUMES, mount.missing)
            if mount.single_pod and not ref.ephemeral:
                self._take_alone(claim)
            if shared and mount.follows_pod:
                same_node.append(name)
            if static := mount.static_claim:
                self._count_taker(name, static)
                if not shared or mount.follows_pod:
                    static_claims.append(static._replace(shared=name) if shared else static)
                elif all(places := [at for _, at in static.choices]) and places[0]:
                    selectors.append(places[0])  # Pods on several nodes must agree on one volume.
        return PodVolumes(tuple(dict.fromkeys(selectors)), tuple(static_claims), tuple(same_node), tuple(csi))

    def _used_by_others(self, claim: VolumeClaim) -> bool:
        """Whether a pod that is on a node mounts the claim."""
        self.by_class.volatile = True
        return (claim.namespace, claim.name) in self.assume_cache.cache.volume_users

    def _take_alone(self, claim: VolumeClaim) -> None:
        if self._used_by_others(claim) or claim.name in self.single_pod_volumes:
            subject = f"PersistentVolumeClaim {claim.name}"
            message = f"{subject} is ReadWriteOncePod, and another pod uses it."
            raise _waiting(
                Reason.WAITING_FOR_VOLUMES, f"another pod uses {subject}" if self.recheck else message
            )
        self.single_pod_volumes.add(claim.name)

    def _count_taker(self, name: str, static_claim: StaticClaim) -> None:
        """A volume that several nodes can reach still serves only one claim."""
        takers = self.takers.setdefault(static_claim, set())
        if name not in takers and len(takers) >= len(static_claim.choices) and not static_claim.is_local:
            storage_class = static_claim.storage_class
            lack = f"no available volume of class {storage_class} that the gang's other claims leave it"
            raise _waiting(Reason.WAITING_FOR_VOLUMES, f"PersistentVolumeClaim {name} has {lack}.")
        takers.add(name)


def _is_member(pod: Pod) -> bool:
    return pod.planned or names.POD_GROUP in pod.labels


def _shareable_claims(pod: Pod) -> set[str | None]:
    """The claims that other pods may use too. A native PodGroup's template makes one claim for them all."""
    return {pod.claim_name(ref) if pod.native_group else ref.claim_name for ref in pod.needs.claims}


def _class_key(pod_claim: PodClaim) -> Hashable:
    if pod_claim.allocation is not None:
        return pod_claim.allocation.node_selector
    return pod_claim.claim.uid if pod_claim.shared and pod_claim.claim else pod_claim.device_claim
