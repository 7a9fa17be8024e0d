"""CPU, memory, pod slots and device plugins' resources: kube-scheduler's NodeResourcesFit."""

from collections.abc import Hashable, Iterator, Sequence
from typing import ClassVar, Self

from msgspec import structs

from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.filters.base import (
    Cause,
    CountingFilter,
    Load,
    Signature,
)
from tutti.fit.filters.dra_devices import DraDevices
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import ANYWHERE, PodClass, ResolvedPod
from tutti.model.interning import FrozenMap
from tutti.model.nodes import Node
from tutti.model.quantity import format_quantity


class Resources(CountingFilter, frozen=True):
    """The requests are in the PodClass, because the search's bounds add them up too."""

    prove_cause: ClassVar[bool] = False

    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        return cls()

    def pods_that_fit(
        self, fit: NodeFit, info: NodeInfo, node: Node, pod_class: PodClass, load: Load, most: int
    ) -> int:
        allocatable, used = node.allocatable, fit.used(info, pod_class.priority)
        for name, amount in pod_class.requests.items():
            free = allocatable.get(name, 0)
            if not free and name in pod_class.extended:
                continue  # DraDevices counts it.
            free -= used.get(name, 0)
            if load:
                for other, count in load:
                    free -= other.requests.get(name, 0) * count
            if free < amount:
                return 0
            if (pods := free // amount) < most:
                most = pods
        return most

    def signature(self, fit: NodeFit, pod_classes: Sequence[PodClass]) -> Signature:
        names = sorted({name for pod_class in pod_classes for name in pod_class.requests})

        def free(info: NodeInfo, node: Node) -> Hashable:
            used, offered = fit.used(info, pod_classes[0].priority), node.allocatable
            return tuple([offered[name] - used.get(name, 0) if offered.get(name) else None for name in names])

        return free

    def describe(self) -> str:
        return "free resources"

    def funnel_steps(self, pod_class: PodClass) -> Iterator[tuple[str, PodClass]]:
        for name, amount in pod_class.requests.items():
            requests = FrozenMap({"pods": pod_class.requests["pods"], name: amount})
            extended = FrozenMap({name: pod_class.extended[name]} if name in pod_class.extended else {})
            reduced = PodClass(
                ANYWHERE, (self, DraDevices()), requests, pod_class.priority, extended=extended
            )
            yield "a free pod slot" if name == "pods" else f"{format_quantity(amount)} free {name}", reduced

    def cause(self, fit: NodeFit, pod_class: PodClass) -> Cause | None:
        return None  # The totals in `bounds.shortage` say it better.

    def failure(
        self, fit: NodeFit, info: NodeInfo, node: Node, pod_class: PodClass, load: Load, count: int
    ) -> str:
        def is_short(name: str) -> bool:
            reduced = structs.replace(pod_class, requests=FrozenMap({name: pod_class.requests[name]}))
            return self.pods_that_fit(fit, info, node, reduced, load, count) < count

        return f"node {node.name} has too little {next(filter(is_short, pod_class.requests))} left"
