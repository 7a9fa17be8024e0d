"""Slow answers are worked out once, in the background."""

import asyncio

from tests.support.waiting import eventually
from tutti.cli.ui import answers
from tutti.cli.ui.answers import Answer, Answers
from tutti.cluster.client import ApiError


async def test_requests_share_one_slow_answer_and_do_not_wait_for_it(monkeypatch):
    monkeypatch.setattr(answers, "PATIENCE_SECONDS", 0)
    kept, may_end, calls = Answers(), asyncio.Event(), []

    async def work():
        calls.append(1)
        await may_end.wait()
        return "done"

    async def value():
        return (await kept.get("key", 3600, work)).value

    assert [await kept.get("key", 3600, work) for _ in range(3)] == [Answer()] * 3
    may_end.set()
    assert await eventually(value) == await value() == "done"
    assert len(calls) == 1


async def test_a_failure_is_shown_and_then_tried_again(monkeypatch):
    monkeypatch.setattr(answers, "RETRY_SECONDS", 0)
    kept, failures = Answers(), [ApiError(401, "Unauthorized")]

    async def work():
        if failures:
            raise failures.pop()
        return "done"

    async def value():
        return (await kept.get("key", 3600, work)).value

    assert "log in again" in str((await kept.get("key", 3600, work)).problem)
    assert await eventually(value) == "done"
