"""A claim's requests joined with their device classes, and the devices that they select."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from tutti.fit.budget import DEFAULT_BUDGET, Budget
from tutti.fit.demand import Invalid, Unknown
from tutti.fit.devices.cel import SHORT_EXPRESSION, Selector, selector
from tutti.fit.devices.node_devices import NodeDevices
from tutti.model.claims import Allocation, ClaimSpec, Config, Constraint, DeviceId, Grant, Option
from tutti.model.devices import IMPLICIT_RESOURCE_PREFIX, Capacity, Device, DeviceClass, DeviceKind
from tutti.model.gpu_models import is_gpu, label_form, model_of_device
from tutti.model.phases import Reason
from tutti.model.quantity import UNIT
from tutti.model.selectors import NodeSelector, NodeTerm, untolerated

Share = tuple[tuple[str, int], ...]
_MAX_CACHED_CLAIMS = 4096
_MAX_CACHED_MATCHES = 512
_MAX_CACHED_PER_DEVICE_MATCHES = 16


class Unanswerable(Exception):
    """A claim is invalid, or uses something that Tutti does not model. `answer` says which."""

    def __init__(self, answer: Invalid | Unknown) -> None:
        self.answer = answer


@dataclass(slots=True)
class Match:
    """How the devices of a node match one request, as bit masks."""

    selected: int = 0
    usable: int = 0
    """Selected devices whose taints are tolerated, and whose features Tutti models and the node declares."""
    lacking: int = 0
    """Devices that would be usable if they had the attributes that the request's constraints name."""
    barred: int = 0
    """Selected devices that need a feature which their node does not declare."""
    incomplete: bool = False
    """Whether the node has a pool that is incomplete or invalid."""
    failed: int = 0
    """Devices on which a selector fails. The scheduler stops if it comes to one."""
    error: str = ""
    unknown: str = ""


class ResolvedRequest:
    """A request, or one alternative of its `firstAvailable`, joined with its DeviceClass."""

    def __init__(
        self,
        option: Option,
        device_class: DeviceClass,
        constraints: Sequence[Constraint] = (),
        model: str | None = None,
    ) -> None:
        self.model = model
        """If set, GPUs of other models are not usable."""
        self.option, self.device_class = option, device_class
        self.selectors: list[Selector] = [
            selector(text) for text in device_class.selectors + option.selectors
        ]
        self.per_device = any(entry.per_device for entry in self.selectors)
        self.constraints = [(n, rule) for n, rule in enumerate(constraints) if option.is_among(rule.requests)]
        self.key = (
            device_class.selectors + option.selectors,
            option.tolerations,
            option.capacity,
            tuple(rule.attribute for _, rule in self.constraints),
            model,
        )
        """Requests with equal keys select the same devices."""

    def match(self, node_devices: NodeDevices, budget: Budget) -> Match:
        known = node_devices.matches if self.per_device else node_devices.layout.matches
        found: Match | None = known.get(self.key)
        if found is None:
            found = self._match(node_devices, budget)
            if len(known) >= (_MAX_CACHED_PER_DEVICE_MATCHES if self.per_device else _MAX_CACHED_MATCHES):
                known.clear()
            known[self.key] = found
        return found

    def share(self, kind: DeviceKind) -> Share | None:
        """What the request would consume of a device's capacities; None if the device can never serve it."""
        asked = dict(self.option.capacity)  # The scheduler compares names as they are spelled.
        share = []
        for name, capacity in sorted(kind.capacity.items()):
            amount = _rounded(asked.pop(name, None), capacity)
            if amount is None or amount > capacity.value:
                return None
            share.append((name, amount))
        return None if asked else tuple(share)

    def _match(self, node_devices: NodeDevices, budget: Budget) -> Match:
        found = Match(incomplete=not node_devices.layout.complete)
        for position, device in enumerate(node_devices.devices):
            kind, bit = device.kind, 1 << position
            for entry in self.selectors:
                verdict = entry.test(device, budget)
                if isinstance(verdict, str):
                    found.failed |= bit
                    found.error = found.error or f"The selector {quoted(entry.expression)} fails: {verdict}."
                if verdict is not True:
                    break
            else:
                if (self.option.capacity or kind.shareable) and self.share(kind) is None:
                    continue
                found.selected |= bit
                if (
                    self.model is not None
                    and is_gpu(kind)
                    and label_form(model_of_device(kind)) != self.model
                ):
                    continue
                if kind.unknown:
                    found.unknown = kind.unknown
                elif node_devices.layout.slots[position].barred:
                    found.barred |= bit
                elif untolerated(kind.taints, self.option.tolerations):
                    continue
                elif any(device.attribute(rule.attribute) in (None, ()) for _, rule in self.constraints):
                    found.lacking |= bit
                else:
                    found.usable |= bit
        return found


Choice = tuple[ResolvedRequest, DeviceId, Device]


class ResolvedClaim:
    """One claim, ready for the allocator. Compared by identity: the catalog makes one for each spec."""

    def __init__(self, spec: ClaimSpec, requests: list[list[ResolvedRequest]]) -> None:
        self.spec, self.requests = spec, requests
        self.options = [request for options in requests for request in options]
        self.for_all_devices = [request for request in self.options if request.option.count is None]
        """The scheduler runs these options' selectors on every device, even if they are only fallbacks."""
        self.has_admin = any(request.option.admin for request in self.options)
        self.per_device = any(request.per_device for request in self.options)
        self.first_choice = self
        if len(self.options) > len(requests):
            self.first_choice = ResolvedClaim(spec, [options[:1] for options in requests])
            self.first_choice.for_all_devices = self.for_all_devices
        self._configs: dict[tuple[ResolvedRequest, ...], tuple[Config, ...]] = {}
        self._by_model: dict[str, ResolvedClaim] = {}

    def of_model(self, model: str) -> "ResolvedClaim":
        """The same claim, for GPUs of this model only."""
        if model not in self._by_model:
            requests = [
                [ResolvedRequest(p.option, p.device_class, self.spec.constraints, model) for p in options]
                for options in self.requests
            ]
            self._by_model[model] = ResolvedClaim(self.spec, requests)
        return self._by_model[model]

    def allocation(self, choices: Sequence[Choice], node: str, owner: str) -> Allocation:
        """What the scheduler would write. `owner` is unique to the claim, and seeds its share IDs."""
        grants = []
        for number, (request, device_id, device) in enumerate(choices):
            option, kind = request.option, device.kind
            share_id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{owner}/{number}")) if kind.shareable else ""
            grants.append(
                Grant(
                    option.name,
                    device_id,
                    option.admin,
                    share_id,
                    (request.share(kind) or ()) if kind.shareable else (),
                    option.tolerations,
                    kind.binding_conditions,
                    kind.binding_failure_conditions,
                    kind.skipped_operations,
                )
            )
        chosen = tuple(dict.fromkeys([request for request, _, _ in choices]))
        if chosen not in self._configs:
            self._configs[chosen] = self._config(chosen)
        return Allocation(
            tuple(grants), _node_selector([choice[2] for choice in choices], node), self._configs[chosen]
        )

    def _config(self, chosen: tuple[ResolvedRequest, ...]) -> tuple[Config, ...]:
        requests: dict[DeviceClass, list[str]] = {}
        for request in chosen:
            requests.setdefault(request.device_class, []).append(request.option.name)
        return (
            *(
                Config("FromClass", tuple(names), entry)
                for of, names in requests.items()
                for entry in of.config
            ),
            *(
                entry
                for entry in self.spec.config
                if not entry.requests or any(request.option.is_among(entry.requests) for request in chosen)
            ),
        )


class Catalog:
    """The DeviceClasses, and the claim specs that have been resolved against them."""

    def __init__(self) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self.serving: dict[str, DeviceClass] = {}
        """The class that serves each extended resource, by the resource's name."""
        self._resolved: dict[ClaimSpec, ResolvedClaim] = {}

    def update(self, old: DeviceClass | None, new: DeviceClass | None) -> None:
        if old is not None:
            self.classes.pop(old.name, None)
        if new is not None:
            self.classes[new.name] = new
        self._resolved.clear()
        self.serving = {IMPLICIT_RESOURCE_PREFIX + name: entry for name, entry in self.classes.items()}
        # Of several classes for one resource the scheduler takes the newest, and then the first by name.
        for entry in sorted(self.classes.values(), key=lambda entry: (-entry.created, entry.name)):
            if entry.extended_resource:
                self.serving.setdefault(entry.extended_resource, entry)

    def resolve(self, spec: ClaimSpec, source: str) -> ResolvedClaim:
        """Join a claim's requests with their classes. Raises Unanswerable, with a message about `source`."""
        resolved = self._resolved.get(spec)
        if resolved is None:
            if spec.problem:
                raise Unanswerable(Invalid(f"{source} cannot be allocated: {spec.problem}."))
            if spec.unknown:
                raise Unanswerable(
                    Unknown(f"{source} uses {spec.unknown}, which Tutti does not model.", False)
                )
            resolved = ResolvedClaim(
                spec, [[self._resolve_option(option, spec, source) for option in r] for r in spec.requests]
            )
            if len(self._resolved) >= _MAX_CACHED_CLAIMS:
                self._resolved.clear()
            self._resolved[spec] = resolved
        return resolved

    def claim_for_class(self, device_class: str, count: int = 1) -> ResolvedClaim:
        """A claim for `count` devices of a class, as an extended resource asks for them."""
        spec = ClaimSpec(((Option("devices", device_class, count=count),),))
        return self.resolve(spec, f"DeviceClass {device_class}")

    def _resolve_option(self, option: Option, spec: ClaimSpec, source: str) -> ResolvedRequest:
        if option.device_class not in self.classes:
            message = f"{source} asks for DeviceClass {option.device_class}, which does not exist."
            raise Unanswerable(Invalid(message, Reason.NO_MATCHING_DEVICES))
        request = ResolvedRequest(option, self.classes[option.device_class], spec.constraints)
        length = sum(len(text) for options in spec.requests for each in options for text in each.selectors)
        for entry in request.selectors:
            # The others are compiled when they are first tested, within that search's budget.
            if max(length, len(entry.expression)) <= SHORT_EXPRESSION and entry.cost <= DEFAULT_BUDGET:
                entry.compile()
            shown = quoted(entry.expression)
            if entry.malformed:
                raise Unanswerable(Invalid(f"The selector {shown} fails: {entry.malformed}."))
            if entry.unsupported:
                message = f"Tutti cannot evaluate the selector {shown}: {entry.unsupported}."
                raise Unanswerable(Unknown(message, out_of_budget=False))
        return request


def quoted(expression: str) -> str:
    text = " ".join(expression.split())
    return f"`{text[:300]}...`" if len(text) > 300 else f"`{text}`"


def _rounded(asked: int | None, capacity: Capacity) -> int | None:
    """The amount that the capacity's request policy makes of `asked`; None if the policy refuses it."""
    if asked is None:
        return capacity.value if capacity.default is None else capacity.default
    if asked < 0:
        return None
    if capacity.minimum is not None:
        if asked < capacity.minimum:
            asked = capacity.minimum
        elif capacity.step:
            # The scheduler steps in whole units, unless the gate DRAFractionalCapacityRange is on.
            asked, least, step = (each + -each % UNIT for each in (asked, capacity.minimum, capacity.step))
            asked += -(asked - least) % step
        return asked if capacity.maximum is None or asked <= capacity.maximum else None
    if capacity.valid_values:
        return min((value for value in capacity.valid_values if value >= asked), default=None)
    return asked


def _node_selector(devices: list[Device], node: str) -> NodeSelector | None:
    """The nodes that can use all these devices; None if every node can."""
    terms: list[NodeTerm] = []
    for device in devices:
        if device.reach is None or device.reach.node or device.kind.binds_to_node:
            return NodeSelector.only(node)
        terms += device.reach.selector.terms if device.reach.selector else ()
    labels = tuple(dict.fromkeys(requirement for term in terms for requirement in term.labels))
    fields = tuple(dict.fromkeys(requirement for term in terms for requirement in term.fields))
    return NodeSelector((NodeTerm(labels, fields),)) if labels or fields else None
