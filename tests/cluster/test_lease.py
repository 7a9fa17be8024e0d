"""The Lease, on the real API server and with short times."""

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from tests.support.relay import Relay
from tests.support.waiting import consistently, eventually
from tutti.cluster.client import Client
from tutti.cluster.lease import LEASE_NAME, Lease, Timing
from tutti.model.raw import parse_time
from tutti.model.resources import LEASES

QUICK = Timing(duration=3, deadline=2, renew=0.1, poll=0.05)
NEVER_EXPIRES = Timing(duration=3600, deadline=60, renew=0.1, poll=0.05)


class Candidate:
    def __init__(self, lease):
        self.lease, self.terms, self.leading, self.fail = lease, [], False, asyncio.Event()

    async def lead(self, term):
        self.terms.append(term)
        self.leading = True
        try:
            await self.fail.wait()
            self.fail.clear()
            raise RuntimeError("the engine broke")
        finally:
            self.leading = False


@asynccontextmanager
async def standing(plane, name, timing, client=None):
    candidate = Candidate(Lease(client or plane.client, plane.namespace, name, timing))
    task = asyncio.create_task(candidate.lease.run(candidate.lead))
    try:
        yield candidate
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def test_one_leads_until_it_releases(plane):
    async with AsyncExitStack() as running:
        first = await running.enter_async_context(standing(plane, "a", NEVER_EXPIRES))
        await eventually(lambda: first.leading)
        async with standing(plane, "b", NEVER_EXPIRES) as second:
            await eventually(lambda: second.lease.holder == "a")
            await plane.client.delete(LEASES.path(plane.namespace, LEASE_NAME))
            await consistently(lambda: first.leading and not second.leading, seconds=0.5)
            await eventually(lambda: plane.client.get(LEASES.path(plane.namespace, LEASE_NAME)))
            await running.aclose()
            assert not first.lease.held()
            await first.lease.release()
            await eventually(lambda: second.leading)


async def test_a_leader_that_is_cut_off_stops_before_another_begins(plane, tmp_path):
    host, port = plane.client.server.removeprefix("https://").split(":")
    async with AsyncExitStack() as line:
        own = await line.enter_async_context(Relay(host, 0, lambda: [(host, port)]))
        (config := tmp_path / "config").write_text(
            plane.kubeconfig.read_text().replace(f':{port}"', f':{own.port}"')
        )
        async with (
            await Client.connect(str(config)) as distant,
            standing(plane, "a", QUICK, distant) as first,
        ):
            await eventually(lambda: first.leading)
            await line.aclose()
            async with standing(plane, "b", QUICK) as second:
                await eventually(lambda: not first.leading or second.lease.held())
                assert not first.lease.held()
                await eventually(lambda: second.leading)


async def test_a_frozen_leader_may_not_write_when_it_wakes_and_then_starts_a_new_term(plane):
    async with standing(plane, "a", Timing(duration=3600, deadline=1, renew=0.1, poll=0.05)) as only:
        await eventually(only.lease.held)
        await eventually(lambda: only.terms)
        terms = len(only.terms)
        time.sleep(1.1)  # Stops the whole event loop.
        assert not only.lease.held()
        await eventually(lambda: len(set(only.terms)) > terms)


async def test_work_that_fails_starts_afresh(plane):
    async with standing(plane, "a", NEVER_EXPIRES) as only:
        only.fail.set()
        await eventually(lambda: len(only.terms) == 2 and only.leading)


async def test_outages_pass_from_leader_to_leader(plane):
    async with standing(plane, "a", QUICK) as first:
        await eventually(lambda: first.leading)
    before = first.lease.outage_log.outages.latest
    stored = await plane.client.get(LEASES.path(plane.namespace, LEASE_NAME))

    async with standing(plane, "a", QUICK) as second:
        await eventually(lambda: second.leading)

    after = second.lease.outage_log.outages
    assert before[0].start == after.latest[0].start == 0
    assert after.deadline(parse_time(stored["spec"]["renewTime"]), 1) == pytest.approx(
        after.watched_since + 1, abs=0.01
    )
