"""The status of each Queue."""

from collections import Counter

from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE, Phase
from tutti.model.quantity import format_quantity
from tutti.model.queue import RESOURCES_KNOWN, FailedCheckpoints, Queue, QueueStatus
from tutti.model.schema import MAX_MESSAGE, Condition
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.amounts import Amounts, beyond, describe, label, main_resources
from tutti.policy.scheduling.quota.failed_checkpoints import count_failed_checkpoints
from tutti.policy.scheduling.quota.limits import Quota
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.queue_config import QueueConfig, QueueConfigs
from tutti.policy.world import World

GUARANTEE_MET = "GuaranteeMet"
EVICTIONS_ALLOWED = "EvictionsAllowed"


class QueueReporter:
    """Reports at most once a second, and only while something changes or a write has not landed."""

    def __init__(self, world: World, configs: QueueConfigs, queue_usage: QueueUsage) -> None:
        self._world, self._configs, self._queue_usage = world, configs, queue_usage
        self._states: dict[str, tuple[str, bool]] = {}
        self._counts: Counter[tuple[str, bool]] = Counter()
        """How many gangs there are, by queue and by whether they are admitted."""
        self._seen: object = None
        self._reported_at = float("-inf")
        self._dirty = True

    def observe(self, uid: str, gang: Gang | None) -> None:
        self._dirty = True
        if old := self._states.pop(uid, None):
            self._counts[old] -= 1
            if not self._counts[old]:
                del self._counts[old]
        if gang and (gang.status.phase is Phase.PENDING or gang.status.phase in ACTIVE):
            self._states[uid] = (self._configs.queue_of(gang).name, gang.status.phase in ACTIVE)
            self._counts[self._states[uid]] += 1

    def next_due(self) -> float | None:
        """When to report next. None if no status can be out of date."""
        return self._reported_at + tuning.QUEUE_STATUS_SECONDS if self._dirty and self._world.queues else None

    def report(self, now: float, freed_version: object) -> dict[str, QueueStatus]:
        """The new status of each Queue whose stored one is out of date, by name."""
        if self._seen != (seen := (freed_version, self._world.config_version)):
            self._seen, self._dirty = seen, True
        due = self.next_due()
        if due is None or now < due:
            return {}
        self._queue_usage.refresh()
        quota = Quota(self._world.simulator, self._configs, self._queue_usage)
        statuses = {name: self._status(queue, quota, now) for name, queue in self._world.queues.items()}
        stale = {
            name: status for name, status in statuses.items() if status != self._world.queues[name].status
        }
        self._reported_at, self._dirty = now, bool(stale)
        return stale

    def _status(self, queue: Queue, quota: Quota, now: float) -> QueueStatus:
        config, used = self._configs.queues[queue.name], self._queue_usage.used[queue.name]
        borrowed = beyond({name: used.get(name, 0) for name in config.guaranteed}, config.guaranteed)
        return QueueStatus(
            pending=self._counts[queue.name, False],
            running=self._counts[queue.name, True],
            used=_resource_list(used),
            borrowed=_resource_list(borrowed),
            use=_summary(config, used),
            failed_checkpoints=self._failed_checkpoints(queue, now),
            conditions=self._conditions(queue, quota, now),
            observed_generation=queue.generation,
        )

    def _failed_checkpoints(self, queue: Queue, now: float) -> FailedCheckpoints | None:
        if (limit := queue.spec.pause_after_failed_checkpoints) is None:
            return None
        gangs = [
            gang for gang in self._world.gangs.values() if self._configs.queue_of(gang).name == queue.name
        ]
        return count_failed_checkpoints(queue, limit, gangs, now)

    def _conditions(self, queue: Queue, quota: Quota, now: float) -> tuple[Condition, ...]:
        problem = self._overcommitment(self._configs.queues[queue.name], quota)
        reason = "GuaranteesExceedCapacity" if problem else "WithinCapacity"
        found = [_condition(queue, GUARANTEE_MET, reason, problem, now)]
        if problems := queue.spec.name_problems():
            found.append(_condition(queue, RESOURCES_KNOWN, "InvalidName", ". ".join(problems) + ".", now))
        elif absent := _not_offered(queue, quota):
            problem = f"No node offers {', '.join(absent)}."
            found.append(_condition(queue, RESOURCES_KNOWN, "NotOffered", problem, now))
        if queue.evictions_paused:
            problem = (
                "Evictions are paused until one of its gangs stores a checkpoint, or its spec is edited."
            )
            found.append(_condition(queue, EVICTIONS_ALLOWED, "CheckpointsFailed", problem, now))
        return tuple(found)

    def _overcommitment(self, config: QueueConfig, quota: Quota) -> str:
        """A sentence on guarantees that exceed the capacity. Empty if they fit."""
        queues = self._configs.queues.values()
        pools = {(), *(other.pool for other in queues if set(other.pool) <= set(config.pool))}
        for name in sorted(config.guaranteed):
            for pool in sorted(pools, key=lambda pool: (-len(pool), pool)):
                promised = sum(q.guaranteed.get(name, 0) for q in queues if set(pool) <= set(q.pool))
                size = quota.capacity(pool).get(name, 0)
                if promised > size:
                    selector = ", ".join(f"{key}={value}" for key, value in pool)
                    where = f"the nodes with {selector} have" if pool else "the cluster has"
                    sum_up = f"Guarantees add up to {describe(name, promised)}"
                    return f"{sum_up}, but {where} {format_quantity(size)}."
        return ""


def _condition(queue: Queue, kind: str, reason: str, problem: str, now: float) -> Condition:
    status = "False" if problem else "True"
    old = next((c for c in queue.status.conditions if (c.type, c.status) == (kind, status)), None)
    return Condition(
        type=kind,
        status=status,
        reason=reason,
        message=problem[:MAX_MESSAGE],
        last_transition_time=old.last_transition_time if old else float(int(now)),
        observed_generation=queue.generation,
    )


def _not_offered(queue: Queue, quota: Quota) -> list[str]:
    """The queue's extended resources and device classes of which the cluster has none."""
    devices = [name for name in queue.spec.resource_names() if "/" in name]
    return [name for name in devices if name not in quota.capacity(())]


def _resource_list(amounts: Amounts) -> dict[str, str]:
    return {name: format_quantity(amount) for name, amount in sorted(amounts.items())}


def _summary(config: QueueConfig, used: Amounts) -> str:
    bounds = {**config.guaranteed, **config.limit}
    shown = main_resources(dict.fromkeys([*bounds, *used], 1))[:3]
    parts = [
        "/".join(format_quantity(n) for n in (used.get(name, 0), bounds.get(name)) if n is not None)
        + f" {label(name).removesuffix(' devices')}"
        for name in shown
    ]
    return ", ".join(parts) or "0"
