"""What pods and nodes amount to, in the terms of a quota and in GPUs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from tutti.fit.budget import DEFAULT_BUDGET, Budget, OutOfBudget
from tutti.fit.cache.nodes import NodeInfo
from tutti.fit.cache.state import ClusterState
from tutti.fit.devices.claims import ResolvedRequest, Unanswerable
from tutti.fit.devices.counting import UNLIMITED
from tutti.fit.filters.cordon import Cordon
from tutti.fit.filters.dra_devices import is_divisible
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import ANYWHERE, NodeFilters
from tutti.fit.filters.queue_pool import QueuePool
from tutti.model.claims import Allocation, Claim, ClaimSpec, Grant
from tutti.model.devices import Device, DeviceKind
from tutti.model.gpu_models import is_gpu, label_form, model_of_device, model_of_node
from tutti.model.names import DEVICE_CLASS_SUFFIX
from tutti.model.nodes import Node
from tutti.model.placement import Assignment
from tutti.model.pods import Pod
from tutti.model.quantity import UNIT
from tutti.model.selectors import LabelSelector

_MIG_PROFILE = re.compile(r"(?:^|/mig-)(?:\d+c\.)?(\d)g\.\d+gb")
_WHOLE_GPU = re.compile(r".+/gpu|gpu\.intel\.com/(i915|xe)")


def usage(state: ClusterState, assignments: Iterable[Assignment]) -> dict[str, int]:
    assignments = list(assignments)
    claims: dict[object, tuple[ClaimSpec, Allocation | None]] = {}
    for number, assignment in enumerate(assignments):
        refs = dict(enumerate(ref.template_name for ref, _, _ in state.claims_of(assignment.pod)))
        for position, hold in enumerate(assignment.claims):
            spec = hold.claim.spec if hold.claim else _template(state, assignment.pod, refs.get(position, ""))
            claims[hold.claim.uid if hold.claim else (number, position)] = (spec, hold.allocation)
    return _total(state, [assignment.pod for assignment in assignments], claims.values())


def held(state: ClusterState, pods: Iterable[Pod]) -> dict[str, int]:
    pods = list(pods)
    running = [pod for pod in pods if pod.occupies]
    claims = dict(_claims(state, running))
    for pod in pods:
        if not pod.occupies and not pod.gated:
            reserved = state.assume_cache.reserved_for(pod.uid)
            claims.update(
                {c.uid: (c.spec, c.allocation) for c in reserved if c.allocation and not c.extended}
            )
    return _total(state, running, claims.values())


def asked(state: ClusterState, pods: Iterable[Pod]) -> dict[str, int]:
    pods = list(pods)
    claims = dict(_claims(state, pods)).values()
    return _total(state, pods, [(spec, None) for spec, allocation in claims if allocation is None])


def pool_nodes(fit: NodeFit, pool: Mapping[str, str]) -> dict[str, int]:
    """The nodes of a queue's pool. Cordoned and tainted ones count, since pods may run there."""
    return fit.as_idle().per_node(("allowed", _pool_filters(pool)), _pool_filters(pool), lambda *_: 1)


def capacity(fit: NodeFit, pool: Mapping[str, str]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for allocatable, count in Counter(fit.cache.nodes[n].allocatable for n in pool_nodes(fit, pool)).items():
        total.update({name: amount * count for name, amount in allocatable.items()})
    return _under_both_names(fit.state, total, _devices_by_class(fit, _pool_filters(pool), idle=True))


def free(
    fit: NodeFit, pool: Mapping[str, str], resources: Iterable[str], *, cordoned: bool
) -> dict[str, int]:
    node_filters = _pool_filters(pool)
    if not cordoned:
        node_filters = NodeFilters((*node_filters.filters, Cordon()))

    def unused(name: str) -> int:
        def measure(info: NodeInfo, node: Node) -> int:
            return node.allocatable.get(name, 0) - info.used.get(name, 0)

        return sum(fit.per_node(("unused", node_filters, name), node_filters, measure).values())

    total = Counter({name: unused(name) for name in resources if not name.endswith(DEVICE_CLASS_SUFFIX)})
    return _under_both_names(fit.state, total, _devices_by_class(fit, node_filters, idle=False))


def _devices_by_class(fit: NodeFit, node_filters: NodeFilters, *, idle: bool) -> Counter[str]:
    """Each class has its own budget. Until that suffices, all count. `undecided`: ask again for more."""
    counts: Counter[str] = Counter()
    for name, request in _classes(fit):
        own = NodeFit(fit.state, fit.results, Budget(DEFAULT_BUDGET), idle=idle)
        try:
            divisible = not idle and is_divisible(own, request)
            counts[name] = UNLIMITED * UNIT if divisible else _device_count(own, node_filters, request)
        except OutOfBudget:
            everything = own.as_idle().per_node(
                ("all devices", node_filters),
                node_filters,
                lambda info, _: len(fit.cache.node_devices(info).devices),
            )
            counts[name] = UNIT * (sum(everything.values()) if idle else UNLIMITED)
            fit.budget.undecided |= own.budget.preparation < DEFAULT_BUDGET
    return counts


def _pool_filters(pool: Mapping[str, str]) -> NodeFilters:
    return NodeFilters((QueuePool(LabelSelector.of(pool)),)) if pool else ANYWHERE


def _classes(fit: NodeFit) -> Iterator[tuple[str, ResolvedRequest]]:
    for name in fit.state.catalog.classes:
        with suppress(Unanswerable):
            yield name, fit.state.catalog.claim_for_class(name).options[0]


def _device_count(fit: NodeFit, node_filters: NodeFilters, request: ResolvedRequest) -> int:
    def local(info: NodeInfo, _: Node) -> int:
        node_devices = fit.cache.node_devices(info)
        selected = request.match(node_devices, fit.budget).selected & ~node_devices.layout.multi_node
        return selected and (selected & ~fit.device_usage(info).taken).bit_count()

    multi_node = (
        request.match(fit.cache.multi_node_devices(), fit.budget).selected & ~fit.multi_node_usage().taken
    )
    return UNIT * (
        multi_node.bit_count()
        + sum(fit.per_node(("devices", node_filters, request.key), node_filters, local).values())
    )


def gpus(state: ClusterState, pods: Iterable[Pod]) -> float:
    return sum((count for count, _ in _gpus_held(state, pods)), 0.0)


def assigned_gpus(state: ClusterState, assignments: Sequence[Assignment]) -> float:
    """How many GPUs the pods will hold once they run as assigned."""
    cache = state.assume_cache.cache
    requests = ((each.node, *item) for each in assignments for item in each.pod.needs.requests.items())
    by_name = (
        resource_gpus(name, cache.nodes.get(node)) * n / UNIT for node, name, n in requests if "/" in name
    )
    allocations = dict.fromkeys(hold.allocation for each in assignments for hold in each.claims)
    grants = (grant for allocation in allocations for grant in allocation.grants if not grant.admin)
    return sum(by_name) + sum(
        _grant_gpus(each, cache.device_allocations.device(each.device)) for each in grants
    )


def gpus_by_model(state: ClusterState, pods: Iterable[Pod]) -> dict[str, float]:
    counts: dict[str, float] = {}
    for count, source in _gpus_held(state, pods):
        model = (
            model_of_node(source)
            if isinstance(source, Node)
            else model_of_device(source.kind)
            if source
            else ""
        )
        if count:
            counts[label_form(model)] = counts.get(label_form(model), 0) + count
    return counts


def _gpus_held(state: ClusterState, pods: Iterable[Pod]) -> Iterator[tuple[float, Node | Device | None]]:
    """Amounts of GPUs, each with the node or the device that says which model they are."""
    cache = state.assume_cache.cache
    claims: dict[str, Claim] = {}
    for pod in pods:
        by_name = 0.0
        if node := pod.occupies:
            requests = pod.needs.requests.items()
            by_name = sum(resource_gpus(n, cache.nodes.get(node)) * a / UNIT for n, a in requests if "/" in n)
            claims.update({claim.uid: claim for _, _, claim in state.claims_of(pod) if claim})
        claims.update(
            {c.uid: c for c in state.assume_cache.reserved_for(pod.uid) if not (c.extended and by_name)}
        )
        if by_name:
            yield by_name, cache.nodes.get(node)
    for claim in claims.values():
        for grant in claim.allocation.grants if claim.allocation else ():
            if not grant.admin:
                device = cache.device_allocations.device(grant.device)
                yield _grant_gpus(grant, device), device


def resource_gpus(name: str, node: Node | None) -> float:
    """How much of a GPU one unit of a device plugin's resource is."""
    if _WHOLE_GPU.fullmatch(name):
        return 1.0
    labels = node.labels if node else {}
    if name == "nvidia.com/gpu.shared":
        replicas = labels.get("nvidia.com/gpu.replicas", "")
        return 1 / max(1, int(replicas)) if replicas.isascii() and replicas.isdigit() else 1.0
    return _mig_share(name, labels.get("nvidia.com/gpu.product", "")) or 0.0


def device_gpus(driver: str, device: Device | None) -> float:
    """How much of a GPU a DRA device is. One that is no longer published is judged by its driver."""

    def attribute(name: str) -> str:
        return str((device and device.attribute(f"{driver}/{name}")) or "")

    if not is_gpu(device.kind if device else DeviceKind(driver)):
        return 0.0
    return _mig_share(attribute("profile"), attribute("productName")) or 1.0


def _mig_share(profile: str, product: str) -> float | None:
    found = _MIG_PROFILE.search(profile)
    return (
        min(1.0, int(found[1]) / (4 if re.search(r"\bA30\b|RTX.PRO.6000", product) else 7)) if found else None
    )


def _grant_gpus(grant: Grant, device: Device | None) -> float:
    capacity = device.kind.capacity if device else {}
    shares = [
        n / capacity[name].value for name, n in grant.consumed if name in capacity and capacity[name].value
    ]
    return device_gpus(grant.device.driver, device) * min(1.0, max(shares, default=1.0))


def _template(state: ClusterState, pod: Pod, name: str) -> ClaimSpec:
    template = state.templates.get((pod.namespace, name))
    return template.spec if template else ClaimSpec()


def _claims(
    state: ClusterState, pods: list[Pod]
) -> Iterator[tuple[object, tuple[ClaimSpec, Allocation | None]]]:
    for number, pod in enumerate(pods):
        for ref, _, claim in state.claims_of(pod) if pod.needs.claims else ():
            if claim is not None:
                yield claim.uid, (claim.spec, claim.allocation)
            else:
                yield (number, ref.name), (_template(state, pod, ref.template_name), None)


def _total(
    state: ClusterState, pods: list[Pod], claims: Iterable[tuple[ClaimSpec, Allocation | None]]
) -> dict[str, int]:
    total = Counter(pods=len(pods) * UNIT)
    for needs, count in Counter(pod.needs for pod in pods).items():
        for name, amount in needs.requests.items():
            total[name] += amount * count
    devices: Counter[str] = Counter()
    for spec, allocation in claims:
        if allocation is not None:
            classes = {option.name: option.device_class for options in spec.requests for option in options}
            for grant in allocation.grants:
                if not grant.admin and grant.request in classes:
                    devices[classes[grant.request]] += UNIT
            continue
        for options in spec.requests:
            if len({option.device_class for option in options}) == 1 and not options[0].admin:
                devices[options[0].device_class] += UNIT * min(option.count or 1 for option in options)
    return _under_both_names(state, total, devices)


def _under_both_names(state: ClusterState, resources: Counter[str], devices: Counter[str]) -> dict[str, int]:
    serving = state.catalog.serving
    for name in [name for name in resources if name in serving]:
        devices[serving[name].name] += resources.pop(name)
    for name, amount in devices.items():
        resources[name + DEVICE_CLASS_SUFFIX] = amount
        device_class = state.catalog.classes.get(name)
        if device_class and device_class.extended_resource:
            resources[device_class.extended_resource] += amount
    return dict(+resources)
