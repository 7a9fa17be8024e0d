"""The loop that keeps the objects of orders as the stored statuses want them, and reports the answers."""

import asyncio
import math
import time
from collections.abc import Callable, Container

import structlog

from tutti.cluster.client import ApiError, Client
from tutti.cluster.informers import Informers
from tutti.model.group import PodGroup
from tutti.model.provisioning.api import Answer, AnswerKind, Method, OrderState, OrderStatus
from tutti.model.provisioning.orders import Answers, Order, Orders, Support
from tutti.model.queue import Queue
from tutti.model.resources import PODS
from tutti.runtime.provisioning.objects import sweep
from tutti.runtime.provisioning.placeholders import Placeholders, remove_claim_copies
from tutti.runtime.provisioning.requests import Requests
from tutti.runtime.provisioning.support import problem_of
from tutti.runtime.settings import Settings
from tutti.runtime.tasks import wait_for

log = structlog.get_logger()

POLL_SECONDS = 2.0
SUPPORT_SECONDS = 10.0
# A write that seemed to fail, or an earlier leader's, may land after the cleaning that followed it.
SWEEP_SECONDS = 60.0
_GATHER_SECONDS = 0.1


class OrderReconciler:
    def __init__(
        self, informers: Informers, settings: Settings, report: Callable[[object, object], None]
    ) -> None:
        """`report` gets the old and the new `Answers` or `Support` at each change."""
        self._informers, self._client, self._home = informers, informers.client, settings.namespace
        self._report = report
        self._requests = Requests(self._client, settings.placeholder_image)
        self._placeholders = Placeholders(informers, settings.namespace, settings.placeholder_image)
        self._orders, self._changed = Orders(), asyncio.Event()
        self._stored: dict[str, OrderStatus] = {}
        """By ID: the stored orders that are not withdrawn."""
        self._refusals: dict[str, Answer] = {}
        """By ID: why the API server refused an order's objects."""
        self._placing: dict[str, asyncio.Task[None]] = {}
        """By ID. Each order has its own task, so that a large one holds up no other, and no deletion."""
        self._events: dict[str, Answer] = {}
        self._reported: dict[type, object] = {}
        self._support_due = self._events_due = -math.inf
        self._sweep_until = time.monotonic()
        """Until then, objects may be left although no order is stored."""

    def update(self, orders: Orders) -> None:
        self._orders = orders
        self._changed.set()

    async def run(self) -> None:
        unsubscribe = self._informers.subscribe(self._on_change)
        try:
            while True:
                self._changed.clear()
                busy = await self._try_to_reconcile()
                await asyncio.sleep(_GATHER_SECONDS)
                await wait_for(self._changed, POLL_SECONDS if busy else SUPPORT_SECONDS)
        finally:
            unsubscribe()
            self._stop_placing(except_for=())

    def _on_change(self, old: object, new: object) -> None:
        before, after = _standing_order(old), _standing_order(new)
        if before:
            self._stored.pop(before.id, None)
        if after:
            self._stored[after.id] = after
        if (before and (before.id, before.state)) != (after and (after.id, after.state)):
            self._sweep_until = time.monotonic() + SWEEP_SECONDS
            self._changed.set()
        if isinstance(new, Queue) and _method(new) != _method(old):
            self._support_due = -math.inf
            self._changed.set()
        if self._placeholders.observe(old, new):
            self._changed.set()

    async def _try_to_reconcile(self) -> bool:
        """Returns whether to look again soon."""
        try:
            await self._reconcile()
        except ApiError as error:
            log.warning("orders for nodes are not up to date", cause=error.message)
            return True
        except Exception:  # admission must go on
            log.exception("orders for nodes are not up to date")
            return True
        return bool(self._stored)

    async def _reconcile(self) -> None:
        began = time.monotonic()
        self._stop_placing(except_for=self._to_place())
        placeholders = {id for id, order in self._stored.items() if order.is_open}
        await self._placeholders.remove_all_but(placeholders, self._orders)
        await self._check_support(began)
        if not self._stored and self._sweep_until == -math.inf:
            return
        copies = await remove_claim_copies(self._client, self._home, placeholders)
        await self._requests.remove_all_but(set(self._stored))
        for id, order in self._to_place().items():
            if id not in self._placing:
                self._placing[id] = asyncio.create_task(self._place(order, copies))
        await self._report_answers(began)
        if began > self._sweep_until:
            self._sweep_until = -math.inf

    def _to_place(self) -> dict[str, Order]:
        """By ID: the orders whose missing objects are to be made now."""
        return {
            order.id: order
            for order in self._orders.open
            if (stored := self._stored.get(order.id)) and stored.is_open and order.id not in self._refusals
            # Nothing is made for ever, even if no pass should withdraw the order.
            if time.time() < stored.until
            if order.spec.method is Method.REQUEST or (self._orders.clearing is None and not order.paused)
        }

    def _stop_placing(self, except_for: Container[str]) -> None:
        for id, task in list(self._placing.items()):
            if task.done() or id not in except_for:
                self._placing.pop(id).cancel()

    async def _place(self, order: Order, copies: set[str]) -> None:
        try:
            if order.spec.method is Method.REQUEST:
                await self._requests.place(order)
            else:
                await self._placeholders.place(order, copies)
        except ApiError as error:
            log.warning("order not placed", gang=f"{order.namespace}/{order.gang}", cause=error.message)
            if not error.transient:
                self._refusals[order.id] = Answer(kind=AnswerKind.FAILED, message=error.message)
                self._changed.set()
        except Exception:
            log.exception("order not placed", gang=f"{order.namespace}/{order.gang}")

    async def _report_answers(self, now: float) -> None:
        if now >= self._events_due and any(o.method is Method.PLACEHOLDERS for o in self._stored.values()):
            self._events, self._events_due = await self._placeholders.answers(), now + POLL_SECONDS
        self._refusals = {id: answer for id, answer in self._refusals.items() if id in self._stored}
        answers = self._events | self._requests.answers() | self._refusals
        self._publish(Answers({id: answer for id, answer in answers.items() if id in self._stored}))

    async def _check_support(self, now: float) -> None:
        if now < self._support_due:
            return
        self._support_due = now + SUPPORT_SECONDS
        if any(map(_method, self._informers.queues.values())):
            problems = {method: await problem_of(self._client, method, self._home) for method in Method}
            self._publish(Support({method: problem for method, problem in problems.items() if problem}))

    def _publish(self, value: Answers | Support) -> None:
        if (old := self._reported.get(type(value))) != value:
            self._reported[type(value)] = value
            self._report(old, value)


async def remove_all_orders(client: Client, home: str) -> None:
    """Delete the objects of every order, so that no node is added or kept for one."""
    await sweep(client, PODS, home, ())
    await remove_claim_copies(client, home, ())
    await Requests(client).remove_all_but(())


def _standing_order(value: object) -> OrderStatus | None:
    order = value.status.provisioning if isinstance(value, PodGroup) and not value.deleting else None
    return order if order and order.state is not OrderState.WITHDRAWN else None


def _method(value: object) -> Method | None:
    return value.spec.provisioning.method if isinstance(value, Queue) and value.spec.provisioning else None
