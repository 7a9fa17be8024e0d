"""Following what the API server itself offers, which changes when the cluster is upgraded."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from tutti.cluster.client import ApiError, Client
from tutti.cluster.informer import Informer
from tutti.model.raw import Json, Resource
from tutti.model.version import KubernetesVersion

V = TypeVar("V")

POLL_SECONDS = 30.0


async def serves(client: Client, resource: Resource) -> bool:
    """Asks discovery, which anybody may read. A list would be refused without rights, served or not."""
    listed = (await client.get(resource.root) or {}).get("resources") or ()
    return any(entry["name"] == resource.plural for entry in listed)


class OptionalInformer(Informer[V]):
    """Follows a kind in the first of its versions that is served. While none is, it has no objects."""

    def __init__(self, versions: Sequence[Resource], parse: Callable[[Json], V | None]) -> None:
        super().__init__(versions[0], parse)
        self._versions, self._served = versions, False

    async def load(self, client: Client) -> None:
        served = None
        for resource in self._versions:
            if served is None and await serves(client, resource):
                served = self.resource = resource
        self._served = served is not None
        if served:
            await super().load(client)
        else:
            self.clear()

    async def confirm_all(self, client: Client) -> None:
        if self._served:
            await super().confirm_all(client)

    async def _watch(self, client: Client) -> None:
        if not self._served:
            self.connected, self.problem = True, ""
            await asyncio.sleep(POLL_SECONDS)
            await self.load(client)
            return
        try:
            await super()._watch(client)
        except ApiError as error:
            if error.status != 404:
                raise
            # An upgrade may have moved the kind to another version, so its objects are kept until a list.
            await self.load(client)


class VersionPoller:
    """The API server's version; None until it is known."""

    def __init__(self, listener: Callable[[object, object], None]) -> None:
        self.value: KubernetesVersion | None = None
        self._listener = listener

    async def load(self, client: Client) -> None:
        # Without a version the strictest rules hold, so a failure harms nothing.
        with suppress(ApiError):
            old, new = self.value, KubernetesVersion.from_json(await client.get("/version") or {})
            if new and new != old:
                self.value = new
                self._listener(old, new)

    async def run(self, client: Client) -> None:
        while True:
            await self.load(client)
            await asyncio.sleep(POLL_SECONDS)
