"""Pods and workloads as an observer reads them: no webhook has labelled them, and none has opted in."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tutti.model.pods import Pod
from tutti.model.workload import Workload


class Member(NamedTuple):
    """A pod's place in a workload or in another scheduler's group."""

    gang: str
    """Empty if the workload has only one."""
    role: str


@dataclass(frozen=True, slots=True)
class ObservedPod(Pod):
    """A pod with its owner and progress, which `Pod` otherwise keeps only for members."""

    groups: dict[str, Member] = field(default_factory=dict)
    """By `Workload.id`: the other schedulers' groups that it names."""
    places: dict[str, Member] = field(default_factory=dict)
    """By `Workload.id`: its place in a workload of that kind, where its labels tell."""
    unready_since: float | None = None


@dataclass(frozen=True, slots=True)
class ObservedWorkload(Workload):
    """Any workload of a known kind, or another scheduler's group. Its `id` is that of its kind."""

    created: float = 0.0
    states_minimum: bool = False
    """Its author wrote the minimum. Otherwise that is taken from its size."""
    independence: str = ""
    """Why its pods are taken to be of use one by one; empty if they need each other."""
