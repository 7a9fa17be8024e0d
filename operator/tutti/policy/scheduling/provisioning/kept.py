"""The trials in which the room and the quota of orders count as used, for the rest of one cycle."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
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
        self._unserved: list[tuple[QueuedGang, Amounts]] = []

    def __contains__(self, uid: str) -> bool:
        return uid in self._entries

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add(self, queued: QueuedGang, room: tuple[Assignment, ...], need: Amounts | None = None) -> None:
        """Assume the gang's room, and charge `need` to its queue."""
        trial = ExitStack()
        self._entries[queued.uid] = _Entry(queued, len(room), need is not None, trial)
        if room:
            trial.enter_context(assumed(self._context.world.simulator, f"order/{queued.uid}", room))
        if need is not None:
            trial.enter_context(self._charged(queued, need))

    def add_unserved(self, queued: QueuedGang, need: Amounts) -> None:
        """Note an order for which no node is on its way. It counts only against further orders."""
        self._unserved.append((queued, need))

    @contextmanager
    def with_unserved(self) -> Iterator[None]:
        """A trial in which those orders are charged too, as an autoscaler may yet serve them."""
        with ExitStack() as trial:
            for queued, need in self._unserved:
                trial.enter_context(self._charged(queued, need))
            yield

    def _charged(self, queued: QueuedGang, need: Amounts) -> AbstractContextManager[None]:
        usage = self._context.queue_usage
        return usage.ordered(queued.request, usage.added_by(queued.request, need))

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

    def quota_note(self, queued: QueuedGang, *, with_unserved: bool = False) -> str:
        path = set(queued.request.queue.path)
        charged = [entry.queued for entry in self._entries.values() if entry.is_charged]
        charged += [other for other, _ in self._unserved if with_unserved]
        is_shared = any(path.intersection(other.request.queue.path) for other in charged)
        return "What is on order for gangs ahead of it counts as used." if is_shared else ""
