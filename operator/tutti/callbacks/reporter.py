"""Which rank reports what, and how all ranks agree to save."""

from __future__ import annotations

import math
import time
from typing import Any

import torch  # type: ignore[import-not-found]

from tutti import progress

SLOW_SECONDS = 3600.0
# An all-reduce makes the host wait for its GPU, so fast loops agree only about once a second.
_AGREE_SECONDS = 1.0
_MOST_STEPS_BETWEEN = 20


class Reporter:
    """One for each rank. The job's first rank sends the heartbeats, and each pod's first the rest."""

    def __init__(self, *, first_in_job: bool, first_in_pod: bool, device: Any, slow_seconds: float) -> None:
        self._first_in_job, self._first_in_pod = first_in_job, first_in_pod
        self._device, self._slow_seconds = device, slow_seconds
        self._steps, self._steps_between, self._agreed_at = 0, 1, time.monotonic()
        self._deadline = self._saved_for = 0

    def joined(self) -> None:
        if self._first_in_pod:
            progress.rendezvous()

    def beat(self, *, slow: bool = False) -> None:
        """`slow` says that a first step or a save comes next."""
        if self._first_in_job:
            progress.heartbeat(next_within=self._slow_seconds if slow else 0)

    def ended(self) -> None:
        """The script may now do other things for any length of time."""
        if self._first_in_job:
            progress.heartbeat(next_within=math.inf)

    def stepped(self) -> bool:
        """Call this on every rank after each step. Returns, alike on all, whether to save for a notice."""
        self.beat()
        if self._first_in_pod:
            progress.computing()
        self._steps += 1
        if self._steps >= self._steps_between:
            now = time.monotonic()
            deadline = progress.eviction_deadline() if self._first_in_pod else None
            step_micros = (now - self._agreed_at) / self._steps * 1e6
            self._deadline, slowest = self._highest(int(deadline or 0), int(step_micros) + 1)
            self._steps_between = min(int(_AGREE_SECONDS * 1e6 / slowest), _MOST_STEPS_BETWEEN)
            self._steps, self._agreed_at = 0, now
        return self._deadline not in (0, self._saved_for)

    def saved(self) -> None:
        """Call this on every rank once its part of a checkpoint is written."""
        self._highest(0)  # Nothing is stored until the slowest rank has written its part.
        self._saved_for = self._deadline
        if self._first_in_pod:
            progress.checkpoint()

    def _highest(self, *values: int) -> list[int]:
        if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            return list(values)
        tensor = torch.tensor(values, dtype=torch.int64, device=self._device)
        torch.distributed.all_reduce(tensor, op=torch.distributed.ReduceOp.MAX)
        return list(tensor.tolist())
