"""The webhook server's answers to what the API server may send, and to what it would not."""

import asyncio
import socket
from functools import partial

import aiohttp
import pytest
from aiohttp import web

from tutti.runtime.webhooks import server, tls
from tutti.runtime.webhooks.hooks import Allowed


async def review(request):
    return Allowed(warnings=[str(len(request["object"]))])


@pytest.fixture
def drain():
    return server.Drain()


@pytest.fixture
async def post(drain):
    contexts, listener = tls.Tls(), socket.create_server(("127.0.0.1", 0))
    pair = tls.issue("127.0.0.1")
    contexts.serve(pair)
    contexts.trust(pair.bundle)
    runner = await server.serve(
        [web.post("/hook", drain.watch(partial(server.answer, review)))], [listener], contexts.server
    )
    async with aiohttp.ClientSession(f"https://127.0.0.1:{listener.getsockname()[1]}") as session:
        yield partial(session.post, "/hook", ssl=contexts.peers)
    await runner.cleanup()


async def test_the_largest_object_with_its_old_version_is_answered(post):
    large = "x" * 3 * 2**20
    async with post(json={"request": {"uid": "1", "object": large, "oldObject": large}}) as response:
        assert (await response.json())["response"] == {
            "uid": "1",
            "allowed": True,
            "warnings": [str(len(large))],
        }


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"{}", b'{"request": {}}', b"\xff", b'{"request": {"uid": "\xff"}}']
)
async def test_what_is_no_review_is_refused(post, body):
    async with post(data=body) as response:
        assert (response.status, (await response.text()).partition(":")[0]) == (400, "not an AdmissionReview")


async def test_a_review_that_breaks_leaves_the_decision_to_the_failure_policy(post):
    async with post(json={"request": {"uid": "1"}}) as response:
        assert response.status == 500


async def test_a_replica_that_leaves_tells_its_callers_to_hang_up(post, drain):
    async def told_to_hang_up(request):
        async with post(json={"request": request}) as response:
            return response.headers.get("Connection") == "close"

    assert not await told_to_hang_up({"uid": "1", "object": ""})
    leaving = asyncio.create_task(drain.wait(quiet=3600, at_most=0.1))
    assert await told_to_hang_up({"uid": "1", "object": ""})
    assert await told_to_hang_up({})
    await leaving
