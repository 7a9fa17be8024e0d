"""Kills the operator at every write of a protocol at once: each gang is stopped at another write."""

import asyncio
import base64
import gzip
import json
import re
from collections import Counter

from tests.support.waiting import eventually
from tutti.cluster.evidence.store import KEY


def _gang_number(write):
    about = write.name
    if write.kind == "post configmaps":
        about = json.loads(gzip.decompress(base64.b64decode(write.body["binaryData"][KEY])))["podGroup"][
            "name"
        ]
    found = re.search(r"\bg(\d+)\b", about)
    return int(found[1]) if found and write.resource != "events" else None


class Tripwire:
    def __init__(self, kinds, *, after):
        """Gang `g<n>` is stopped at `kinds[n]`; where a kind is listed twice, at its first and second write.

        With `after` the write lands, and only its answer is lost.
        """
        self._points = [(kind, kinds[: number + 1].count(kind)) for number, kind in enumerate(kinds)]
        self._after, self._counts = after, Counter()
        self._stopping, self._stopped = set(), set()

    async def __call__(self, write):
        number = _gang_number(write)
        if number is None:
            return await write.send()
        if number not in self._stopping:
            self._counts[number, write.kind] += 1
            if (write.kind, self._counts[number, write.kind]) != self._points[number]:
                return await write.send()
            self._stopping.add(number)
            if self._after:
                await write.send()
            self._stopped.add(number)
        return await asyncio.Event().wait()

    async def kill_when_all_are_stopped(self, cluster):
        def not_reached():
            return [point for number, point in enumerate(self._points) if number not in self._stopped]

        await eventually(lambda: not not_reached(), lambda: f"writes are made: {not_reached()}")
        cluster.operator.kill()
        cluster.proxy.intercept = None
        await cluster.operator.start()
