"""The nodes, slices, classes and claim templates of a fleet, shaped as NVIDIA's drivers publish them."""

import uuid
from collections import Counter
from collections.abc import Iterator, Sequence

from tutti.model import names
from tutti.model.fleet.hardware import COMPUTE_SLICES, MEMORY_SLICES, Instance
from tutti.model.fleet.spec import Fleet, Gpus, Pool
from tutti.model.quantity import UNIT, format_quantity
from tutti.model.raw import Json, Resource
from tutti.model.resources import CLAIM_TEMPLATES, DEVICE_CLASSES, NODES, SLICES

GPU_DRIVER = GPU_CLASS = "gpu.nvidia.com"
MIG_CLASS = "mig.nvidia.com"
NIC_DRIVER = NIC_CLASS = "dra.net"
POOL_LABEL = "sandbox.tutti.dev/pool"
PCIE_ROOT = "resource.kubernetes.io/pcieRoot"
DEVICES_PER_SLICE = 128
# An A100's. Later models have a few more, and only the proportions decide what fits together.
MULTIPROCESSORS_PER_SLICE = 14
_MIB = 2**20 * UNIT


def fleet_objects(fleet: Fleet, namespace: str = "default", features: Sequence[str] = ()) -> list[Json]:
    """Classes, templates (in `namespace`), nodes and slices, in that order. The same each time.

    The nodes declare `features`.
    """
    places = [(pool, index) for pool in fleet.pools for index in range(pool.nodes)]
    templates = list(_templates(fleet))
    for template in templates:
        template["metadata"]["namespace"] = namespace
    return [
        *_classes(fleet),
        *templates,
        *(_node(pool, index, features) for pool, index in places),
        *(each for pool, index in places for each in _slices(pool, f"{pool.name}-{index}")),
    ]


def node_objects(pool: Pool, index: int, features: Sequence[str] = ()) -> list[Json]:
    """One node of the pool, and then its slices."""
    return [_node(pool, index, features), *_slices(pool, f"{pool.name}-{index}")]


def _object(resource: Resource, name: str, spec: Json) -> Json:
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": name},
        "spec": spec,
    }


def _dra_gpus(fleet: Fleet) -> list[Gpus]:
    return [pool.gpus for pool in fleet.pools if pool.gpus and pool.gpus.driver == "dra"]


def _selecting(expression: str) -> Json:
    return {"selectors": [{"cel": {"expression": expression}}]}


def _has(attribute: str, value: str) -> str:
    return f"device.attributes['{GPU_DRIVER}'].{attribute} == '{value}'"


def _classes(fleet: Fleet) -> Iterator[Json]:
    if _dra_gpus(fleet):
        for name, kind in ((GPU_CLASS, "gpu"), (MIG_CLASS, "mig")):
            expression = f"device.driver == '{GPU_DRIVER}' && {_has('type', kind)}"
            yield _object(DEVICE_CLASSES, name, _selecting(expression))
    if any(pool.nics for pool in fleet.pools):
        yield _object(DEVICE_CLASSES, NIC_CLASS, _selecting(f"device.driver == '{NIC_DRIVER}'"))


def _templates(fleet: Fleet) -> Iterator[Json]:
    def one(name: str, device_class: str, **more: object) -> Json:
        exactly = {"deviceClassName": device_class, "allocationMode": "ExactCount", "count": 1, **more}
        return {"name": name, "exactly": exactly}

    def template(name: str, *requests: Json, **more: object) -> Json:
        return _object(CLAIM_TEMPLATES, name, {"spec": {"devices": {"requests": list(requests), **more}}})

    gpus = _dra_gpus(fleet)
    if gpus:
        yield template("gpu", one("gpu", GPU_CLASS))
    if gpus and any(pool.nics for pool in fleet.pools):
        together = [{"matchAttribute": PCIE_ROOT}]
        yield template("gpu-nic", one("gpu", GPU_CLASS), one("nic", NIC_CLASS), constraints=together)
    for profile in sorted({instance.profile for each in gpus for instance in each.instances}):
        yield template(f"mig-{profile}", one("mig", MIG_CLASS, **_selecting(_has("profile", profile))))


def _node(pool: Pool, index: int, features: Sequence[str]) -> Json:
    name = f"{pool.name}-{index}"
    labels = {
        names.HOSTNAME: name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        POOL_LABEL: pool.name,
    }
    amounts = {"cpu": pool.cpu, "memory": pool.memory, "ephemeral-storage": "1Ti", "pods": str(pool.pods)}
    if pool.nodes_per_rack:
        labels[pool.rack_label] = f"{pool.name}-rack-{index // pool.nodes_per_rack}"
    if gpus := pool.gpus:
        labels |= {
            "nvidia.com/gpu.present": "true",
            "nvidia.com/gpu.product": gpus.known.product.replace(" ", "-"),
            "nvidia.com/gpu.count": str(gpus.count),
            "nvidia.com/gpu.memory": str(gpus.size // _MIB),
        }
        if gpus.driver == "plugin":
            each_gpu = Counter(f"mig-{instance.profile}" for instance in gpus.instances) or {"gpu": 1}
            amounts |= {f"nvidia.com/{kind}": str(count * gpus.count) for kind, count in each_gpu.items()}
    node = _object(NODES, name, {"taints": [taint.to_json() for taint in pool.taints]})
    node["metadata"]["labels"] = labels | pool.labels
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady", "message": "simulated"}
    declared = {"declaredFeatures": list(features)} if features else {}
    return node | {"status": {"capacity": amounts, "allocatable": amounts, "conditions": [ready], **declared}}


def _slices(pool: Pool, node: str) -> Iterator[Json]:
    contents = {GPU_DRIVER: _gpu_slices(pool, node), NIC_DRIVER: _nic_slices(pool)}
    for driver, parts in contents.items():
        for number, part in enumerate(parts):
            whole = {"name": node, "generation": 1, "resourceSliceCount": len(parts)}
            spec = {"driver": driver, "nodeName": node, "pool": whole, **part}
            yield _object(SLICES, f"{node}-{driver}-{number}", spec)


def _root(pool: Pool, index: int, count: int) -> Json:
    """The PCIe root attribute of one device. Devices are spread in order, evenly, over the node's roots."""
    roots = pool.pcie_roots or pool.nics or 1
    return {PCIE_ROOT: {"string": f"pci0000:{index * roots // count:02x}"}}


def _nic_slices(pool: Pool) -> list[Json]:
    devices = [
        {"name": f"nic-{index}", "attributes": {"rdma": {"bool": True}, **_root(pool, index, pool.nics)}}
        for index in range(pool.nics)
    ]
    return [{"devices": devices}] if devices else []


def _gpu_slices(pool: Pool, node: str) -> list[Json]:
    gpus = pool.gpus
    if gpus is None or gpus.driver != "dra":
        return []
    each_gpu = [_devices(gpus, node, index, _root(pool, index, gpus.count)) for index in range(gpus.count)]
    if gpus.partitionable:
        # A slice holds few counters, and in 1.34 a device's counters must be in its own slice.
        return [
            {
                "sharedCounters": [{"name": _counter_set(index), "counters": _counters(gpus)}],
                "devices": devices,
            }
            for index, devices in enumerate(each_gpu)
        ]
    flat = [device for devices in each_gpu for device in devices]
    return [{"devices": flat[at : at + DEVICES_PER_SLICE]} for at in range(0, len(flat), DEVICES_PER_SLICE)]


def _devices(gpus: Gpus, node: str, index: int, root: Json) -> list[Json]:
    """What one physical GPU offers."""
    model, parent = gpus.known, _uuid("GPU", node, f"gpu-{index}")
    common = root | _strings(productName=model.product, brand="Nvidia", architecture=model.architecture)
    common |= {"driverVersion": {"version": "580.0.0"}, "cudaDriverVersion": {"version": "13.0.0"}}
    if model.compute_capability:
        common["cudaComputeCapability"] = {"version": model.compute_capability}

    def device(name: str, instance: Instance | None, **attributes: str) -> Json:
        counters = _counters(gpus, instance)
        capacities = ("memory", "multiprocessors") if instance else ("memory",)
        made = {
            "name": name,
            "attributes": common | _strings(**attributes),
            "capacity": {key: counters[key] for key in capacities},
        }
        consumed = [{"counterSet": _counter_set(index), "counters": counters}]
        return made | ({"consumesCounters": consumed} if gpus.partitionable else {})

    devices = [device(f"gpu-{index}", None, type="gpu", uuid=parent)] if gpus.whole else []
    for each in gpus.instances:
        name = f"gpu-{index}-mig-{each.profile.replace('.', '')}-{each.slices.start}"
        identity = _uuid("MIG", node, name)
        devices.append(device(name, each, type="mig", uuid=identity, parentUUID=parent, profile=each.profile))
    return devices


def _counter_set(index: int) -> str:
    return f"gpu-{index}-counter-set"


def _counters(gpus: Gpus, instance: Instance | None = None) -> Json:
    """What an instance takes of its GPU; without one, the whole GPU."""
    slices = instance.slices if instance else range(MEMORY_SLICES)
    memory = gpus.size * len(slices) // MEMORY_SLICES // UNIT * UNIT
    compute = instance.compute if instance else COMPUTE_SLICES
    values = {"memory": format_quantity(memory), "multiprocessors": str(compute * MULTIPROCESSORS_PER_SLICE)}
    values |= {f"memory-slice-{number}": "1" for number in slices}
    return {name: {"value": value} for name, value in values.items()}


def _strings(**values: str | None) -> Json:
    return {name: {"string": value} for name, value in values.items() if value}


def _uuid(prefix: str, node: str, device: str) -> str:
    return f"{prefix}-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{device}.{node}.sandbox.tutti.dev')}"
