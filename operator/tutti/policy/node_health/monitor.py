"""Gathers what speaks against each node."""

import math
from collections import defaultdict
from collections.abc import Callable

from tutti.model.devices import Slice
from tutti.model.group import PodGroup
from tutti.model.health_signals import HealthSignals
from tutti.model.node_health import MAX_STRIKES, NodeHealth, NodeHealthStatus, Strike
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.queue import Queue
from tutti.model.updates import updated
from tutti.policy.node_health import strikes
from tutti.policy.node_health.states import judged

MAINTENANCE_MARGIN_SECONDS = 300.0
"""A notice ends this long before the announced time, so that the pods are gone by then."""
# An announcement that is still there this long after its time has been forgotten.
_STALE_ANNOUNCEMENT_SECONDS = 86400.0
_AFTER_ERROR_SECONDS = 5.0
_CLEAN = NodeHealthStatus()

Change = tuple[NodeHealth | None, NodeHealth | None]


class NodeMonitor:
    def __init__(self, signals: HealthSignals) -> None:
        self.wake_at = -math.inf
        self.unwritten: dict[str, NodeHealthStatus | None] = {}
        """By node: the status to store, or None to delete its NodeHealth. The caller empties this."""
        self._signals = signals
        self._nodes: dict[str, Node] = {}
        self._stored: dict[str, NodeHealth] = {}
        self._current: dict[str, NodeHealth] | None = None
        self._notice_seconds: dict[str, int] = {}
        self._unhealthy: defaultdict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
        """By node, then by the UID of a member that has not ended: its unhealthy devices."""
        self._gpu_nodes: frozenset[str] | None = None
        # What has happened since the last review:
        self._changed: set[str] = set()
        self._went_down: set[str] = set()
        self._brief_faults: dict[str, str] = {}
        self._struck_by: dict[str, PodGroup] = {}

    def observe(self, old: object | None, new: object | None) -> None:
        match new or old:
            case Pod() as pod:
                self._observe_pod(old, pod, present=new is not None)
            case PodGroup() as group if group.status.strikes:
                if not isinstance(old, PodGroup) or old.status.strikes != group.status.strikes:
                    self._struck_by[group.uid] = group
                    self._changed.update(strike.node for strike in group.status.strikes)
            case Node() as node:
                self._observe_node(old, node, present=new is not None)
            case Slice() if old is None or new is None:
                self._gpu_nodes = None
            case NodeHealth() as health:
                self._observe_stored(health, present=new is not None)
            case Queue() as queue:
                earlier = self._notice_seconds.pop(queue.name, None)
                if new is not None:
                    self._notice_seconds[queue.name] = queue.spec.notice_seconds
                if earlier != self._notice_seconds.get(queue.name):
                    self.wake_at = -math.inf

    def review(self, now: float, gpu_nodes: Callable[[], frozenset[str]]) -> list[Change]:
        """Bring the records up to date. Returns those that came, changed or went."""
        if not self._changed and now < self.wake_at:
            return []
        self.wake_at = now + _AFTER_ERROR_SECONDS
        known = self._stored if self._current is None else self._current
        records = {
            name: record
            for name in sorted(self._changed | known.keys())
            if name in self._nodes
            and _says_anything(
                record := self._record(name, known[name].status if name in known else _CLEAN, now)
            )
        }
        lead = max(self._notice_seconds.values(), default=0) + MAINTENANCE_MARGIN_SECONDS
        if records:
            # Otherwise a false report on all GPU nodes could stay within the share, beside many others.
            with_gpus = self._gpu_nodes = self._gpu_nodes or gpu_nodes()
            for peers in (self._nodes.keys() & with_gpus, self._nodes.keys() - with_gpus):
                records |= judged(records, peers, self._signals.max_avoided_percent, now, lead)
        wake_at = min((_next_change(record, now, lead) for record in records.values()), default=math.inf)
        changes, self.wake_at = self._publish(records, known), wake_at
        for pending in (self._changed, self._went_down, self._brief_faults, self._struck_by):
            pending.clear()
        return changes

    def _observe_node(self, old: object | None, node: Node, *, present: bool) -> None:
        self._changed.add(node.name)
        if not present or not isinstance(old, Node) or old.allocatable != node.allocatable:
            self._gpu_nodes = None
        if not present:
            self._nodes.pop(node.name, None)
            return
        self._nodes[node.name] = node
        # A node that is cordoned first is being restarted on purpose.
        if isinstance(old, Node) and old.ready and not node.ready and not node.cordoned:
            self._went_down.add(node.name)

    def _observe_pod(self, old: object | None, pod: Pod, *, present: bool) -> None:
        devices = pod.progress.unhealthy_devices
        before = old.progress.unhealthy_devices if isinstance(old, Pod) else ()
        if not devices and not before:
            return
        self._changed.add(pod.node)
        if devices and present and not pod.finished:
            self._unhealthy[pod.node][pod.uid] = devices
        elif self._unhealthy[pod.node].pop(pod.uid, None) is None and old is not None and not before:
            self._brief_faults[pod.node] = _unhealthy(devices[0])

    def _observe_stored(self, health: NodeHealth, *, present: bool) -> None:
        self._changed.add(health.name)
        if present:
            self._stored[health.name] = health
        else:
            self._stored.pop(health.name, None)
        if self._current is not None and (health.name in self._current) != present:
            own = self._current.get(health.name)
            self.unwritten[health.name] = own.status if own else None

    def _record(self, name: str, before: NodeHealthStatus, now: float) -> NodeHealthStatus:
        node, stored = self._nodes[name], self._stored.get(name)
        devices = sorted({device for each in self._unhealthy.get(name, {}).values() for device in each})
        faults = (*self._signals.faults_of(node), *map(_unhealthy, devices))[:MAX_STRIKES]
        went_down = before.down or name in self._went_down
        announced = self._signals.announcements_of(node)
        times = [
            at for at in announced.values() if at == 0 or (at and now < at + _STALE_ANNOUNCEMENT_SECONDS)
        ]
        if before is _CLEAN and not (
            faults or went_down or announced or self._struck_by or self._brief_faults
        ):
            return before
        found, cleared_at, handled = (
            self._with_gangs_strikes(name, before),
            before.cleared_at,
            before.handled_clear,
        )
        earlier_fault = next(
            iter(before.faults), "it was not ready" if went_down else self._brief_faults.get(name)
        )
        if earlier_fault and not faults and not (went_down and not node.ready):
            found.append(Strike(at=now, cause=earlier_fault))
        if stored and before is not _CLEAN and stored.spec.clear not in (None, handled):
            cleared_at, handled = now, stored.spec.clear
        oldest = max(now - strikes.FORGOTTEN_SECONDS, cleared_at or 0)
        return updated(
            before,
            faults=faults,
            down=went_down and not node.ready,
            maintenance_at=min(times, default=None),
            unreadable_maintenance=next((text for text, at in announced.items() if at is None), None),
            strikes=tuple(sorted((s for s in found if s.at > oldest), key=lambda s: s.at))[-MAX_STRIKES:],
            cleared_at=cleared_at if cleared_at == oldest else None,
            handled_clear=handled,
        )

    def _with_gangs_strikes(self, name: str, record: NodeHealthStatus) -> list[Strike]:
        """A gang's status has the last word on its strike, which outlives the gang."""
        found = list(record.strikes)
        for group in self._struck_by.values():
            for strike in (each for each in group.status.strikes if each.node == name):
                found = [other for other in found if other.gang_uid != group.uid]
                if strike.counts:
                    found.append(Strike(at=strike.at, cause=strike.cause, gang=group.key, gang_uid=group.uid))
        return found

    def _publish(self, records: dict[str, NodeHealthStatus], known: dict[str, NodeHealth]) -> list[Change]:
        before, changes = self._current or {}, list[Change]()
        self._current = dict(before)
        for name in sorted(records.keys() | known.keys()):
            status = records.get(name)
            if status != (known[name].status if name in known else None):
                self.unwritten[name] = status
            if status is None and name in before:
                changes.append((self._current.pop(name), None))
            elif status and (name not in before or before[name].status != status):
                self._current[name] = NodeHealth(name, status=status)
                changes.append((before.get(name), self._current[name]))
        return changes


def _unhealthy(device: str) -> str:
    return f"device {device[:200]} is unhealthy"


def _says_anything(record: NodeHealthStatus) -> bool:
    announced = record.maintenance_at is not None or record.unreadable_maintenance
    return bool(record.faults or record.down or announced or record.strikes or record.cleared_at)


def _next_change(record: NodeHealthStatus, now: float, lead: float) -> float:
    times = [strikes.next_change(record.strikes, now)]
    if record.maintenance_at:
        times += [record.maintenance_at - lead, record.maintenance_at + _STALE_ANNOUNCEMENT_SECONDS]
    if record.cleared_at:
        times.append(record.cleared_at + strikes.FORGOTTEN_SECONDS + 1)
    return min((at for at in times if at > now), default=math.inf)
