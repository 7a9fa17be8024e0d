"""DeviceTaintRules. Their taints are never written into slices, so each reader of slices must add them."""

from collections.abc import Mapping
from dataclasses import replace

from msgspec import structs

from tutti.fit.budget import DEFAULT_BUDGET, Budget, OutOfBudget
from tutti.fit.devices.cel import selector
from tutti.model.devices import Device, DeviceClass, Slice, TaintRule


def with_taints(each: Slice, rules: list[TaintRule], classes: Mapping[str, DeviceClass]) -> Slice:
    """The slice as the scheduler sees it under these rules, which all cover its pool."""

    def tainted(device: Device) -> Device:
        added = [taint for rule in rules if _selects(rule, device, classes) for taint in rule.taints]
        if not added:
            return device
        return replace(device, kind=structs.replace(device.kind, taints=(*device.kind.taints, *added)))

    return replace(each, devices=tuple(map(tainted, each.devices))) if rules else each


def _selects(rule: TaintRule, device: Device, classes: Mapping[str, DeviceClass]) -> bool:
    if rule.device not in (None, device.name) or rule.device_class not in (None, *classes):
        return False
    of_class = classes[rule.device_class].selectors if rule.device_class else ()
    return all(_may_match(expression, device) for expression in of_class + rule.selectors)


def _may_match(expression: str, device: Device) -> bool:
    """A selector that fails does not match, as in Kubernetes. One that Tutti cannot evaluate does."""
    entry = selector(expression)
    try:
        return entry.test(device, Budget(DEFAULT_BUDGET)) is True or bool(entry.unsupported)
    except OutOfBudget:
        return True
