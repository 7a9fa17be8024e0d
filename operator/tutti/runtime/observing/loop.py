"""The leading observer's work: look at the cluster, and publish what is found."""

import asyncio
import time

import structlog

from tutti.cluster.informer import Informer
from tutti.cluster.informers import Informers
from tutti.model.group import PodGroup
from tutti.model.resources import CLAIMS, POD_GROUPS, PODS
from tutti.policy.observing.observer import Finding, Observer
from tutti.runtime.metrics.registry import Metrics

log = structlog.get_logger()

PAUSE_SECONDS = 1.0
# On a large cluster the pause grows, so that looking takes a tenth of the time at most.
PAUSE_FACTOR = 9


class _ObservedGroups(Informer[PodGroup]):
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
    def __init__(self, informers: Informers, metrics: Metrics, grace_period: str) -> None:
        self.ready = False
        self._informers, self._metrics = informers, metrics
        self._observer, self._groups = Observer(grace_period), _ObservedGroups()
        self._changes: list[tuple[object, object]] = []
        self._findings: dict[str, Finding] = {}

    @property
    def current(self) -> bool:
        """Whether pods and claims are being watched. If not, a gang may have become whole unseen."""
        return all(each.connected for each in self._informers.all if each.resource in (PODS, CLAIMS))

    async def run(self) -> None:
        unsubscribe = self._informers.subscribe(lambda old, new: self._changes.append((old, new)))
        unfollow = self._metrics.follow(self._groups)
        try:
            while True:
                began = time.monotonic()
                if self.current and (self._changes or self._awaits_grace_period()):
                    changes, self._changes = self._changes, []
                    self._publish(await asyncio.to_thread(self._look, changes))
                    self._metrics.observe_pass(time.monotonic() - began)
                await asyncio.sleep(max(PAUSE_SECONDS, PAUSE_FACTOR * (time.monotonic() - began)))
        finally:
            unfollow()
            unsubscribe()

    def _awaits_grace_period(self) -> bool:
        return any(each.group.status.shortfall and not each.stranded for each in self._findings.values())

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
        self._findings, self.ready = findings, True
        self._groups.publish({uid: finding.group for uid, finding in findings.items()})
