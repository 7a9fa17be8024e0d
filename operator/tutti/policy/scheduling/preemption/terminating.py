"""The pods that are going away anyway. Preemption counts their capacity as free, unless they are stuck."""

import math
from collections.abc import Mapping, Sequence

from tutti.model.gang import Gang
from tutti.model.gang_status import Notice
from tutti.model.pods import Pod
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.preemption.notices import occupying_under
from tutti.policy.scheduling.quota.holders import Holder, is_ending

# A pod may be saving a large checkpoint as it ends. After this long it is taken to be stuck.
_TERMINATION_TIMEOUT_SECONDS = 3600.0
# How long Kubernetes may take to deallocate the claims of a pod that has ended.
DEALLOCATION_TIMEOUT_SECONDS = 600.0


class TerminatingPods:
    """Tracks which gangs have terminating pods, and since when each such pod has been counted on."""

    def __init__(self) -> None:
        self._gangs: set[str] = set()
        self._since: dict[str, float] = {}
        self.next_stuck_at = math.inf
        """When the first of the pods that `holders` last returned will count as stuck."""

    def observe(self, uid: str, gang: Gang | None) -> None:
        if gang and (is_ending(gang) or any(pod.deleting and pod.occupies for pod in gang.pods)):
            self._gangs.add(uid)
        else:
            self._gangs.discard(uid)

    def holders(
        self, context: CycleContext, for_uid: str, evicting: Mapping[str, Notice], in_the_way: Sequence[Pod]
    ) -> list[Holder]:
        """What will be freed with no further eviction. `evicting` are the victims of the gang `for_uid`."""
        usage, holders, seen = context.queue_usage, [], set[str]()
        self.next_stuck_at = math.inf
        gone = self._since.keys() - {pod.uid for pod in context.lingering.pods}
        for uid in gone - context.world.pods.unfinished:
            del self._since[uid]
        for uid in sorted({*self._gangs, *evicting}):
            if (holder := usage.holders.get(uid)) is None or holder.gang is None:
                continue
            seen.update(pod.uid for pod in holder.pods)
            if uid in evicting:
                going = occupying_under(evicting[uid], holder.gang)
            else:
                going = [pod for pod in holder.pods if pod.deleting or is_ending(holder.gang)]
            if going := self._not_stuck(context, going):
                is_whole = len(going) == len(holder.pods) and uid != for_uid
                holders.append(holder if is_whole else usage.part(going, holder))
        for holder in context.ordinary_usage.terminating.values():
            if len(self._not_stuck(context, holder.pods)) == len(holder.pods):
                seen.update(pod.uid for pod in holder.pods)
                holders.append(holder)
        if others := self._not_stuck(context, [p for p in in_the_way if p.deleting and p.uid not in seen]):
            holders.append(usage.part(others))
        if ended := self._not_stuck(context, context.lingering.pods, DEALLOCATION_TIMEOUT_SECONDS):
            holders.append(Holder(tuple(ended), {}))
        return holders

    def _not_stuck(
        self, context: CycleContext, pods: Sequence[Pod], timeout: float = _TERMINATION_TIMEOUT_SECONDS
    ) -> list[Pod]:
        ends = [self._since.setdefault(pod.uid, context.now) + timeout for pod in pods]
        self.next_stuck_at = min([self.next_stuck_at, *(end for end in ends if context.now < end)])
        return [pod for pod, end in zip(pods, ends, strict=True) if context.now < end]
