"""The orders, between one cycle and the next."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from tutti.model.needs import Needs
from tutti.model.pods import Pod
from tutti.model.provisioning.api import OrderState, OrderStatus
from tutti.model.provisioning.orders import Order, Orders
from tutti.policy.provisioning_index import users_of
from tutti.policy.scheduling.amounts import Pool
from tutti.policy.scheduling.provisioning import progress
from tutti.policy.scheduling.provisioning.allowed_nodes import Selectors
from tutti.policy.scheduling.provisioning.pod_sets import Wanted
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.requests.request import Purpose, is_schedulable
from tutti.policy.scheduling.verdict_throttle import VerdictThrottle
from tutti.policy.world import World

ORDERING_PURPOSES = (Purpose.START, Purpose.REPLENISH)


@dataclass
class Tracked:
    """What is known of one gang beside its order's status. A new leader does without it."""

    queued: QueuedGang | None = None
    wanted: Wanted | None = None
    """Computed for `queued`."""
    order: Order | None = None
    allowed: Selectors | None = None
    """What the nodes had to match when the autoscaler was asked."""
    lost_room: bool = False
    """Since the autoscaler was asked, something has taken room that it may have counted on."""
    deferred_until: float | None = None
    """How long the gang counts on room that is about to be freed."""


class Provisioner:
    def __init__(self, world: World, verdicts: VerdictThrottle, new_id: Callable[[], str]) -> None:
        self._world, self._verdicts, self.new_id = world, verdicts, new_id
        self.statuses: dict[str, OrderStatus] = {}
        self.open: dict[str, OrderStatus] = {}
        """By gang UID: those of `statuses` that are open."""
        self.tracked: dict[str, Tracked] = {}
        self.clearing: dict[str, frozenset[str]] = {}
        """By the UID of a gang that is about to start: the nodes that must be free of placeholders."""
        self.kept: dict[str, int] = {}
        """By gang UID: for how many pods the last cycle kept room."""
        for uid, gang in world.gangs.items():
            if (stored := gang.status.provisioning) and stored.state is not OrderState.USED:
                self.set(uid, stored)

    def set(self, uid: str, status: OrderStatus | None) -> None:
        if status == self.statuses.get(uid):
            return
        for index, belongs in ((self.statuses, True), (self.open, status and status.is_open)):
            index.pop(uid, None)
            if status and belongs:
                index[uid] = status
        if uid in self._world.gangs:
            self._verdicts.set_order(uid, status)

    def observe(self, changed: Iterable[str], pending: Mapping[str, QueuedGang], now: float) -> None:
        """End the orders of those changed gangs that no cycle will come to."""
        world = self._world
        for uid in changed if self.statuses or self.tracked or self.clearing else ():
            gang, queued, status = world.gangs.get(uid), pending.get(uid), self.statuses.get(uid)
            if uid not in pending and uid not in world.in_flight:
                self.clearing.pop(uid, None)
            if gang and (uid in world.busy or any(pod.placement for pod in gang.waiting)):
                continue
            stored = gang.status.provisioning if gang else None
            used = stored and status and stored.state is OrderState.USED and stored.id == status.id
            satisfied = (
                queued.request.purpose not in ORDERING_PURPOSES if queued else gang and not gang.waiting
            )
            if gang is None or used or satisfied or not is_schedulable(gang):
                self.tracked.pop(uid, None)
                self.set(uid, None)
            elif not queued and status and status.is_open:
                self.set(uid, progress.withdrawn(status, progress.CANNOT_START, now))

    def growing_pools(self, pending: Mapping[str, QueuedGang]) -> frozenset[Pool]:
        """The pools in which some gang expects nodes."""
        expecting = (uid for uid, status in self.open.items() if status.expects_nodes and uid in pending)
        return frozenset(pending[uid].request.queue.pool for uid in expecting)

    @contextmanager
    def without_placeholders(self) -> Iterator[None]:
        """A trial in which no placeholder exists, nor the claim of one that has gone, unless it is stuck."""
        index = self._world.provisioning
        uids = {pod.uid for pod in index.placeholders}.union(*map(users_of, index.claims))
        with self._world.simulator.without(Pod(uid, "", "", {}, Needs()) for uid in uids):
            yield

    def orders(self) -> Orders:
        """What the runtime is to make now. A gang that is being placed needs nothing more."""
        found = (
            tracked.order
            for uid, status in sorted(self.open.items())
            if (tracked := self.tracked.get(uid)) and uid not in self._world.busy
            if tracked.order and tracked.order.id == status.id
        )
        return Orders(tuple(found), frozenset().union(*self.clearing.values()) if self.clearing else None)
