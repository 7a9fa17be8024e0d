"""Follows one kind of object, through API server restarts.

It shares no code with the operator's watches on purpose: what judges the operator must not have its faults.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec

from tutti.cluster.client import ApiError, Client
from tutti.model.raw import Json, Resource

WATCH_SECONDS = 300


class Follower:
    def __init__(
        self,
        client: Client,
        resource: Resource,
        on_change: Callable[[Json, bool], None],
        namespace: str | None = None,
        **selectors: str,
    ) -> None:
        """`on_change` gets each new state of an object, and whether the object is gone."""
        self.objects: dict[str, Json] = {}
        """The objects that exist, by UID."""
        self._client, self._path, self._on_change = client, resource.path(namespace), on_change
        self._selectors = selectors
        self._version = ""

    async def run(self) -> None:
        while True:
            with suppress(ApiError):
                if not self._version:
                    await self.list()
                await self._watch()
            await asyncio.sleep(0.2)

    async def list(self) -> None:
        pages = [page async for page in self._client.pages(self._path, **self._selectors)]
        listed = {item["metadata"]["uid"]: item for page in pages for item in page.items}
        for uid in self.objects.keys() - listed.keys():
            self._see(self.objects[uid], gone=True)
        for item in listed.values():
            self._see(item, gone=False)
        self._version = pages[-1].version

    async def _watch(self) -> None:
        params = {"watch": "1", "resourceVersion": self._version, "allowWatchBookmarks": "1"}
        async with self._client.open(
            "GET", self._path, params=params | self._selectors, seconds=WATCH_SECONDS
        ) as response:
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(msgspec.json.decode, lines):
                    if event["type"] == "ERROR":
                        self._version = ""
                        return
                    self._version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        self._see(event["object"], gone=event["type"] == "DELETED")

    def _see(self, item: Json, *, gone: bool) -> None:
        item["metadata"].pop("managedFields", None)
        if gone:
            self.objects.pop(item["metadata"]["uid"], None)
        else:
            self.objects[item["metadata"]["uid"]] = item
        self._on_change(item, gone)
