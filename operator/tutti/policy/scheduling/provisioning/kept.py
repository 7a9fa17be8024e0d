"""The trials in which the room and the quota of orders count as used, for the rest of one cycle."""

from contextlib import ExitStack
from typing import NamedTuple

from tutti.fit.demand import NoFit
from tutti.model.placement import Assignment
from tutti.policy.scheduling.amounts import Amounts, main_resources
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.requests.queue_config import mention
from tutti.policy.scheduling.requests.staged_fit import assumed


class _Entry(NamedTuple):
    queued: QueuedGang
    pods: int
    is_charged: bool
    trial: ExitStack


class Kept:
    def __init__(self, context: CycleContext) -> None:
        self._context = context
        self._entries: dict[str, _Entry] = {}

    def __contains__(self, uid: str) -> bool:
        return uid in self._entries

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add(self, queued: QueuedGang, room: tuple[Assignment, ...], need: Amounts | None = None) -> None:
        """Assume the gang's room, and charge `need` to its queue."""
        usage, trial = self._context.queue_usage, ExitStack()
        self._entries[queued.uid] = _Entry(queued, len(room), need is not None, trial)
        if room:
            trial.enter_context(assumed(self._context.world.simulator, f"order/{queued.uid}", room))
        if need is not None:
            trial.enter_context(usage.charged(queued.request, usage.added_by(queued.request, need)))

    def release(self, uid: str) -> None:
        self._entries.pop(uid).trial.close()

    def release_all(self) -> dict[str, int]:
        """Returns, by gang UID, for how many pods there was room."""
        counts = {uid: entry.pods for uid, entry in self._entries.items()}
        for uid in reversed(counts):
            self.release(uid)
        return counts

    def room_note(self, queued: QueuedGang) -> str:
        """Names a gang whose room this one lacks, since nothing in the cluster shows it as used."""
        if self._entries and isinstance(queued.fit_failure, NoFit) and queued.fit_failure.ever:
            for other, pods, _, _ in self._entries.values():
                if pods and not set(main_resources(other.need)).isdisjoint(main_resources(queued.need)):
                    who = mention(other.request.gang, other.request.queue, queued.request.gang)
                    return f"Room that is kept for {who}, which waits for more nodes, counts as used."
        return ""

    def quota_note(self, queued: QueuedGang) -> str:
        path = set(queued.request.queue.path)
        charged = (entry.queued.request.queue for entry in self._entries.values() if entry.is_charged)
        is_shared = any(path.intersection(queue.path) for queue in charged)
        return "What is on order for gangs ahead of it counts as used." if is_shared else ""
