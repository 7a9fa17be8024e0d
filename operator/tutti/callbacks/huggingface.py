"""For Hugging Face's Trainer: `Trainer(..., callbacks=[TuttiCallback()])`."""

# mypy: disable-error-code="import-not-found", allow-subclassing-any
from __future__ import annotations

import atexit
from typing import Any

from transformers import TrainerCallback

from tutti import progress
from tutti.callbacks.reporter import SLOW_SECONDS, Reporter


class TuttiCallback(TrainerCallback):
    """Reports the rendezvous, heartbeats and checkpoints, and has the Trainer save when Tutti gives notice.

    The first step and each save may take `slow_seconds`, however short the gang's stall timeout is.
    """

    def __init__(self, slow_seconds: float = SLOW_SECONDS) -> None:
        self._slow_seconds = slow_seconds
        self._reporter: Reporter | None = None
        self._saving = False
        # No hook hears of a save that raises.
        atexit.register(self._report_unfinished_save)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._report_unfinished_save()
        self._reporter = Reporter(
            first_in_job=state.is_world_process_zero,
            first_in_pod=state.is_local_process_zero,
            device=args.device,
            slow_seconds=self._slow_seconds,
        )
        self._reporter.joined()
        self._reporter.beat(slow=True)

    def on_substep_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._reporter:
            self._reporter.beat(slow=self._saving)

    on_prediction_step = on_substep_end

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._reporter and self._reporter.stepped():
            control.should_save = True
        self.on_epoch_end(args, state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._saving = control.should_save
        self.on_substep_end(args, state, control)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._reporter:
            self._reporter.saved()
            self._reporter.beat()
        self._saving = False

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._reporter:
            self._reporter.ended()
        self._reporter, self._saving = None, False

    def _report_unfinished_save(self) -> None:
        if self._saving:
            self._saving = False
            progress.checkpoint_failed()
