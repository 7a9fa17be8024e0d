"""The conditions, labels and taints by which other software reports a node's faults and maintenance."""

import fnmatch
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tutti.model.nodes import Node  # Each command imports this module, for the options of `run`.

CONDITION_PRESETS = {
    "nvsentinel": "Gpu*Watch=True,SysLogsXIDError=True,SysLogsSXIDError=True,SysLogsGPUFallenOff=True",
    "eks": "AcceleratedHardwareReady=False,NetworkingReady=False,KernelReady=False,StorageReady=False,"
    "ContainerRuntimeReady=False",
    "node-problem-detector": "KernelDeadlock=True,ReadonlyFilesystem=True,XfsShutdown=True",
}
LABEL_PRESETS = {"autopilot": "autopilot.ibm.com/gpuhealth=ERR"}
MAINTENANCE_PRESETS = {
    "gke": "cloud.google.com/scheduled-maintenance-time,cloud.google.com/impending-node-termination",
    "autopilot": "autopilot.ibm.com/gpuhealth=EVICT",
    "tutti": "tutti.dev/maintenance",
}
_SIGNAL = re.compile(r"([\w./*-]+)\s*(?:=\s*([\w.*-]+))?")
# A smaller number is no time that anybody would announce.
_EPOCH_SECONDS = re.compile(r"[1-9]\d{9}")
# A label's value cannot hold a colon.
_DATE_FORMATS = ("%Y-%m-%d", "%Y-%m-%dT%H%MZ")
_LIKE_A_TIME = re.compile(r"\d.")
_DENIALS = ("false", "no", "0")


class Signal(NamedTuple):
    """A condition's type and status, or a label's or taint's key and value. `*` stands for any text."""

    key: str
    value: str


def parse_conditions(text: str) -> tuple[Signal, ...]:
    """Raises ValueError, with the cause."""
    signals = tuple(Signal(key, value.title()) for key, value in _parse(text, CONDITION_PRESETS))
    for key, value in signals:
        if value not in ("True", "False", "Unknown"):
            presets = ", ".join(CONDITION_PRESETS)
            raise ValueError(f"write {key}=True or {key}=False, whichever is the fault, or one of {presets}")
    return signals


def parse_labels(text: str) -> tuple[Signal, ...]:
    return _parse(text, LABEL_PRESETS)


def parse_maintenance(text: str) -> tuple[Signal, ...]:
    return _parse(text, MAINTENANCE_PRESETS)


def _parse(text: str, presets: Mapping[str, str]) -> tuple[Signal, ...]:
    signals: list[Signal] = []
    for item in filter(None, map(str.strip, text.split(","))):
        if item.lower() in presets:
            signals += _parse(presets[item.lower()], {})
        elif found := _SIGNAL.fullmatch(item):
            signals.append(Signal(found[1], found[2] or "*"))
        else:
            raise ValueError(f"{item!r} is neither KEY, KEY=VALUE nor one of {', '.join(presets)}")
    return tuple(signals)


@dataclass(frozen=True)
class HealthSignals:
    """By default, all presets."""

    conditions: tuple[Signal, ...] = parse_conditions(",".join(CONDITION_PRESETS))
    labels: tuple[Signal, ...] = parse_labels(",".join(LABEL_PRESETS))
    maintenance: tuple[Signal, ...] = parse_maintenance(",".join(MAINTENANCE_PRESETS))
    max_avoided_percent: float = 25
    """The share of nodes that may be faulty, and the share that strikes may make suspect."""

    def faults_of(self, node: "Node") -> list[str]:
        return [
            *(
                f"condition {key} is {value}"
                for key, value in _matching(self.conditions, dict(node.conditions))
            ),
            *(f"label {key} is {value}" for key, value in _matching(self.labels, node.labels)),
        ]

    def announcements_of(self, node: "Node") -> dict[str, float | None]:
        """The labels and taints that announce maintenance, as KEY=VALUE, each with its time."""
        taints = {taint.key: taint.value for taint in (*node.taints, *node.soft_taints)}
        return {
            f"{key}={value}": _announced_time(value)
            for signal in self.maintenance
            for key, value in _matching((signal,), node.labels) + _matching((signal,), taints)
            if signal.value != "*" or value.lower() not in _DENIALS
        }


def _announced_time(value: str) -> float | None:
    """0 for a value that gives no time, which means at once. None for a time that cannot be read."""
    if _EPOCH_SECONDS.fullmatch(value):
        return float(value)
    for layout in _DATE_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(value, layout).replace(tzinfo=UTC).timestamp()
    return None if _LIKE_A_TIME.match(value) else 0.0


def _matching(signals: tuple[Signal, ...], values: Mapping[str, str]) -> list[tuple[str, str]]:
    found = {}
    for signal in signals:
        for key in fnmatch.filter(values, signal.key) if "*" in signal.key else (signal.key,):
            if key in values and fnmatch.fnmatchcase(values[key], signal.value):
                found[key] = values[key]
    return sorted(found.items())
