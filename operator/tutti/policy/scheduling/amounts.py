"""Arithmetic on amounts of resources, in milli-units by resource name."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from tutti.model import names
from tutti.model.pods import Pod
from tutti.model.quantity import capped_quantity, format_quantity

Amounts = Mapping[str, int]

# A device may belong to several classes, so one that was taken through any class may serve any other.
_ANY_CLASS = "any" + names.DEVICE_CLASS_SUFFIX


def amounts_of(resource_list: Mapping[str, str] | None) -> dict[str, int]:
    return {name: capped_quantity(value) for name, value in (resource_list or {}).items()}


def add(into: dict[str, int], amounts: Amounts, times: int = 1) -> None:
    for name, amount in amounts.items():
        if total := into.get(name, 0) + amount * times:
            into[name] = total
        else:
            into.pop(name, None)


def total(parts: Iterable[Amounts]) -> dict[str, int]:
    found: dict[str, int] = {}
    for part in parts:
        add(found, part)
    return found


def largest(*parts: Amounts) -> dict[str, int]:
    """For each resource, the largest amount in any of the parts."""
    return {name: max(part.get(name, 0) for part in parts) for each in parts for name in each}


def beyond(amounts: Amounts, bound: Amounts) -> dict[str, int]:
    """The part of each amount that the bound does not cover."""
    return {name: over for name, amount in amounts.items() if (over := amount - bound.get(name, 0)) > 0}


def freed_by(usage: Amounts) -> Amounts:
    """The most that giving up `usage` can free, in amounts that compare with those of `to_free`."""
    devices = sum(amount for name, amount in usage.items() if name.endswith(names.DEVICE_CLASS_SUFFIX))
    return {**usage, _ANY_CLASS: devices} if devices else usage


def to_free(shortage: Amounts) -> Amounts:
    """The least that others must give up to end a shortage."""
    devices = [amount for name, amount in shortage.items() if name.endswith(names.DEVICE_CLASS_SUFFIX)]
    if not devices:
        return shortage
    # An extended resource may be a class's other name.
    return {name: amount for name, amount in shortage.items() if "/" not in name} | {_ANY_CLASS: max(devices)}


def has_devices(amounts: Amounts) -> bool:
    return any("/" in name and amount > 0 for name, amount in amounts.items())


def asks_for_devices(pod: Pod) -> bool:
    return bool(pod.needs.claims) or has_devices(pod.needs.requests)


def main_resources(amounts: Amounts) -> tuple[str, ...]:
    """What a gang competes for: its devices if it has any, and otherwise CPU and memory."""
    asked = [name for name, amount in amounts.items() if amount > 0]
    devices = [name for name in asked if "/" in name]
    return tuple(sorted(devices or [name for name in asked if name != "pods"] or asked))


@lru_cache(maxsize=256)
def label(resource: str) -> str:
    """The resource's name as messages give it."""
    name = resource.removesuffix(names.DEVICE_CLASS_SUFFIX)
    return name if name == resource else f"{name} devices"


def describe(resource: str, amount: int) -> str:
    return f"{format_quantity(max(0, amount))} {label(resource)}"
