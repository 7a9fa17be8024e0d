"""Kopf's events drive the expiry of finished PodGroups, on the leader only, and leave no mark on them."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from tests.support.objects import pod, pod_group
from tests.support.waiting import eventually
from tutti.cluster.informers import Informers
from tutti.model import names
from tutti.model.resources import POD_GROUPS
from tutti.runtime.handlers import host, registry, workqueue

FOREIGN_FINALIZER = "kopf.zalando.org/KopfFinalizerMarker"


@asynccontextmanager
async def replica(plane, monkeypatch):
    """Yields the event that makes it the leader, and the names that Kopf has asked to reconcile."""
    # Kopf would take the test run's Ctrl-C.
    monkeypatch.setattr(asyncio.get_running_loop(), "add_signal_handler", lambda *_: None)
    informers, leading, queued = Informers(plane.client), asyncio.Event(), set()
    kopf_host = host.Host(registry.Context(informers, plane.client, leading, lambda: None))
    add = kopf_host.queue.add
    kopf_host.queue.add = lambda key, attempt: (queued.add(key[2]), add(key, attempt))
    informers.start()
    running = asyncio.create_task(kopf_host.run(lambda: None))
    try:
        await informers.synced()
        yield leading, queued
    finally:
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        await kopf_host.queue.close()
        await informers.close()


async def store(plane, name, phase, finalizers=(), **spec):
    body = pod_group(name, 1, **spec)
    body["metadata"]["finalizers"] = list(finalizers)
    (group,) = await plane.apply(body)
    finished_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    await plane.patch(group, {"status": {"phase": phase, "finishedAt": finished_at}}, "status")
    return await plane.get(group)


async def until_gone(plane, group):
    async def gone():
        return not await plane.get(group)

    await eventually(gone)


@pytest.mark.parametrize("selectable", [True, False])
async def test_only_the_leader_expires_and_only_what_is_due(plane, monkeypatch, selectable):
    if not selectable:
        monkeypatch.setitem(registry.field_selectors, POD_GROUPS, {"spec.minMember!="})
    kept = [
        await store(plane, "running", "Running", ttlSecondsAfterFinished=0),
        await store(plane, "no-ttl", "Succeeded"),
        await store(plane, "later", "Failed", [FOREIGN_FINALIZER], ttlSecondsAfterFinished=3600),
    ]
    due = await store(plane, "due", "Succeeded", ttlSecondsAfterFinished=0)
    async with replica(plane, monkeypatch) as (leading, queued):
        soon = await store(plane, "soon", "Cancelled", ttlSecondsAfterFinished=2)
        await eventually(lambda: {"due", "later", "soon"} <= queued)
        assert await plane.get(due) == due
        leading.set()
        await until_gone(plane, due)
        await until_gone(plane, soon)
        assert queued & {"running", "no-ttl"} == (set() if selectable else {"running", "no-ttl"})
        assert [await plane.get(group) for group in kept] == kept

        await plane.patch(kept[2], {"metadata": {"finalizers": None}, "spec": {"ttlSecondsAfterFinished": 0}})
        await until_gone(plane, kept[2])


async def test_a_gated_pod_keeps_its_pod_group_until_it_is_deleted(plane, monkeypatch):
    postponed = []
    monkeypatch.setattr(workqueue, "_report", lambda key, error: postponed.append(str(error)))
    (gated,) = await plane.apply(pod("a", group="a", schedulingGates=[{"name": names.GATE}]))
    group = await store(plane, "a", "Cancelled", ttlSecondsAfterFinished=0)
    async with replica(plane, monkeypatch) as (leading, _):
        leading.set()
        await eventually(lambda: "the PodGroup is still needed" in postponed)
        assert await plane.get(group) == group
        await plane.delete(gated)
        await until_gone(plane, group)
