"""Reads from history what a budget's period held before the Queue's own count began.

That is the case for a budget that is new, whose period was lengthened, or whose Queue was created anew.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable

import structlog

from tutti.cluster.client import ApiError
from tutti.cluster.history.store import StoreError
from tutti.cluster.informer import Informer
from tutti.model.history.records import Selection, UsageRecord
from tutti.model.local_time import budget_period
from tutti.model.queue import Queue
from tutti.model.queue_rules import EarlierSpending
from tutti.model.queue_tree import queue_tree
from tutti.runtime.history.recorder import Recorder

log = structlog.get_logger()

PAUSE_SECONDS = 1.0
RETRY_SECONDS = 30.0


async def follow_budgets(
    queues: Informer[Queue], recorder: Recorder, deliver: Callable[[EarlierSpending], None]
) -> None:
    """Runs for ever. A count that is complete is not asked about again."""
    wanted = asyncio.Event()

    def on_change(_: Queue | None, new: Queue | None) -> None:
        if new and new.spec.budget:
            wanted.set()

    queues.listeners.append(on_change)
    try:
        while True:
            wanted.clear()
            try:
                for spending in await _read(list(queues.values()), recorder, time.time()):
                    deliver(spending)
            except (StoreError, ApiError) as error:
                log.warning("earlier use of budgets not read", cause=str(error))
                await asyncio.sleep(RETRY_SECONDS)
                continue
            await asyncio.sleep(PAUSE_SECONDS)
            await wanted.wait()
    finally:
        queues.listeners.remove(on_change)


async def _read(queues: list[Queue], recorder: Recorder, now: float) -> list[EarlierSpending]:
    if not any(queue.status.gpu_time for queue in queues):
        return []
    tree, uncounted = queue_tree(queues), {}
    for queue in queues:
        budget, count = tree[queue.name].spec.budget, queue.status.gpu_time
        if (
            budget
            and count
            and count.spent_since
            and (since := budget_period(budget, now).start) < count.spent_since
        ):
            uncounted[queue.name] = (since, count.spent_since)
    if not uncounted:
        return []
    newer = [record for record in await recorder.unwritten() if isinstance(record, UsageRecord)]
    selection = Selection(min(since for since, _ in uncounted.values()), now)
    found = await recorder.store.usage(selection, newer, summary=True)
    if found.gaps:
        log.warning("budgets count only the history that could be read", gaps=found.gaps[:3])

    def add_up() -> list[EarlierSpending]:
        seconds: defaultdict[str, float] = defaultdict(float)
        for record in found.records:
            for name in tree[record.queue].path if record.queue in tree else ():
                if name in uncounted:
                    seconds[name] += record.held * record.share(*uncounted[name])
        return [EarlierSpending(name, *period, seconds[name] / 3600) for name, period in uncounted.items()]

    return await asyncio.to_thread(add_up)
