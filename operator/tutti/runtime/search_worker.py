"""Runs a long search in a process of its own, where it holds nobody's GIL and can be stopped.

The search goes to the process's standard input, and the findings come from its standard output, both pickled.
"""

import asyncio
import io
import os
import pickle
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import structlog

from tutti.fit.demand import Unknown
from tutti.fit.long_searches import Findings, LongSearch
from tutti.fit.simulator import Simulator
from tutti.policy.planner.events import LongSearchEnded

log = structlog.get_logger()

LONGEST_SECONDS = 60
# What a search may allocate beyond its snapshot. The worker shares the container's memory limit.
MOST_EXTRA_BYTES = 192 * 2**20
_NICENESS = 10


class SearchWorker:
    """Runs one search at a time. A new one ends the last, which a planner that has rolled back forgot."""

    def __init__(self) -> None:
        self._task: asyncio.Task[Any] | None = None

    async def run(self, search: LongSearch, report: Callable[[LongSearchEnded], None]) -> None:
        if self._task:
            self._task.cancel()
        self._task = asyncio.current_task()
        try:
            findings = await _search_in_process(search)
        except Exception as error:
            pod = search.demand.pods[0]
            log.warning("a long search gave no answer", pod=f"{pod.namespace}/{pod.name}", error=repr(error))
            findings = Findings(Unknown("The search for a placement gave no answer."))
        report(LongSearchEnded(search, findings))


class _Buffer(io.BytesIO):
    def write(self, data: Any) -> int:
        """A call into Python for each frame, at which the pickler lets other threads have the GIL."""
        return super().write(data)


async def _search_in_process(search: LongSearch) -> Findings:
    """Raises if the process fails or takes too long. The process never outlives the call."""
    question = _Buffer()
    await asyncio.to_thread(pickle.dump, search, question)
    pipe = asyncio.subprocess.PIPE
    worker = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe
    )
    try:
        async with asyncio.timeout(LONGEST_SECONDS):
            reply, _ = await worker.communicate(question.getvalue())
    finally:
        if worker.returncode is None:
            worker.kill()
            await worker.wait()
    if worker.returncode:
        raise RuntimeError(f"the search's process ended with status {worker.returncode}")
    findings: Findings = await asyncio.to_thread(pickle.loads, reply)
    return findings


def _main() -> None:
    began = time.monotonic()
    os.nice(_NICENESS)
    # The solver loads NumPy, which would set aside memory for each of the node's processors.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Ends the process even if the operator was killed.
    resource.setrlimit(resource.RLIMIT_CPU, (LONGEST_SECONDS, LONGEST_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    search = pickle.load(sys.stdin.buffer)
    most = 2 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + MOST_EXTRA_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    try:
        # It stops early enough to hand back the verdicts that it has, so that the next search gets further.
        findings = Simulator.answer(search, lambda: time.monotonic() < began + LONGEST_SECONDS / 3)
    except MemoryError:
        findings = Findings(Unknown("The search for a placement ran out of memory."))
    pickle.dump(findings, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
