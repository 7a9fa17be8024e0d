"""Stores PodGroup statuses, and announces what was stored in Events and the log."""

import asyncio
import time
from dataclasses import dataclass

import structlog

from tutti.cluster.client import ApiError
from tutti.cluster.events import Events
from tutti.cluster.informers import Informers
from tutti.cluster.write_throttle import WriteThrottle
from tutti.model.gang_status import PodGroupStatus
from tutti.model.group import PodGroup
from tutti.model.raw import Owner
from tutti.model.resources import POD_GROUPS
from tutti.policy.lifecycle.steps import Announcement, Step
from tutti.runtime.metrics.registry import Metrics

log = structlog.get_logger()

# Statuses that only inform are written one at a time, and no faster than this.
DEFERRED_PAUSE_SECONDS = 0.02
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class _Deferred:
    group: PodGroup
    step: Step
    due: float


class StatusWriter:
    def __init__(
        self, informers: Informers, events: Events, metrics: Metrics, throttle: WriteThrottle
    ) -> None:
        self._informers, self._events, self._metrics = informers, events, metrics
        self._throttle = throttle
        self._deferred: dict[str, _Deferred] = {}
        self._flushing: dict[str, asyncio.Task[None]] = {}

    def latest(self, group: PodGroup) -> PodGroup | None:
        """The PodGroup as the informer has it now. None if it is gone."""
        found = self._informers.groups.get(group.namespace, group.name)
        return found if found and found.uid == group.uid else None

    def is_latest(self, group: PodGroup) -> bool:
        latest = self.latest(group)
        return latest is not None and latest.version == group.version

    def deferred(self, group: PodGroup) -> PodGroupStatus | None:
        """The unwritten status that follows this version of the group. None if there is none."""
        entry = self._deferred.get(group.uid)
        return entry.step.status if entry and entry.group.version == group.version else None

    def defer(self, group: PodGroup, step: Step, seconds: float) -> None:
        earlier, due = self._deferred.get(group.uid), time.monotonic() + seconds
        if earlier and earlier.group.version == group.version:
            due = min(due, earlier.due)
        self._deferred[group.uid] = _Deferred(group, step, due)

    async def quiesce(self, uid: str) -> None:
        """Wait for a deferred status that is being written right now."""
        if flush := self._flushing.get(uid):
            await asyncio.wait([flush])

    def suspend_deferred(self, uid: str) -> None:
        """Keep the deferred status from being written, because a commit that includes it is on its way."""
        if entry := self._deferred.get(uid):
            self._deferred[uid] = _Deferred(entry.group, entry.step, float("inf"))

    def discard(self, uid: str) -> None:
        self._deferred.pop(uid, None)

    async def write(self, group: PodGroup, step: Step) -> None:
        """Store the status if the group is still at this version; otherwise raise ApiError 409."""
        body = {
            "apiVersion": POD_GROUPS.api_version,
            "kind": POD_GROUPS.kind,
            "metadata": {"name": group.name, "uid": group.uid, "resourceVersion": str(group.version)},
            "status": step.status.to_json(),
        }
        self.discard(group.uid)
        path = POD_GROUPS.path(group.namespace, group.name, "status")
        self._informers.groups.observe(await self._informers.client.call("PUT", path, body))
        self.announce(group, step)

    async def reread(self, group: PodGroup) -> PodGroup | None:
        """The PodGroup as the API server has it now. None if it is gone."""
        raw = await self._informers.client.get(POD_GROUPS.path(group.namespace, group.name))
        if raw is None or raw["metadata"]["uid"] != group.uid:
            return None
        self._informers.groups.observe(raw)
        return PodGroup.from_json(raw)

    def announce(self, group: PodGroup, step: Step) -> None:
        itself = Owner(POD_GROUPS.api_version, POD_GROUPS.kind, group.name, group.uid)
        for announcement in step.announcements:
            for target in filter(None, (itself, group.owner)):
                self._events.post(
                    group.namespace, target, announcement.reason, announcement.message, announcement.warning
                )
            self._log(group, step.status, announcement)

    async def run(self) -> None:
        while True:
            now = time.monotonic()
            due = sorted((entry.due, uid) for uid, entry in self._deferred.items() if entry.due <= now)
            # A few at a time, so that a backlog of old statuses is sorted again with the new ones.
            for at, uid in due[:50]:
                await self._throttle.give_way(at)
                self._flushing[uid] = asyncio.create_task(self._flush(uid, now))
                try:
                    await self._flushing[uid]
                finally:
                    del self._flushing[uid]
                await asyncio.sleep(DEFERRED_PAUSE_SECONDS)
            if not due:
                await asyncio.sleep(_POLL_SECONDS)

    async def _flush(self, uid: str, now: float) -> None:
        # Looked up only here: until this task starts, a newer status can take the place of the due one.
        entry = self._deferred.get(uid)
        if entry is None or entry.due > now:
            return
        group = entry.group
        try:
            if self.is_latest(group):
                await self.write(group, entry.step)
            else:
                self.discard(group.uid)
        except ApiError as error:
            if error.status not in (404, 409):
                log.warning("status not stored", gang=group.key, cause=error.message)
            if group.uid not in self._deferred:
                self.defer(group, entry.step, 2.0)

    def _log(self, group: PodGroup, status: PodGroupStatus, announcement: Announcement) -> None:
        facts = {
            "gang": group.key,
            "reason": announcement.reason,
            "message": announcement.message,
            "attempt": status.attempt,
        }
        if announcement.audit is None:
            log.info("gang changed", phase=str(status.phase), **facts)
            return
        spec, queue = group.spec, status.queue or group.queue
        log.info(
            "audit",
            uid=group.uid,
            queue=queue,
            cost_center=spec.cost_center,
            **facts,
            **announcement.audit,
        )
        if announcement.audit["action"] == "preempt" and status.preemption:
            self._metrics.count_preempted_pods(queue, status.preemption.pods)
        if announcement.audit["action"] == "evict":
            self._metrics.count_eviction(queue, announcement.reason, bool(announcement.audit["checkpointed"]))
