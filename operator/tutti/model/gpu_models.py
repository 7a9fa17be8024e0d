"""Which model a GPU is: for a DRA device by its attributes, and for a device plugin's by its node's labels.

Names are as published. An empty name means that nothing says.
"""

import re
from functools import lru_cache

from tutti.model.devices import DeviceClass, DeviceKind
from tutti.model.nodes import Node

_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.azure.com/sku-gpu-name",
)
_ATTRIBUTES = ("productName", "model")
_NOT_GPUS = frozenset({"channel", "daemon", "nic"})
GPU_RESOURCES = r".+/(gpu([.]shared)?|mig-.+)|gpu[.]intel[.]com/(i915|xe)"
"""The extended resources that are GPUs, as a pattern that CEL reads too."""
_RESOURCE = re.compile(GPU_RESOURCES)


@lru_cache(maxsize=1024)
def is_gpu_resource(name: str) -> bool:
    """Whether the extended resource is a GPU or a part of one."""
    return bool(_RESOURCE.fullmatch(name))


def is_gpu(kind: DeviceKind) -> bool:
    return "gpu" in kind.driver and kind.attributes.get(f"{kind.driver}/type") not in _NOT_GPUS


def may_select_gpus(device_class: DeviceClass) -> bool:
    """False only for a class that selects by a driver, and whose name and selectors do not mention a GPU."""
    selectors = " ".join(device_class.selectors)
    return "device.driver" not in selectors or "gpu" in f"{device_class.name} {selectors}".lower()


def model_of_device(kind: DeviceKind) -> str:
    values = (kind.attributes.get(f"{kind.driver}/{name}") for name in _ATTRIBUTES)
    return next((str(value) for value in values if value), "")


def model_of_node(node: Node) -> str:
    return next((node.labels[label] for label in _LABELS if label in node.labels), "")


def label_form(model: str) -> str:
    """The name as GPU feature discovery writes it, so that one model has one name with DRA and without."""
    return model.replace(" ", "-")
