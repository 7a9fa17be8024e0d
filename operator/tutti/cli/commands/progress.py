"""`tutti progress`: the shell's way to `tutti.progress`."""

from enum import StrEnum
from typing import Annotated

import typer

from tutti.cli.common import Problem


class Word(StrEnum):
    RENDEZVOUS = "rendezvous"
    COMPUTING = "computing"
    HEARTBEAT = "heartbeat"
    CHECKPOINT = "checkpoint"
    CHECKPOINT_FAILED = "checkpoint-failed"
    DEADLINE = "deadline"


def progress(
    word: Annotated[Word, typer.Argument(metavar="|".join(Word))],
) -> None:
    """From inside a pod, report its progress or print its eviction deadline.

    It uses the pod's own ServiceAccount token, which needs the ClusterRole tutti-progress. With no eviction
    notice, `deadline` prints nothing.

    Examples:
      tutti progress rendezvous || true
      ./save.sh && tutti progress checkpoint || tutti progress checkpoint-failed
      tutti progress deadline
    """
    from tutti.progress import _run_command

    if problem := _run_command(word.value):
        raise Problem(problem)
