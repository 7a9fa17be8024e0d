"""Deferred statuses, against the real API server."""

import asyncio

from tests.support.objects import pod_group
from tests.support.waiting import eventually
from tutti.cluster.informers import Informers
from tutti.cluster.write_throttle import WriteThrottle
from tutti.model.group import PodGroup
from tutti.model.updates import updated
from tutti.policy.lifecycle.steps import Step
from tutti.runtime.writers.podgroup_status import StatusWriter


def saying(group, message):
    return Step(updated(group.status, message=message))


async def test_a_status_deferred_just_as_an_outdated_one_falls_due_is_stored(plane):
    (body,) = await plane.apply(pod_group("train", 2))
    old = PodGroup.from_json(body)
    body = await plane.patch(body, {"spec": {"minMember": 3}})
    new, informers = PodGroup.from_json(body), Informers(plane.client)
    informers.groups.observe(body)
    writer = StatusWriter(informers, None, None, WriteThrottle())

    writer.defer(old, saying(old, "outdated"), 0)
    running = asyncio.create_task(writer.run())
    try:
        # The writer picks the outdated status in this turn of the loop, and acts in the next.
        await asyncio.sleep(0)
        writer.defer(new, saying(new, "current"), 0)

        async def is_stored():
            return (await plane.status("train")).get("message") == "current"

        await eventually(is_stored, timeout=20)
    finally:
        running.cancel()
