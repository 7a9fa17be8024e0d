"""Repairs a device that is stored in two claims, which can happen while the fence fails open."""

import asyncio
import time

import structlog

from tutti.cluster import owners
from tutti.cluster.client import ApiError
from tutti.cluster.informers import Informers
from tutti.model import names
from tutti.model.claims import Allocation, Claim, Grant
from tutti.model.pods import Pod
from tutti.model.resources import CLAIMS, PODS
from tutti.policy.fencing import exclusive_to_both
from tutti.runtime.metrics.registry import Metrics
from tutti.runtime.protocol.fence import Fence
from tutti.runtime.protocol.holds import undo_holds
from tutti.runtime.tasks import Background, retry_transient

log = structlog.get_logger()

_DEALLOCATION_SECONDS = 900.0
_PLACEHOLDER = "tutti-placeholder-"


class Overlaps:
    def __init__(
        self, informers: Informers, fence: Fence, metrics: Metrics, namespace: str, tasks: Background
    ) -> None:
        self._informers, self._fence, self._metrics = informers, fence, metrics
        self._namespace, self._tasks = namespace, tasks
        self._repairing: set[str] = set()
        self._placeholders: dict[str, Claim] = {}

    def check(self, old: object, new: object) -> None:
        """Call with each change, after the fence's state has it."""
        claim = new or old
        if not isinstance(claim, Claim):
            return
        if self._is_placeholder(claim):
            self._placeholders.pop(claim.uid, None)
            if new is not None:
                self._placeholders[claim.uid] = claim
                self._delete_needless_placeholders()
        elif new is None or claim.allocation is None:
            self._delete_needless_placeholders()
        elif not (isinstance(old, Claim) and old.allocation == claim.allocation):
            for ours, theirs in self._fence.state.overlaps_to_repair(claim, first_seen=old is None):
                if not self._is_placeholder(ours) and ours.uid not in self._repairing:
                    self._repairing.add(ours.uid)
                    self._tasks.start(self._repair(ours, theirs))

    def _is_placeholder(self, claim: Claim) -> bool:
        return claim.namespace == self._namespace and names.PLACEHOLDER_FOR in claim.annotations

    def _delete_needless_placeholders(self) -> None:
        for placeholder in list(self._placeholders.values()):
            namespace, name, uid, *_ = (*placeholder.annotations[names.PLACEHOLDER_FOR].split("/"), "", "")
            other = self._informers.claims.get(namespace, name)
            if other is None or other.uid != uid or other.allocation is None:
                del self._placeholders[placeholder.uid]
                self._tasks.start(self._delete_placeholder(placeholder))

    async def _delete_placeholder(self, placeholder: Claim) -> None:
        path = CLAIMS.path(placeholder.namespace, placeholder.name)
        await retry_transient(lambda: self._informers.client.delete(path, placeholder.uid))

    async def _repair(self, ours: Claim, theirs: Claim) -> None:
        try:
            # A relist can show a device's new holder before its old one lets go.
            if not (await self._still_holds(ours) and await self._still_holds(theirs)):
                return
            self._metrics.count_overlap()
            log.error("a device is in two claims", ours=_key(ours), theirs=_key(theirs))
            await retry_transient(lambda: self._withdraw(ours))
            deadline = time.monotonic() + _DEALLOCATION_SECONDS
            while (seen := self._informers.claims.get(ours.namespace, ours.name)) and _same_devices(
                seen, ours
            ):
                if time.monotonic() > deadline:
                    return
                await asyncio.sleep(0.05)
            if await self._still_holds(theirs):
                await retry_transient(lambda: self._allocate_placeholder(theirs, ours))
        finally:
            self._repairing.discard(ours.uid)

    async def _still_holds(self, claim: Claim) -> bool:
        raw = await retry_transient(
            lambda: self._informers.client.get(CLAIMS.path(claim.namespace, claim.name))
        )
        return raw is not None and _same_devices(Claim.from_json(raw), claim)

    async def _withdraw(self, claim: Claim) -> None:
        """A pod that is past its gate may be using the device, so it has to go with its claim."""
        client, gated = self._informers.client, []
        for user in claim.reserved_for:
            raw = await client.get(PODS.path(claim.namespace, user.name))
            pod = Pod.from_json(raw) if raw and raw["metadata"]["uid"] == user.uid else None
            if pod and pod.gated and not self._is_committed(pod):
                gated.append(pod)
            elif pod and pod.placement:
                await owners.delete_pod(client, pod)
        await undo_holds(self._informers, gated)

    def _is_committed(self, pod: Pod) -> bool:
        group = self._informers.groups.get(pod.namespace, pod.gang)
        return group is not None and pod.placement in group.status.placements

    async def _allocate_placeholder(self, theirs: Claim, ours: Claim) -> None:
        """kube-scheduler counts a device as free once either claim drops it. A third claim corrects that."""
        devices = sorted(exclusive_to_both(theirs, ours))
        if not devices:
            return
        client, name = self._informers.client, _PLACEHOLDER + ours.uid
        request = {
            "name": "device",
            "exactly": {"deviceClassName": "placeholder.tutti.dev", "count": len(devices)},
        }
        metadata = {
            "namespace": self._namespace,
            "name": name,
            "annotations": {names.PLACEHOLDER_FOR: f"{_key(theirs)}/{theirs.uid}"},
        }
        try:
            await client.create(CLAIMS, {"metadata": metadata, "spec": {"devices": {"requests": [request]}}})
        except ApiError as error:
            if error.status != 409:
                raise
        allocation = Allocation(tuple(Grant("device", device) for device in devices))
        status = {"status": {"allocation": allocation.to_json(time.time())}}
        await client.patch(
            CLAIMS.path(self._namespace, name, "status"), status, fieldManager=self._fence.manager
        )


def _same_devices(claim: Claim, earlier: Claim) -> bool:
    return claim.uid == earlier.uid and claim.allocation == earlier.allocation


def _key(claim: Claim) -> str:
    return f"{claim.namespace}/{claim.name}"
