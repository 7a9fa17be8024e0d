"""The format of a fleet file. A change that old files cannot follow needs a new `version`."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from tutti.model.duration import parse_duration
from tutti.model.fleet import hardware
from tutti.model.quantity import UNIT, parse_quantity
from tutti.model.raw import Json
from tutti.model.schema import ApiType, LabelKey, LabelValue

VERSION = 1
MAX_POOLS = 100
MAX_NODES = 5_000
MAX_PER_NODE = 64
MAX_DEVICES = 200_000


class FleetError(ValueError):
    """A fleet file is invalid. The message is one line, and names the field."""


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("use a number")
    return value


def _at_least(least: str, example: str) -> Callable[[object], str]:
    def check(value: object) -> str:
        text = str(value).strip()
        try:
            if parse_quantity(least) <= parse_quantity(text) <= 2**60 * UNIT:
                return text
        except ValueError:
            pass
        raise ValueError(f"use a Kubernetes quantity of at least {least}, such as {example}")

    return check


def _duration(value: object) -> float:
    try:
        return parse_duration(str(value).strip().lower().replace(" ", ""))
    except ValueError:
        raise ValueError("use a duration with its unit, such as 30s or 2m") from None


def _pool_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?", name):
        raise ValueError("use at most 40 lower-case letters, digits and hyphens")
    return name


def _label_key(key: str) -> str:
    prefix = key.rpartition("/")[0]
    if len(prefix) > 253 or re.search(r"[.-]\.|\.-", prefix):
        raise ValueError(_PLAINER["string_pattern_mismatch"])
    return key


Key = Annotated[LabelKey, AfterValidator(_label_key)]
Count = Annotated[int, BeforeValidator(_not_boolean)]
Memory = Annotated[str, BeforeValidator(_at_least("1Mi", "80Gi"))]
Seconds = Annotated[float, BeforeValidator(_duration)]
_LOWER = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class _Part(ApiType):
    model_config = ConfigDict(extra="forbid", validate_by_name=False, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in known:
                close = difflib.get_close_matches(key[:40].lower(), known, 1)
                hint = f"did you mean {close[0]}?" if close else f"use {', '.join(known)}"
                raise ValueError(f"unknown key {key[:40]!r}; {hint}")
        return {key: value for key, value in given.items() if value is not None}


class Mig(_Part):
    mode: Annotated[Literal["static", "partitionable"], _LOWER] = "static"
    profiles: tuple[Annotated[str, _LOWER], ...] = Field((), max_length=hardware.COMPUTE_SLICES)
    """Static: the instances on each GPU. Partitionable: those on offer; by default, all."""


class Gpus(_Part):
    model: str = Field(min_length=1, max_length=63, pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_. ]*[A-Za-z0-9])?$")
    count: Count = Field(ge=1, le=MAX_PER_NODE)
    memory: Memory | None = None
    driver: Annotated[Literal["dra", "plugin"], _LOWER] = "dra"
    mig: Mig | None = None

    @property
    def known(self) -> hardware.Model:
        return hardware.model_named(self.model)

    @property
    def size(self) -> int:
        """The GPU's memory, in thousandths of a byte."""
        return parse_quantity(self.memory or self.known.memory or 0)

    @property
    def partitionable(self) -> bool:
        return self.mig is not None and self.mig.mode == "partitionable"

    @property
    def whole(self) -> bool:
        """Whether a pod can have a whole GPU."""
        return self.mig is None or self.partitionable

    @cached_property
    def instances(self) -> list[hardware.Instance]:
        """The MIG devices of one GPU."""
        if self.mig is None:
            return []
        if not self.partitionable:
            return hardware.layout(self.mig.profiles, self.size)
        offered = dict.fromkeys(self.mig.profiles or hardware.all_profiles(self.size))
        return [each for profile in offered for each in hardware.instances(profile, self.size)]

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not self.size:
            raise ValueError(f"give the memory of {self.model!r}, or use one of {', '.join(hardware.MODELS)}")
        if self.mig and not self.known.mig:
            raise ValueError(f"the {self.model} has no MIG")
        if self.partitionable and self.driver == "plugin":
            raise ValueError("partitionable MIG needs driver: dra")
        if self.mig and not self.instances:
            raise ValueError("static MIG needs profiles, such as [3g.40gb, 3g.40gb]")
        return self


class Taint(_Part):
    key: Key
    value: LabelValue | Literal[""] = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"


class Autoscaling(_Part):
    min_nodes: Count = Field(0, ge=0, le=MAX_NODES)
    max_nodes: Count = Field(ge=1, le=MAX_NODES)
    delay: Seconds = 10
    """From the decision to add a node until it exists."""
    driver_delay: Seconds = 0
    """From then until its devices are published."""
    scale_down_after: Seconds = 60
    """How long a node must have been empty and not booked."""


class Pool(_Part):
    name: Annotated[str, AfterValidator(_pool_name)]
    nodes: Count = Field(ge=0, le=MAX_NODES)
    cpu: Annotated[str, BeforeValidator(_at_least("1m", "64"))] = "64"
    memory: Memory = "512Gi"
    pods: Count = Field(110, ge=1, le=10_000)
    gpus: Gpus | None = None
    nics: Count = Field(0, ge=0, le=MAX_PER_NODE)
    pcie_roots: Count | None = Field(None, ge=1, le=MAX_PER_NODE)
    nodes_per_rack: Count | None = Field(None, ge=1)
    rack_label: Key = "sandbox.tutti.dev/rack"
    labels: dict[Key, LabelValue | Literal[""]] = Field({}, max_length=64)
    taints: tuple[Taint, ...] = Field((), max_length=16)
    autoscaling: Autoscaling | None = None

    @property
    def max_nodes(self) -> int:
        return self.autoscaling.max_nodes if self.autoscaling else self.nodes

    @property
    def devices_per_node(self) -> int:
        return self.nics + (
            self.gpus.count * (self.gpus.whole + len(self.gpus.instances)) if self.gpus else 0
        )

    @model_validator(mode="after")
    def _distinct_taints(self) -> Self:
        if len({(taint.key, taint.effect) for taint in self.taints}) < len(self.taints):
            raise ValueError("two taints have the same key and effect")
        return self

    @model_validator(mode="after")
    def _starts_within_its_sizes(self) -> Self:
        if (sizes := self.autoscaling) and not sizes.min_nodes <= self.nodes <= sizes.max_nodes:
            raise ValueError(
                f"nodes is {self.nodes}, and must be from autoscaling.minNodes ({sizes.min_nodes}) "
                f"to autoscaling.maxNodes ({sizes.max_nodes})"
            )
        return self


class Fleet(_Part):
    version: Count
    pools: tuple[Pool, ...] = Field(min_length=1, max_length=MAX_POOLS)

    @property
    def scales(self) -> bool:
        return any(pool.autoscaling for pool in self.pools)

    @property
    def feature_gates(self) -> dict[str, bool]:
        """The feature gates that Kubernetes 1.34 needs for this fleet."""
        partitionable = any(pool.gpus and pool.gpus.partitionable for pool in self.pools)
        return {"DRAPartitionableDevices": True} if partitionable else {}

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        name, times = Counter(pool.name for pool in self.pools).most_common(1)[0]
        if times > 1:
            raise ValueError(f"{times} pools are named {name}")
        if (nodes := sum(pool.max_nodes for pool in self.pools)) > MAX_NODES:
            raise ValueError(f"it has {nodes:,} nodes; the limit is {MAX_NODES:,}")
        if (devices := sum(pool.max_nodes * pool.devices_per_node for pool in self.pools)) > MAX_DEVICES:
            raise ValueError(f"it has {devices:,} devices; the limit is {MAX_DEVICES:,}")
        return self


def parse_fleet(documents: Sequence[Json]) -> Fleet:
    """The fleet in a file's documents. Raises FleetError."""
    if len(documents) != 1:
        raise FleetError(f"a fleet file has one document, and this has {len(documents)}")
    version = documents[0].get("version")
    if version is None:
        raise FleetError(f"a fleet file needs `version: {VERSION}` and a list of `pools`")
    if str(version).strip() not in (str(VERSION), f"{VERSION}.0"):
        raise FleetError(f"version is {str(version)[:20]!r}, and this Tutti reads version {VERSION}")
    try:
        return Fleet.model_validate(documents[0])
    except ValidationError as error:
        raise FleetError(_describe(error.errors()[0])) from None


_PLAINER = {
    "missing": "it is required",
    "model_type": "use a mapping of keys to values",
    "dict_type": "use a mapping of keys to values",
    "tuple_type": "use a list",
    "string_type": "use text; quote it if it looks like a number or a boolean",
    "string_pattern_mismatch": "use letters and digits, with - _ . only between them",
}


def _describe(error: ErrorDetails) -> str:
    steps = (each for each in error["loc"] if each not in ("[key]", "constrained-str"))
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in steps).lstrip(".")
    cause = _PLAINER.get(error["type"]) or error["msg"].removeprefix("Value error, ").replace("Input", "it")
    found = "" if isinstance(error["input"], dict | list) else f" is {repr(error['input'])[:40]}"
    message = f"{path}{found}: {cause.replace('Tuple', 'the list')}" if path else cause
    return "".join(each if each.isprintable() else " " for each in message)
