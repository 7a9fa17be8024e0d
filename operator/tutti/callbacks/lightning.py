"""For PyTorch Lightning: `Trainer(callbacks=[TuttiCallback()])`. `fit(ckpt_path="last")` resumes."""

# mypy: disable-error-code="import-not-found", allow-subclassing-any
from __future__ import annotations

import os
import sys
from functools import partial
from typing import Any

from tutti import progress
from tutti.callbacks.reporter import SLOW_SECONDS, Reporter

# Lightning has two names, and a Trainer takes only the callbacks of its own.
if "pytorch_lightning" in sys.modules and "lightning" not in sys.modules:
    from pytorch_lightning import Callback
    from pytorch_lightning.plugins import AsyncCheckpointIO
else:
    from lightning.pytorch import Callback
    from lightning.pytorch.plugins import AsyncCheckpointIO

# `ckpt_path="last"` takes the newest file whose name begins like this one.
FILE_NAME = "last-notice.ckpt"


class TuttiCallback(Callback):
    """Reports the rendezvous, heartbeats and checkpoints, and saves when Tutti gives notice.

    It saves beside the ModelCheckpoint's files, or else in the Trainer's `default_root_dir`. The first step
    and each save may take `slow_seconds`, however short the gang's stall timeout is.
    """

    def __init__(self, slow_seconds: float = SLOW_SECONDS) -> None:
        self._slow_seconds, self._step = slow_seconds, 0

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._reporter = Reporter(
            first_in_job=trainer.is_global_zero,
            first_in_pod=trainer.local_rank == 0,
            device=trainer.strategy.root_device,
            slow_seconds=self._slow_seconds,
        )
        self._reporter.joined()
        # No hook follows the write: `on_save_checkpoint` comes before it.
        trainer.save_checkpoint = partial(self._save, trainer)

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        vars(trainer).pop("save_checkpoint", None)
        self._reporter.ended()

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._step = trainer.global_step
        self._reporter.beat(slow=True)

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        if trainer.global_step == self._step:  # Gradients are accumulating, and a checkpoint would lose them.
            self._reporter.beat()
            return
        self._step = trainer.global_step
        if self._reporter.stepped():
            self._save_for_notice(trainer)

    def on_validation_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        self._reporter.beat(slow=trainer.sanity_checking)

    on_test_batch_end = on_predict_batch_end = on_validation_batch_end

    def _save_for_notice(self, trainer: Any) -> None:
        folder = getattr(trainer.checkpoint_callback, "dirpath", None) or trainer.default_root_dir
        strategy, plugin = trainer.strategy, trainer.strategy.checkpoint_io
        if isinstance(plugin, AsyncCheckpointIO):
            strategy.checkpoint_io = plugin.checkpoint_io
        try:
            trainer.save_checkpoint(os.path.join(folder, FILE_NAME), weights_only=False)
        finally:
            strategy.checkpoint_io = plugin

    def _save(
        self, trainer: Any, filepath: Any, weights_only: Any = False, *args: Any, **kwargs: Any
    ) -> None:
        self._reporter.beat(slow=True)
        try:
            type(trainer).save_checkpoint(trainer, filepath, weights_only, *args, **kwargs)
        except Exception:
            progress.checkpoint_failed()
            raise
        self._reporter.beat()
        # Weights alone do not resume a run, and an asynchronous save is not stored yet.
        if not weights_only and not isinstance(trainer.strategy.checkpoint_io, AsyncCheckpointIO):
            self._reporter.saved()
