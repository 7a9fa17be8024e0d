"""A reconcile runs only while the replica leads, and until it is done or its object is gone."""

import asyncio

from tests.support.waiting import eventually
from tutti.cluster.client import ApiError
from tutti.runtime.handlers.workqueue import WorkQueue


async def test_work_that_a_lost_term_interrupted_goes_on_in_the_next(monkeypatch):
    monkeypatch.setattr("tutti.runtime.handlers.workqueue.FIRST_RETRY_SECONDS", 0)
    leading, calls = asyncio.Event(), []

    async def reconcile():
        calls.append("kept")
        if len(calls) == 1:
            leading.clear()
            raise ApiError(0, "this replica is not the leader")
        return 0 if len(calls) == 2 else None

    async def deleted():
        calls.append("deleted")

    queue = WorkQueue(leading)
    queue.add("kept", reconcile)
    leading.set()
    await eventually(lambda: calls)
    queue.add("deleted", deleted)
    for _ in range(20):
        await asyncio.sleep(0)
    assert calls == ["kept"]
    queue.forget("deleted")
    leading.set()
    await eventually(lambda: calls == ["kept"] * 3)
    await queue.close()
