"""Python's own settings, for a process that keeps a large view and answers webhooks while it plans."""

import gc
import sys


def tune_interpreter() -> None:
    """Tune garbage collection and thread switching. Call this after the informers' first list."""
    # Modules live for ever, and watch events make no cycles, so frequent collections would find nothing.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    # Planning runs on a worker thread, and a webhook must not wait long for it to yield.
    sys.setswitchinterval(0.001)
