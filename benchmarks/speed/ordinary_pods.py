"""Ordinary pods that come and go on the gangs' nodes, each placed by kube-scheduler."""

import asyncio
import itertools
import statistics
import time

from tests.support.objects import pod
from tutti.model.resources import PODS

JOB = "ordinary"
REPLACED_A_SECOND = 20


class OrdinaryPods:
    def __init__(self, sandbox, count):
        self._sandbox, self._count = sandbox, count
        self._created_at = {}

    async def fill(self, nodes):
        """The first are created on their nodes, which is quicker than scheduling them."""
        await self._sandbox.apply(
            *(_pod(number, nodeName=f"node-{number % nodes}") for number in range(self._count))
        )

    async def replace(self):
        """Replace the oldest at a fixed rate, however slowly the cluster answers, until cancelled."""
        began = time.monotonic()
        async with asyncio.TaskGroup() as replacements:
            for number in itertools.count():
                await asyncio.sleep(began + number / REPLACED_A_SECOND - time.monotonic())
                replacements.create_task(self._replace(number))

    def median_wait(self, bound_at, since):
        """From creation until bound, of those created since then. One that still waits counts until now."""
        now = time.monotonic()
        return statistics.median(
            bound_at[JOB].get(uid, now) - at for uid, at in self._created_at.items() if at >= since
        )

    async def _replace(self, number):
        began = time.monotonic()
        (created,) = await self._sandbox.apply(_pod(number + self._count))
        self._created_at[created["metadata"]["uid"]] = began
        await self._sandbox.client.delete(PODS.path("default", f"{JOB}-{number}"))


def _pod(number, **spec):
    return pod(f"{JOB}-{number}", job=JOB, cpu=f"{100 + number % 9 * 100}m", memory="1Gi", **spec)
