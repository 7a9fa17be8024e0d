"""Arithmetic on amounts of resources, in milli-units by resource name.

What is used on a flavor's nodes is counted twice: under the resource's name, and under a *flavor key* such as
`nvidia.com/gpu@model=h100`. So limits, guarantees and shares treat a flavor as one more resource.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from tutti.model import names
from tutti.model.pods import Pod
from tutti.model.quantity import UNIT, capped_quantity, format_quantity

Amounts = Mapping[str, int]
Pool = tuple[tuple[str, str], ...]
"""A node selector, in a form that can be a key."""

# A device may belong to several classes, so one that was taken through any class may serve any other.
_ANY_CLASS = "any" + names.DEVICE_CLASS_SUFFIX


def amounts_of(resource_list: Mapping[str, str] | None) -> dict[str, int]:
    return {name: capped_quantity(value) for name, value in (resource_list or {}).items()}


def pool_of(selector: Mapping[str, str] | None) -> Pool:
    return tuple(sorted((selector or {}).items()))


def overlap(one: Pool, other: Pool) -> Pool | None:
    """The pool of the nodes that are in both, or None if no node can be."""
    if not one or not other or one == other:
        return one or other
    merged = tuple(sorted({*one, *other}))
    return merged if len(dict(merged)) == len(merged) else None


def selector_text(pool: Pool) -> str:
    return ",".join(f"{key}={value}" for key, value in pool)


def flavor_key(resource: str, pool: Pool) -> str:
    return f"{resource}@{selector_text(pool)}"


def is_flavor_key(name: str) -> bool:
    return "@" in name


def resource_of(name: str) -> str:
    """The resource that a flavor key counts. Any other name is its own resource."""
    return name.partition("@")[0]


def without_flavors(amounts: Amounts) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if not is_flavor_key(name)}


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
    return any("/" in name and amount > 0 and not is_flavor_key(name) for name, amount in amounts.items())


def asks_for_devices(pod: Pod) -> bool:
    return bool(pod.needs.claims) or has_devices(pod.needs.requests)


def main_resources(amounts: Amounts) -> tuple[str, ...]:
    """What a gang competes for: its devices if it has any, and otherwise CPU and memory."""
    return _main_names(tuple([name for name, amount in amounts.items() if amount > 0]))[0]


def main_keys(amounts: Amounts) -> tuple[str, ...]:
    """The main resources, and then their flavor keys."""
    return _main_names(tuple([name for name, amount in amounts.items() if amount > 0]))[1]


@lru_cache(maxsize=256)
def _main_names(used: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    asked = [name for name in used if not is_flavor_key(name)]
    devices = [name for name in asked if "/" in name]
    main = tuple(sorted(devices or [name for name in asked if name != "pods"] or asked))
    return main, (*main, *sorted(name for name in used if is_flavor_key(name) and resource_of(name) in main))


@lru_cache(maxsize=256)
def label(resource: str) -> str:
    """The resource's name as messages give it."""
    if is_flavor_key(resource):
        return f"{label(resource_of(resource))} on nodes with {resource.partition('@')[2]}"
    name = resource.removesuffix(names.DEVICE_CLASS_SUFFIX)
    return name if name == resource else f"{name} devices"


def describe(resource: str, amount: int) -> str:
    # A share of devices may be a fraction, which nobody writes as 1800m.
    is_fraction = amount > 0 and amount % UNIT and "/" in resource_of(resource)
    noun = label(resource).replace(" devices", " device", 1) if amount == UNIT else label(resource)
    return f"{amount / UNIT if is_fraction else format_quantity(max(0, amount))} {noun}"
