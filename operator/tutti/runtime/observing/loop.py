"""The leading observer's work: look at the cluster, and publish what is found."""

import asyncio
import time

import structlog

from tutti.cluster.client import Client
from tutti.cluster.informer import Informer
from tutti.cluster.informers import Informers
from tutti.model.group import PodGroup
from tutti.model.resources import CLAIMS, POD_GROUPS, PODS
from tutti.policy.observing.observer import Finding, Observer
from tutti.runtime.metrics.registry import Metrics
from tutti.runtime.observing.history import ObservedHistory
from tutti.runtime.settings import Settings
from tutti.runtime.tasks import race

log = structlog.get_logger()

PAUSE_SECONDS = 1.0
# On a large cluster the pause grows, so that looking takes a tenth of the time at most.
PAUSE_FACTOR = 9


class ObservedGroups(Informer[PodGroup]):
    """The PodGroups that Tutti would have stored, for what follows real ones."""

    def __init__(self) -> None:
        super().__init__(POD_GROUPS, PodGroup.from_json)
        self._groups: dict[str, PodGroup] = {}

    def values(self) -> list[PodGroup]:
        return list(self._groups.values())

    def publish(self, groups: dict[str, PodGroup]) -> None:
        before, self._groups = self._groups, groups
        for uid in before.keys() | groups.keys():
            if before.get(uid) != groups.get(uid):
                self._notify(before.get(uid), groups.get(uid))


class ObservingLoop:
    def __init__(
        self, informers: Informers, own_client: Client, metrics: Metrics, settings: Settings
    ) -> None:
        self.ready = asyncio.Event()
        self._informers, self._metrics = informers, metrics
        self._observer, self._groups = Observer(settings.grace_period), ObservedGroups()
        self._history = ObservedHistory(
            own_client, self._groups, metrics.history, settings.history_retention_seconds
        )
        self._changes: list[tuple[object, object]] = []
        self._findings: dict[str, Finding] = {}

    @property
    def current(self) -> bool:
        """Whether pods and claims are being watched. If not, a gang may have become whole unseen."""
        return all(each.connected for each in self._informers.all if each.resource in (PODS, CLAIMS))

    async def run(self) -> None:
        self._observer.resume(await self._history.open_records(), time.time())
        await race(self._observe(), self._keep_history())

    async def _keep_history(self) -> None:
        # The recorder takes a gang that it does not find at its start for deleted.
        await self.ready.wait()
        await self._history.run()

    async def _observe(self) -> None:
        unsubscribe = self._informers.subscribe(lambda old, new: self._changes.append((old, new)))
        unfollow = self._metrics.follow(self._groups)
        try:
            while True:
                began = time.monotonic()
                if self.current and (self._changes or self._changes_with_time()):
                    changes, self._changes = self._changes, []
                    self._publish(await asyncio.to_thread(self._look, changes))
                    self._metrics.observe_pass(time.monotonic() - began)
                await asyncio.sleep(max(PAUSE_SECONDS, PAUSE_FACTOR * (time.monotonic() - began)))
        finally:
            unfollow()
            unsubscribe()

    def _changes_with_time(self) -> bool:
        """Whether a grace period is running, or a gang that has ended is still published."""
        statuses = (each.group.status for each in self._findings.values() if not each.stranded)
        return any(status.shortfall or status.finished_at for status in statuses)

    def _look(self, changes: list[tuple[object, object]]) -> dict[str, Finding]:
        for old, new in changes:
            self._observer.update(old, new)
        return {uid: each for uid, each in self._observer.look(time.time()).items() if not each.independence}

    def _publish(self, findings: dict[str, Finding]) -> None:
        for uid, finding in findings.items():
            last = self._findings.get(uid)
            if finding.stranded and not (last and last.stranded):
                log.warning(
                    "a gang is stranded",
                    gang=finding.group.key,
                    cause=finding.group.status.message,
                    decision=finding.decision and finding.decision.message,
                )
        self._findings = findings
        self._groups.publish({uid: finding.group for uid, finding in findings.items()})
        self.ready.set()
