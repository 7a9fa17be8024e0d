"""Charges the pods outside gangs to the queue that their namespace names.

They are unreclaimable. Preempting one frees no quota in any trial, because its controller may put a
replacement on another node at once, and Tutti does not hold that back.
"""

from collections import defaultdict
from dataclasses import replace

from tutti.policy.ordinary_pods import PodSet
from tutti.policy.scheduling.amounts import Amounts, add
from tutti.policy.scheduling.quota.holders import Holder
from tutti.policy.scheduling.quota.usage import QueueUsage
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.world import World


class OrdinaryUsage:
    def __init__(self, world: World, configs: QueueConfigs, queue_usage: QueueUsage) -> None:
        self._index, self._configs, self._queue_usage = world.ordinary_pods, configs, queue_usage
        self._follower, self._queues = world.ordinary_pods.follow(), configs.queues
        self._used: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self.terminating: dict[PodSet, Holder] = {}

    def used(self, queue: str) -> Amounts:
        """What the pods of the namespaces that name this very queue hold."""
        return self._used.get(queue, {})

    def refresh(self) -> bool:
        """Measure the pods that have changed. Returns whether any queue is charged differently."""
        changed, holders, differs = self._follower.changed, self._queue_usage.ordinary, False
        if self._queues is not self._configs.queues:
            self._queues = self._configs.queues
            changed.update(holders)
        while changed:
            key = changed.pop()
            old, new = holders.get(key), self._holder(key)
            self._queue_usage.set_ordinary(key, new)
            self.terminating.pop(key, None)
            if new and key.deleting:
                self.terminating[key] = new
            if _charge(old) != _charge(new):
                differs = True
                self._count(old, -1)
                self._count(new, 1)
        return differs

    def _holder(self, key: PodSet) -> Holder | None:
        name, pods = self._index.queue_of(key.namespace), self._index.pods_in(key)
        if not (name and pods):
            return None
        return replace(self._queue_usage.part(pods), queue=self._configs.named(name))

    def _count(self, holder: Holder | None, sign: int) -> None:
        if holder and holder.queue:
            add(self._used[holder.queue.name], holder.usage, sign)
            if not self._used[holder.queue.name]:
                del self._used[holder.queue.name]


def _charge(holder: Holder | None) -> object:
    return holder and holder.queue and (holder.queue.name, holder.usage)
