"""What is known about GPU models, and how MIG divides one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tutti.model.quantity import UNIT

GIB = 2**30 * UNIT
MEMORY_SLICES = 8
COMPUTE_SLICES = 7


@dataclass(frozen=True)
class Model:
    product: str
    memory: str | None
    """The memory that the model is sold with. A real driver reports a little less."""
    architecture: str | None = None
    compute_capability: str | None = None
    mig: bool = True


MODELS = {
    "T4": Model("Tesla T4", "16Gi", "Turing", "7.5.0", mig=False),
    "A10": Model("NVIDIA A10", "24Gi", "Ampere", "8.6.0", mig=False),
    "A100-40GB": Model("NVIDIA A100-SXM4-40GB", "40Gi", "Ampere", "8.0.0"),
    "A100-80GB": Model("NVIDIA A100-SXM4-80GB", "80Gi", "Ampere", "8.0.0"),
    "L4": Model("NVIDIA L4", "24Gi", "Ada Lovelace", "8.9.0", mig=False),
    "L40S": Model("NVIDIA L40S", "48Gi", "Ada Lovelace", "8.9.0", mig=False),
    "H100": Model("NVIDIA H100 80GB HBM3", "80Gi", "Hopper", "9.0.0"),
    "H200": Model("NVIDIA H200", "141Gi", "Hopper", "9.0.0"),
    "B200": Model("NVIDIA B200", "180Gi", "Blackwell", "10.0.0"),
}

# The memory slices at which an instance may start, by its compute slices and its memory slices.
_STARTS = {
    (1, 1): (0, 1, 2, 3, 4, 5, 6),
    (1, 2): (0, 2, 4, 6),
    (2, 2): (0, 2, 4),
    (3, 4): (0, 4),
    (4, 4): (0,),
    (7, 8): (0,),
}


@dataclass(frozen=True)
class Instance:
    """A MIG profile at one place on a GPU."""

    profile: str
    compute: int
    slices: range


def model_named(name: str) -> Model:
    return MODELS.get(name.upper()) or Model(name, None)


def all_profiles(memory: int) -> list[str]:
    """The MIG profiles of a GPU with this much memory."""
    return [f"{compute}g.{_gigabytes(memory, size)}gb" for compute, size in _STARTS]


def _gigabytes(memory: int, slices: int) -> int:
    # Halves round up: a slice of an H200 is 1g.18gb, and four are 3g.71gb.
    return (2 * memory * slices + MEMORY_SLICES * GIB) // (2 * MEMORY_SLICES * GIB)


def instances(profile: str, memory: int) -> list[Instance]:
    """Every place that a profile can take. Raises ValueError if the GPU has no such profile."""
    form = re.fullmatch(r"([1-7])g\.([1-9][0-9]{0,3})gb", profile)
    for (compute, size), starts in _STARTS.items():
        # Names come from the usable memory, so with an exact `memory` they can be one off ours.
        if form and int(form[1]) == compute and abs(int(form[2]) - _gigabytes(memory, size)) <= 1:
            return [Instance(profile, compute, range(start, start + size)) for start in starts]
    raise ValueError(f"this GPU has no MIG profile {profile!r}; it has {', '.join(all_profiles(memory))}")


def layout(profiles: Sequence[str], memory: int) -> list[Instance]:
    """A place for each profile on one GPU. Raises ValueError if they do not fit together."""

    def place(rest: Sequence[list[Instance]], taken: frozenset[int]) -> list[Instance] | None:
        if not rest:
            return []
        for instance in rest[0]:
            if taken.isdisjoint(instance.slices):
                others = place(rest[1:], taken.union(instance.slices))
                if others is not None:
                    return [instance, *others]
        return None

    choices = sorted((instances(profile, memory) for profile in profiles), key=len)
    if (placed := place(choices, frozenset())) is None:
        raise ValueError(f"the MIG profiles {', '.join(profiles)} do not fit on one GPU together")
    return placed
