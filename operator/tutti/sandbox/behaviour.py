"""What a simulated pod does once it is bound, and how annotations ask for that."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from tutti.cluster.workloads.catalog import ADAPTERS
from tutti.model.duration import parse_duration
from tutti.model.raw import Json, controller_of
from tutti.sandbox.pod_status import Stage

PREFIX = "sandbox.tutti.dev/"
INDEX_LABELS = sorted({adapter.index_label for adapter in ADAPTERS if adapter.index_label})


@dataclass(frozen=True)
class Behaviour:
    """How one simulated pod fares. By default it starts at once and runs until it is deleted."""

    start_after: float = 0
    run_for: float | None = None
    exit_code: int = 0
    """The code with which the pod exits after `run_for` seconds."""
    stall: Stage | None = None
    reject: str | None = None
    """The reason that the kubelet gives for refusing the pod, such as `OutOfcpu`."""
    ignore: bool = False
    """Leave the pod's status alone."""


def index_of(pod: Json) -> int | None:
    """The pod's index within its workload, or None if it has none."""
    labels = pod["metadata"].get("labels") or {}
    return next((int(labels[key]) for key in INDEX_LABELS if labels.get(key, "").isdecimal()), None)


def _whole(text: str, most: int = 2**31) -> int:
    if not text.strip().isdecimal() or int(text) > most:
        raise ValueError(f"use a whole number from 0 to {most}")
    return int(text)


def _stage(text: str) -> Stage:
    if text.lower() not in list(Stage):
        raise ValueError(f"use one of {', '.join(Stage)}")
    return Stage(text.lower())


def _reason(text: str) -> str:
    if not (text.isascii() and text.isalnum() and len(text) <= 128):
        raise ValueError("use one word, such as UnexpectedAdmissionError")
    return text


READERS: dict[str, Callable[[str], object]] = {
    "start-after": parse_duration,
    "run-for": parse_duration,
    "exit-code": lambda text: _whole(text, 255),
    "stall": _stage,
    "reject": _reason,
    "indexes": lambda text: {_whole(part) for part in text.split(",")},
    "times": _whole,
}


class Annotations:
    """Reads behaviour from pods' annotations, counting the faults it has handed out for `times`."""

    def __init__(self) -> None:
        self._faults: Counter[tuple[str, int | None]] = Counter()

    def behaviour(self, pod: Json) -> Behaviour:
        """The behaviour that a pod's annotations ask for. Raises ValueError, naming one that is
        unreadable."""
        asked = _read(pod["metadata"].get("annotations") or {})
        start_after, run_for = asked.get("start-after", 0), asked.get("run-for")
        if not self._is_faulty(pod, asked):
            return Behaviour(start_after, run_for)
        exit_code = asked.get("exit-code", 0)
        if "exit-code" in asked and run_for is None:
            run_for = 0
        return Behaviour(start_after, run_for, exit_code, asked.get("stall"), asked.get("reject"))

    def _is_faulty(self, pod: Json, asked: Json) -> bool:
        if "indexes" in asked and index_of(pod) not in asked["indexes"]:
            return False
        if "times" not in asked:
            return True
        metadata = pod["metadata"]
        owner = controller_of(metadata)
        key = (owner.uid if owner else f"{metadata['namespace']}/{metadata['name']}", index_of(pod))
        self._faults[key] += 1
        return bool(self._faults[key] <= asked["times"])


def _read(annotations: dict[str, str]) -> Json:
    asked = {}
    for key, text in annotations.items():
        if not key.startswith(PREFIX):
            continue
        name = key.removeprefix(PREFIX)
        if name not in READERS:
            raise ValueError(f"{key} is unknown; use one of {', '.join(READERS)}")
        try:
            asked[name] = READERS[name](text.strip())
        except ValueError as error:
            raise ValueError(f"{key} is {text[:60]!r}: {error}") from error
    return asked
