"""Every GPU, with its state and who has it."""

from collections.abc import Iterator
from functools import cache

from msgspec import Struct

from tutti.fit.cache.assumed import AssumeCache
from tutti.fit.reports.accounting import device_gpus, resource_gpus
from tutti.model.devices import Device
from tutti.model.gpu_models import model_of_device, model_of_node
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.quantity import UNIT


class Stock(Struct, frozen=True):
    """One DRA device, or all that a device plugin offers of one resource on one node."""

    node: str
    """Empty for a device that several nodes can reach."""
    source: str
    """The driver, or the resource's name."""
    device: str
    """Empty for a device plugin."""
    model: str
    count: int
    gpus: float
    """How many whole GPUs all `count` of them make."""
    health: str
    """Empty if nothing is wrong."""
    holders: tuple[Pod, ...]
    claims: tuple[tuple[str, str], ...]
    used: int


def inventory(assume_cache: AssumeCache) -> list[Stock]:
    return sorted(
        (*_devices(assume_cache), *_plugins(assume_cache)), key=lambda stock: (stock.node, stock.source)
    )


def describe(driver: str, device: Device) -> dict[str, str]:
    """The device's attributes as text, named without the driver's domain."""
    return {
        name.removeprefix(f"{driver}/"): ", ".join(map(str, value))
        if isinstance(value, tuple)
        else str(value)
        for name, value in device.attributes.items()
    }


def _devices(assume_cache: AssumeCache) -> Iterator[Stock]:
    allocations = assume_cache.cache.device_allocations
    # A large cluster has tens of thousands of devices, and far fewer models, nodes and claims.
    models: dict[object, tuple[float, str]] = {}

    @cache
    def node_troubles(name: str) -> list[str]:
        return _node_troubles(assume_cache.cache.nodes.get(name)) if name else []

    @cache
    def held_by(uids: tuple[str, ...]) -> tuple[tuple[Pod, ...], tuple[tuple[str, str], ...]]:
        claims = (assume_cache.claims_by_uid[uid] for uid in uids if uid in assume_cache.claims_by_uid)
        holders = tuple(pod for uid in uids for pod in assume_cache.users(uid))
        return holders, tuple((claim.namespace, claim.name) for claim in claims)

    for key in allocations.pool_keys():
        driver, users = key[0], allocations.users(key)
        for device in allocations.pool(key).devices.values():
            alike = (device.kind, device.attribute(f"{driver}/profile"))
            if alike not in models:
                names = [model_of_device(device.kind), describe(driver, device).get("profile")]
                models[alike] = device_gpus(driver, device), " ".join(filter(None, names))
            gpus, model = models[alike]
            if not gpus:
                continue
            node = device.reach.node if device.reach else ""
            uids = tuple({uid: None for uid, _ in users.get(device.name, ())})
            holders, claims = held_by(uids)
            yield Stock(
                node=node,
                source=driver,
                device=device.name,
                model=model,
                count=1,
                gpus=gpus,
                health=", ".join([f"tainted {taint}" for taint in device.kind.taints] + node_troubles(node)),
                holders=holders,
                claims=claims,
                used=int(bool(uids)),
            )


def _plugins(assume_cache: AssumeCache) -> Iterator[Stock]:
    for node in assume_cache.cache.nodes.values():
        info = assume_cache.cache.node_infos[node.name]
        for name, amount in node.allocatable.items():
            if amount and (share := resource_gpus(name, node)):
                yield Stock(
                    node=node.name,
                    source=name,
                    device="",
                    model=model_of_node(node),
                    count=amount // UNIT,
                    gpus=share * (amount // UNIT),
                    health=", ".join(_node_troubles(node)),
                    holders=tuple(o.pod for o in info.occupants.values() if name in o.pod.needs.requests),
                    claims=(),
                    used=info.used.get(name, 0) // UNIT,
                )


def _node_troubles(node: Node | None) -> list[str]:
    if node is None:
        return ["node missing"]
    # Other taints reserve a node for some pods, and say nothing of its health.
    conditions = [t.key.partition("/")[2] for t in node.taints if t.key.startswith("node.kubernetes.io/")]
    known = {"unschedulable": "cordoned", "not-ready": "not ready"}
    found = [*(["not ready"] if not node.ready else ()), *(["cordoned"] if node.cordoned else ())]
    found += [node.out_of_service] if node.out_of_service else []
    return list(dict.fromkeys(found + [known.get(condition, condition) for condition in conditions]))
