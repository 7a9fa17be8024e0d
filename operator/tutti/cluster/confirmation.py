"""Confirms, by reading them, that the objects which a decision rests on are as the watches show them.

A watch can stall without a sign, and is replaced only up to half a minute later. Each function here returns
once the informers have shown all that a fresh read does, so that the planner can decide again on that.
"""

import asyncio
import time
from collections.abc import Collection
from typing import Any

from tutti.cluster.informer import Informer
from tutti.cluster.informers import Informers
from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.placement import Placement

# Decisions that come this close together share one read.
SHARED_SECONDS = 1.0
# One request costs about as much as this many objects of a list.
_OBJECTS_PER_REQUEST = 8


class Confirmations:
    """Each method raises ApiError if a read fails, or a watch does not catch up."""

    def __init__(self, informers: Informers) -> None:
        self._informers, self._client = informers, informers.client
        self._reads: dict[tuple[Informer[Any], str], asyncio.Task[None]] = {}
        """By informer and object name, which is empty for the whole kind."""
        self._shared_until = 0.0

    async def of_nodes(self, placement: Placement) -> None:
        """Confirm a placement's nodes, and the ResourceSlices of its devices."""
        informers, assignments = self._informers, placement.assignments
        holds = (hold for assignment in assignments for hold in assignment.claims)
        pools = {device[:2] for hold in holds for device in hold.allocation.devices}
        pools |= {device[:2] for each in assignments for count in each.counted for device in count.candidates}
        slices = [s.name for s in informers.slices.values() if (s.driver, s.pool) in pools] if pools else []
        await asyncio.gather(
            self._confirm(informers.nodes, {assignment.node for assignment in assignments}),
            self._confirm(informers.slices, slices),
        )

    async def of_bound_pods(self, placement: Placement) -> None:
        """Confirm that no pod has been bound to a placement's nodes unseen."""
        for node in {assignment.node for assignment in placement.assignments}:
            await self._informers.pods.confirm(self._client, fieldSelector=f"spec.nodeName={node}")

    async def of_gang(self, gang: Gang) -> None:
        """Confirm a gang's pods, PodGroup and workload."""
        await self._confirm_gang(gang.group.namespace, gang.group.name, [pod.name for pod in gang.pods])

    async def of_preemptor(self, key: str) -> None:
        """Confirm that the gang of this namespace and name still waits, and the room that it lacks."""
        informers, (namespace, _, name) = self._informers, key.partition("/")
        pods = [
            pod.name for pod in informers.pods.values() if pod.gang == name and pod.namespace == namespace
        ]
        await asyncio.gather(self._confirm_gang(namespace, name, pods), self.of_cluster())

    async def of_cluster(self) -> None:
        """Confirm all that an eviction rests on, apart from pods."""
        kinds = (informer for informer in self._informers.essential if informer is not self._informers.pods)
        await asyncio.gather(*map(self._read, kinds))

    async def _confirm_gang(self, namespace: str, name: str, pods: list[str]) -> None:
        informers, client = self._informers, self._client
        group = informers.groups.get(namespace, name)
        owner = group.owner if group else None
        await asyncio.gather(
            informers.pods.confirm(client, namespace, pods, labelSelector=f"{names.POD_GROUP}={name}"),
            informers.groups.confirm_one(client, namespace, name),
            *(
                informer.confirm_one(client, namespace, owner.name)
                for informer in informers.all
                if owner and informer.resource.kind == owner.kind and informer.get(namespace, owner.name)
            ),
        )

    async def _confirm(self, informer: Informer[Any], wanted: Collection[str]) -> None:
        """Confirm these objects of a cluster-scoped kind, by one list if that is cheaper."""
        if len(wanted) * _OBJECTS_PER_REQUEST > len(informer.keys):
            await self._read(informer)
        else:
            await asyncio.gather(*(self._read(informer, name) for name in wanted))

    async def _read(self, informer: Informer[Any], name: str = "") -> None:
        if time.monotonic() > self._shared_until:
            self._reads = {key: read for key, read in self._reads.items() if not read.done()}
            self._shared_until = time.monotonic() + SHARED_SECONDS
        read = self._reads.get((informer, name))
        if read is None or read.cancelled() or (read.done() and read.exception()):
            client = self._client
            confirming = informer.confirm_one(client, "", name) if name else informer.confirm_all(client)
            read = self._reads[informer, name] = asyncio.create_task(confirming)
        await asyncio.shield(read)
