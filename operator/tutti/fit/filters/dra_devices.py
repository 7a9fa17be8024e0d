"""Free devices for unallocated ResourceClaims and DRA-backed extended resources: DynamicResources."""

from collections.abc import Sequence
from typing import ClassVar, Self

from tutti.fit.budget import OutOfBudget
from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.devices.claims import ResolvedClaim, ResolvedRequest
from tutti.fit.devices.counting import at_most
from tutti.fit.filters.base import (
    ENOUGH_IN_TOTAL,
    Cause,
    CountingFilter,
    Load,
    Signature,
)
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import ANYWHERE, PodClass, ResolvedPod
from tutti.model.nodes import Node
from tutti.model.phases import Reason

_MOST_PODS_WITH_DEVICES = 1024


class DraDevices(CountingFilter, frozen=True):
    """The claims are in the PodClass, because the search allocates them too."""

    prove_cause: ClassVar[bool] = False

    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        claims = any(claim.device_claim for claim in pod.claims)
        return cls() if claims or pod.state.extended(pod.needs.requests) else None

    def pods_that_fit(
        self, fit: NodeFit, info: NodeInfo, node: Node, pod_class: PodClass, load: Load, most: int
    ) -> int:
        own = tuple(pod_class.own_claims(node)) if pod_class.extended else pod_class.device_claims
        if not own and not pod_class.shared:
            return most
        most = most if most < _MOST_PODS_WITH_DEVICES else _MOST_PODS_WITH_DEVICES
        fixed = fit.pending_claims(info, node) if info.unbound else []
        if load or pod_class.shared:
            fixed += _claims_in(node, [*load, (pod_class, 0)])
        usage, own_devices = fit.device_usage(info), None
        for claim in (*own, *fixed) if fixed else own:
            if claim.per_device:
                own_devices = fit.cache.node_devices(info)
        key = (usage, own, tuple(fixed), most, own_devices)
        count = fit.results.counts.get(key)
        if count is not None:
            return count
        if key not in fit.undecided:
            high, exact = at_most(fit.cache.node_devices(info), usage, own, fit.budget)
            high = min(high, most)
            low, decided = (high, True) if exact and not fixed else _bisect(fit, info, fixed, own, high)
            if decided:
                fit.results.counts[key] = low
                return low
            fit.undecided[key] = low
        fit.mark_undecided()
        return fit.undecided[key]

    def signature(self, fit: NodeFit, pod_classes: Sequence[PodClass]) -> Signature:
        if any(claim.per_device for pod_class in pod_classes for claim in pod_class.all_claims):
            return lambda info, _: info.name
        return lambda info, node: (fit.device_usage(info), tuple(fit.pending_claims(info, node)))

    def describe(self) -> str:
        return "free devices for its claims"

    def cause(self, fit: NodeFit, pod_class: PodClass) -> Cause | None:
        counted = whole_devices(fit, pod_class)
        for claim in (*pod_class.device_claims, *(claim for _, claim in pod_class.shared)):
            for request in claim.options:
                if request not in counted:
                    lack = f"too little is free of the {request.device_class.name} devices that it can use"
                    return Cause(Reason.INSUFFICIENT_CAPACITY, lack)
        for constraint in (each for claim in pod_class.all_claims for each in claim.spec.constraints):
            sets = f"{'differ in' if constraint.distinct else 'share one'} {constraint.attribute}"
            return Cause(
                Reason.FRAGMENTED, f"{ENOUGH_IN_TOTAL} not as sets of devices that {sets} on nodes with room"
            )
        return None

    def failure(
        self, fit: NodeFit, info: NodeInfo, node: Node, pod_class: PodClass, load: Load, count: int
    ) -> str:
        return too_few_devices(node, _claims_in(node, [*load, (pod_class, 1)])[0])


def too_few_devices(node: Node, claim: ResolvedClaim) -> str:
    return f"node {node.name} has too few {claim.options[0].device_class.name} devices left"


def whole_devices(fit: NodeFit, pod_class: PodClass) -> list[ResolvedRequest]:
    """The requests for which each pod surely takes a known number of devices for itself."""
    requests = [
        options[0]
        for device_claim in pod_class.device_claims
        for options in device_claim.requests
        if len(options) == 1
    ]
    return [p for p in requests if p.option.count and not p.option.admin and not is_divisible(fit, p)]


def is_divisible(fit: NodeFit, request: ResolvedRequest) -> bool:
    """Whether some device that it selects can be shared."""
    if not fit.cache.device_allocations.has_seen_shareable:
        return False

    def shareable(info: NodeInfo, _: Node) -> int:
        node_devices = fit.cache.node_devices(info)
        return bool(
            node_devices.layout.shareable
            and request.match(node_devices, fit.budget).selected & node_devices.layout.shareable
        )

    return bool(fit.as_idle().per_node(("shareable", request.key), ANYWHERE, shareable))


def _claims_in(node: Node, load: Load) -> list[ResolvedClaim]:
    """The shared claims of a load, each once, and then those of each pod."""
    shared = {uid: claim for pod_class, _ in load for uid, claim in pod_class.shared}
    return [
        *shared.values(),
        *(claim for pod_class, count in load for claim in pod_class.own_claims(node) * count),
    ]


def _bisect(
    fit: NodeFit, info: NodeInfo, fixed: list[ResolvedClaim], own: tuple[ResolvedClaim, ...], high: int
) -> tuple[int, bool]:
    """How many copies of `own` can be allocated beside `fixed`, and whether more are proven not to fit."""
    low, decided = 0, True
    count = high if high <= 16 else 8
    while low < high:
        try:
            fits = fit.allocate(info, [*fixed, *own * count]) is not None
        except OutOfBudget:
            fits = decided = False
        low, high = (count, high) if fits else (low, count - 1)
        count = min((low + high + 1) // 2, 2 * low + 8)
    return low, decided
