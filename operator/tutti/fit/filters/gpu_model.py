"""The model of a device plugin's GPUs. No pod has this filter by itself: `search.one_model` adds it."""

from typing import Self

from tutti.fit.filters.base import NodeFilter
from tutti.fit.filters.pod_class import ResolvedPod
from tutti.model.gpu_models import label_form, model_of_node
from tutti.model.nodes import Node


class GpuModel(NodeFilter, frozen=True):
    model: str
    resources: tuple[str, ...]
    """The GPU resources that the pod asks for. Where a node does not offer them itself, DRA serves them."""

    @classmethod
    def for_pod(cls, pod: ResolvedPod) -> Self | None:
        return None

    def allows(self, node: Node) -> bool:
        return label_form(model_of_node(node)) == self.model or not any(
            map(node.allocatable.get, self.resources)
        )

    def describe(self) -> str:
        return f"the GPU model {self.model}"
