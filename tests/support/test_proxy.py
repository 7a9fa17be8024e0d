"""The proxy's own behaviour, against a stand-in for the API server."""

import asyncio
import json
from types import SimpleNamespace

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.proxy import Proxy


async def endless_watch(request):
    response = web.StreamResponse()
    await response.prepare(request)
    await response.write(b'{"type": "BOOKMARK"}\n')
    await asyncio.Event().wait()


async def test_each_watcher_of_a_resource_gets_its_own_expiry(tmp_path):
    app, kubeconfig = web.Application(), tmp_path / "kubeconfig"
    app.router.add_get("/{path:.*}", endless_watch)
    kubeconfig.write_text(json.dumps({"clusters": [{}], "users": [{}]}))
    async with TestServer(app) as server, aiohttp.ClientSession() as http:
        address = str(server.make_url("")).rstrip("/")
        proxy = Proxy(
            SimpleNamespace(server=address, credentials=SimpleNamespace(session=aiohttp.ClientSession))
        )
        async with proxy.serving(kubeconfig, kubeconfig):
            url = json.loads(kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
            responses = []

            async def first_event(agent):
                responses.append(await http.get(f"{url}/api/v1/pods?watch=1", headers={"User-Agent": agent}))
                return json.loads(await responses[-1].content.readline())["type"]

            assert [await first_event(agent) for agent in ("kopf", "tutti")] == ["BOOKMARK"] * 2
            proxy.drop_watches(expire=True)
            assert [await first_event(agent) for agent in ("kopf", "tutti")] == ["ERROR"] * 2
            assert await first_event("tutti") == "BOOKMARK"
