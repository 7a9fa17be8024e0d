"""The names by which a Queue can limit or guarantee a resource."""

import re

from tutti.model.devices import IMPLICIT_RESOURCE_PREFIX
from tutti.model.names import DEVICE_CLASS_SUFFIX

_NATIVE = re.compile(r"cpu|memory|pods|ephemeral-storage|hugepages-.+")
_QUOTA_PREFIX = re.compile(r"(requests|limits)\.|count/(?=pods$)")
_VOLCANO_CLASS = "deviceclass/"


def from_volcano(name: str) -> str:
    """Tutti's name for a resource of a Volcano queue."""
    device_class = name.removeprefix(_VOLCANO_CLASS)
    return name if device_class == name else device_class + DEVICE_CLASS_SUFFIX


def name_problem(name: str) -> str:
    """Why the name matches nothing in any cluster. Empty if it may match."""
    if prefix := _QUOTA_PREFIX.match(name):
        instead = f"write {name[prefix.end() :]}"
    elif name.startswith((_VOLCANO_CLASS, IMPLICIT_RESOURCE_PREFIX)):
        instead = f"write {name.partition('/')[2]}{DEVICE_CLASS_SUFFIX}"
    elif f".{_VOLCANO_CLASS}" in name:
        instead = f"a Queue counts whole devices, as {name.rpartition('/')[2]}{DEVICE_CLASS_SUFFIX}"
    elif name.startswith("count/") or not ("/" in name or _NATIVE.fullmatch(name)):
        instead = f"use cpu, memory, pods, a name such as nvidia.com/gpu, or <class>{DEVICE_CLASS_SUFFIX}"
    else:
        return ""
    return f"{name} matches no resource; {instead}"
