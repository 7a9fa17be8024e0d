"""The status of each Queue."""

from collections import Counter

from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE, Phase
from tutti.model.provisioning.api import CAN_PROVISION
from tutti.model.quantity import format_quantity
from tutti.model.queue import RESOURCES_KNOWN, VALID, FailedCheckpoints, Queue, QueueStatus
from tutti.model.queue_rules import Flavor, FlavorStatus
from tutti.model.schema import MAX_MESSAGE, Condition
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.amounts import (
    Amounts,
    Pool,
    beyond,
    describe,
    flavor_key,
    is_flavor_key,
    label,
    main_resources,
    pool_of,
    total,
    without_flavors,
)
from tutti.policy.scheduling.conditions import condition
from tutti.policy.scheduling.quota.failed_checkpoints import count_failed_checkpoints
from tutti.policy.scheduling.quota.gpu_time import GpuTimes, describe_exhausted
from tutti.policy.scheduling.quota.limits import Quota
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.levels import Level
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.world import World

GUARANTEE_MET = "GuaranteeMet"
WITHIN_BUDGET = "WithinBudget"
EVICTIONS_ALLOWED = "EvictionsAllowed"


class QueueReporter:
    """Reports at most once a second, and only while something changes or a write has not landed."""

    def __init__(
        self, world: World, configs: QueueConfigs, queue_usage: QueueUsage, gpu_times: GpuTimes
    ) -> None:
        self._world, self._configs, self._queue_usage = world, configs, queue_usage
        self._gpu_times = gpu_times
        self._states: dict[str, list[tuple[str, bool]]] = {}
        self._counts: Counter[tuple[str, bool]] = Counter()
        """How many gangs there are, by each queue that they count in and by whether they are admitted."""
        self._promised: dict[Pool, Amounts] = {}
        """For one report: the sum of the guarantees on each pool."""
        self._cluster: object = None
        self._current: dict[str, object] = {}
        """By queue, the inputs at the last report, if its stored status was right then."""
        self._gangs_version = 0
        """Rises when a gang changes in a way that a status shows, other than in what it uses."""
        self._seen: object = None
        self._current_at: object = None
        """The versions at the last report, if every stored status was right then."""
        self._reported_at = float("-inf")
        self._dirty = True

    def invalidate(self) -> None:
        self._dirty = True

    def observe(self, uid: str, gang: Gang | None) -> None:
        self._dirty = True
        old = self._states.pop(uid, None)
        for state in old or ():
            self._counts[state] -= 1
            if not self._counts[state]:
                del self._counts[state]
        if gang and (gang.status.phase is Phase.PENDING or gang.status.phase in ACTIVE):
            self._states[uid] = [
                (name, gang.status.phase in ACTIVE) for name in self._configs.queue_of(gang).path
            ]
            self._counts.update(self._states[uid])
        may_count = gang and self._configs.queue_of(gang).spec.pause_after_failed_checkpoints
        if may_count or old != self._states.get(uid):
            self._gangs_version += 1

    def next_due(self) -> float | None:
        """When to report next. None if no status can be out of date."""
        return self._reported_at + tuning.QUEUE_STATUS_SECONDS if self._dirty and self._world.queues else None

    def report(self, now: float, freed_version: object) -> dict[str, QueueStatus]:
        """The new status of each Queue whose stored one is out of date, by name."""
        provisioning = (self._world.provisioning.version, self._world.provisioning.orders_version)
        versions = (self._world.config_version, self._gpu_times.version, provisioning)
        if self._seen != (seen := (freed_version, versions)):
            self._seen, self._dirty = seen, True
        due = self.next_due()
        if due is None or now < due:
            return {}
        self._queue_usage.refresh()
        # A long line of gangs has its messages reworded for many minutes, which changes no queue.
        if self._current_at == (at := (seen, self._gangs_version, self._queue_usage.measured_version)):
            self._reported_at, self._dirty = now, False
            return {}
        quota = Quota(self._world.simulator, self._configs, self._queue_usage)
        self._promised.clear()
        cluster = (self._configs.levels, [quota.capacity(pool) for pool in self._configs.levels.pools])
        inputs = {name: self._inputs(queue, quota) for name, queue in self._world.queues.items()}
        current = self._current if cluster == self._cluster else {}
        statuses = {
            name: self._status(queue, quota, now)
            for name, queue in self._world.queues.items()
            if inputs[name] != current.get(name) or queue.spec.pause_after_failed_checkpoints
        }
        stale = {
            name: status for name, status in statuses.items() if status != self._world.queues[name].status
        }
        self._reported_at, self._dirty, self._current_at = now, bool(stale), None if stale else at
        self._cluster, self._current = cluster, {name: inputs[name] for name in inputs.keys() - stale.keys()}
        return stale

    def _inputs(self, queue: Queue, quota: Quota) -> object:
        """All that the queue's status depends on, but the tree, the capacity and failed checkpoints."""
        name, times = queue.name, self._gpu_times
        counts = (self._counts[name, False], self._counts[name, True])
        used, fault = dict(self._queue_usage.used[name]), quota.fault(self._configs.queues[name])
        ordering = queue.spec.provisioning and self._world.provisioning.problem(queue)
        return (queue, counts, used, fault, ordering, times.counts.get(name), times.exhausted.get(name))

    def _status(self, queue: Queue, quota: Quota, now: float) -> QueueStatus:
        level, used = self._configs.levels.by_name[queue.name], self._queue_usage.used[queue.name]
        borrowed = beyond({name: used.get(name, 0) for name in level.promised}, level.promised)
        flavors = tuple(_flavor_status(flavor, used, borrowed) for flavor in queue.spec.flavors or ())
        return QueueStatus(
            pending=self._counts[queue.name, False],
            running=self._counts[queue.name, True],
            used=_resource_list(without_flavors(used)),
            borrowed=_resource_list(without_flavors(borrowed)),
            use=_summary(level, used),
            flavors=flavors or None,
            gpu_time=self._gpu_times.counts.get(queue.name),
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
        config, level = self._configs.queues[queue.name], self._configs.levels.by_name[queue.name]
        problem = self._overcommitment(level, quota)
        reason = "GuaranteesExceedCapacity" if problem else "WithinCapacity"
        found = [_condition(queue, GUARANTEE_MET, reason, problem, now)]
        if fault := quota.fault(config):
            found.append(_condition(queue, VALID, fault.reason, fault.message, now))
        if level.budget:
            renewed_at = self._gpu_times.exhausted.get(queue.name)
            problem = describe_exhausted(queue.name, level.budget, renewed_at) if renewed_at else ""
            found.append(
                _condition(queue, WITHIN_BUDGET, "BudgetExhausted" if problem else "BudgetLeft", problem, now)
            )
        if problems := queue.spec.name_problems():
            found.append(_condition(queue, RESOURCES_KNOWN, "InvalidName", ". ".join(problems) + ".", now))
        elif not queue.spec.provisioning and (absent := _not_offered(queue, quota)):
            problem = f"No node offers {', '.join(absent)}."
            found.append(_condition(queue, RESOURCES_KNOWN, "NotOffered", problem, now))
        if queue.spec.provisioning:
            reason, problem = self._world.provisioning.problem(queue) or ("Available", "")
            found.append(_condition(queue, CAN_PROVISION, reason, problem, now))
        if queue.evictions_paused:
            problem = (
                "Evictions are paused until one of its gangs stores a checkpoint, or its spec is edited."
            )
            found.append(_condition(queue, EVICTIONS_ALLOWED, "CheckpointsFailed", problem, now))
        return tuple(found)

    def _overcommitment(self, level: Level, quota: Quota) -> str:
        """A sentence on guarantees that exceed the capacity. Empty if they fit."""
        levels = self._configs.levels
        pools = [pool for pool in levels.pools if set(pool) <= set(level.pool)]
        for name in sorted(level.promised):
            for pool in sorted(pools, key=lambda pool: (-len(pool), pool)):
                if pool not in self._promised:
                    self._promised[pool] = total(each.promised for each in levels.confined_to(pool))
                promised = self._promised[pool].get(name, 0)
                size = quota.capacity(pool).get(name, 0)
                if promised > size:
                    selector = ", ".join(f"{key}={value}" for key, value in pool)
                    where = f"the nodes with {selector} have" if pool else "the cluster has"
                    where = "those nodes have" if is_flavor_key(name) and not pool else where
                    sum_up = f"Guarantees add up to {describe(name, promised)}"
                    return f"{sum_up}, but {where} {format_quantity(size)}."
        return ""


def _condition(queue: Queue, kind: str, reason: str, problem: str, now: float) -> Condition:
    return condition(queue, kind, reason, problem[:MAX_MESSAGE], now)


def _not_offered(queue: Queue, quota: Quota) -> list[str]:
    """The queue's extended resources and device classes of which the cluster has none."""
    devices = [name for name in queue.spec.resource_names() if "/" in name]
    return [name for name in devices if name not in quota.capacity(())]


def _resource_list(amounts: Amounts) -> dict[str, str]:
    return {name: format_quantity(amount) for name, amount in sorted(amounts.items())}


def _flavor_status(flavor: Flavor, used: Amounts, borrowed: Amounts) -> FlavorStatus:
    pool, named = pool_of(flavor.node_selector), (*(flavor.guaranteed or ()), *(flavor.limit or ()))

    def there(amounts: Amounts) -> dict[str, str]:
        return _resource_list({name: n for name in named if (n := amounts.get(flavor_key(name, pool)))})

    return FlavorStatus(name=flavor.name, used=there(used), borrowed=there(borrowed))


def _summary(level: Level, used: Amounts) -> str:
    bounds = {**level.promised, **level.limit}
    shown = main_resources(dict.fromkeys([*bounds, *used], 1))[:3]
    parts = [
        "/".join(format_quantity(n) for n in (used.get(name, 0), bounds.get(name)) if n is not None)
        + f" {label(name).removesuffix(' devices')}"
        for name in shown
    ]
    return ", ".join(parts) or "0"
