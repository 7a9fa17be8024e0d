"""Kopf gives up on a lasting refusal. That must end nothing else, and it has to come back."""

import asyncio

from structlog.testing import capture_logs

from tests.support.objects import cluster_role
from tests.support.waiting import eventually
from tutti.cluster.client import Client
from tutti.cluster.workloads.adapter import rule
from tutti.model.resources import CRDS, POD_GROUPS
from tutti.runtime.handlers import host as kopf_host
from tutti.runtime.handlers.registry import Context


async def test_kopf_starts_again_after_it_gave_up(plane, monkeypatch):
    monkeypatch.setattr(kopf_host, "REQUEST_BACKOFFS", (0.1,))
    monkeypatch.setattr(kopf_host, "RESTART_SECONDS", 0.1)
    # Kopf would take the test run's Ctrl-C.
    monkeypatch.setattr(asyncio.get_running_loop(), "add_signal_handler", lambda *_: None)
    # As in a container whose UID has no name.
    monkeypatch.setattr("getpass.getuser", lambda: {}["uid"])
    changed = asyncio.Event()
    async with await Client.connect(str(plane.sandbox.user_kubeconfig("kopf"))) as client:
        host = kopf_host.Host(Context(None, client, asyncio.Event(), changed.set))
        running = asyncio.create_task(host.run(lambda: None))
        try:
            with capture_logs() as logs:
                bystander = asyncio.create_task(changed.wait())
                await eventually(lambda: any("forbidden" in line.get("cause", "").lower() for line in logs))
            assert not bystander.done()
            rules = [rule(kind, "list", "watch") for kind in (CRDS, POD_GROUPS)]
            await plane.apply(*cluster_role("kopf", {"kind": "User", "name": "kopf"}, rules))
            await eventually(lambda: changed.is_set() and host.dispatch)
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
    assert not host.sessions
