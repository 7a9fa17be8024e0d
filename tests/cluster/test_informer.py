"""An informer against a server that misbehaves: it neither ends nor spins."""

import asyncio
import json
import time
from contextlib import asynccontextmanager
from itertools import pairwise

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes.aio.client import Configuration

from tests.support.waiting import eventually
from tutti.cluster import informer as informer_module
from tutti.cluster.client import ApiError, Client
from tutti.cluster.credential_sources import constant
from tutti.cluster.credentials import Credentials
from tutti.cluster.informer import Informer
from tutti.model.resources import NODES


def node(name, version):
    return {"metadata": {"name": name, "uid": name, "resourceVersion": str(version)}}


def error_event(code, **more):
    return json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": code, **more}})


class Server:
    def __init__(self, answer_watch=None):
        self.answer_watch, self.items, self.version = answer_watch, [node("a", 1)], 1
        self.lists, self.watches = [], []

    async def handle(self, request):
        if "watch" not in request.query:
            self.lists.append(time.monotonic())
            return web.json_response(
                {"items": self.items, "metadata": {"resourceVersion": str(self.version)}}
            )
        self.watches.append(time.monotonic())
        if self.answer_watch:
            return self.answer_watch()
        await web.StreamResponse().prepare(request)
        return await asyncio.Event().wait()


@asynccontextmanager
async def following(server):
    app = web.Application()
    app.router.add_get("/{path:.*}", server.handle)
    async with (
        TestServer(app) as running,
        Client(Credentials(Configuration(host=str(running.make_url(""))), "", constant(""))) as client,
    ):
        informer = Informer(NODES, lambda raw: raw["metadata"]["name"])
        task = asyncio.create_task(informer.run(client))
        try:
            await eventually(lambda: server.watches)
            yield informer, client
        finally:
            task.cancel()


@pytest.mark.parametrize(
    "line",
    [
        "",
        "not json",
        '{"object": {}}',
        '{"type": "ADDED", "object": {}}',
        '{"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "x"}}}',
        error_event(410),
        error_event(500),
    ],
)
async def test_a_bad_stream_is_tried_again_ever_more_slowly(line):
    server = Server(lambda: web.Response(text=line + "\n"))
    async with following(server) as (informer, _):
        await eventually(lambda: len(server.watches) >= 5)

        assert server.watches[4] - server.watches[3] >= 0.2
        server.answer_watch = None
        await eventually(lambda: informer.connected)
        assert informer.values() == ["a"]


@pytest.mark.parametrize(
    "answer",
    [
        lambda: web.Response(status=429, headers={"Retry-After": "1"}),
        lambda: web.json_response({"details": {"retryAfterSeconds": 1}}, status=503),
        lambda: web.Response(text=error_event(429, details={"retryAfterSeconds": 1}) + "\n"),
    ],
)
async def test_a_watch_honours_retry_after(answer):
    server = Server(answer)
    async with following(server):
        await eventually(lambda: len(server.watches) >= 2)

    assert all(later - earlier >= 1 for earlier, later in pairwise(server.watches))
    assert len(server.lists) == 1


async def test_any_request_honours_retry_after():
    server = Server()
    async with following(server) as (_, client):
        server.answer_watch = lambda: web.Response(status=429, headers={"Retry-After": "1"})
        for _ in range(2):
            with pytest.raises(ApiError):
                await client.call("GET", "/other", params={"watch": "true"})

    assert server.watches[-1] - server.watches[-2] >= 1


async def test_a_malformed_item_does_not_hide_the_others():
    server = Server()
    server.items = [None, {"metadata": {}}, node("a", 1)]
    async with following(server) as (informer, _):
        assert informer.values() == ["a"]


async def test_a_watch_that_the_server_does_not_end_is_replaced(monkeypatch):
    monkeypatch.setattr(informer_module, "WATCH_SECONDS", 0.1)
    monkeypatch.setattr(informer_module, "STALL_SECONDS", 0.2)
    server = Server()
    async with following(server) as (informer, _):
        server.items, server.version = [node("b", 2)], 2

        await eventually(lambda: informer.values() == ["b"])
        assert informer.stalls


async def test_confirming_finds_a_deletion_that_a_stalled_watch_hides(monkeypatch):
    monkeypatch.setattr(informer_module, "STALL_SECONDS", 0.2)
    server = Server()
    async with following(server) as (informer, client):
        server.items, server.version = [], 2

        await informer.confirm(client, known=["a"])

        assert (informer.values(), informer.stalls) == ([], 1)
