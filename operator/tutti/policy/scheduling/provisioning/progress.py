"""The course of one order: placed, answered, perhaps renewed, and withdrawn with a backoff."""

import math

from tutti.model.duration import format_duration
from tutti.model.phases import Reason
from tutti.model.provisioning.api import (
    MAX_DOMAINS,
    Answer,
    AnswerKind,
    Failure,
    Method,
    OrderState,
    OrderStatus,
)
from tutti.model.raw import format_time
from tutti.model.updates import updated
from tutti.policy.backoff import doubled
from tutti.policy.provisioning_index import ProvisioningIndex
from tutti.policy.scheduling.amounts import describe, main_resources
from tutti.policy.scheduling.provisioning.allowed_nodes import Selectors
from tutti.policy.scheduling.provisioning.pod_sets import Wanted
from tutti.policy.verdicts import Wait

CANNOT_START = "It could not start now even with the nodes."

# Cluster Autoscaler takes up a request in its next loop, of ten seconds.
_ANSWER_SECONDS = 60.0
# An order keeps room from other gangs, so its backoff is measured in its own timeout.
_FIRST_BACKOFF, _LONGEST_BACKOFF = 1 / 6, 4


def placed(order_id: str, wanted: Wanted, last: OrderStatus | None, now: float) -> OrderStatus:
    """A new order, which follows the `last` one of the same wait."""
    since, spec = float(math.floor(now)), wanted.spec
    order = OrderStatus(
        id=order_id,
        number=last.number + 1 if last else 1,
        failures=last.failures if last else 0,
        last_failure=last.last_failure if last else None,
        method=spec.method,
        class_name=spec.request_class,
        since=since,
        until=since + spec.timeout_seconds,
        first_since=last.first_since if last else since,
        pods=wanted.demand.minimum,
        asked=", ".join(describe(name, wanted.asked[name]) for name in main_resources(wanted.asked)),
        basis=wanted.basis,
        failed_domains=last.failed_domains if last else (),
    )
    if last and last.expects_nodes and (last.method, last.class_name) == (order.method, order.class_name):
        # An edit must not give away the nodes that have come.
        return updated(order, since=last.since, answer=renewed(last, order_id).answer)
    return order


def answered(order: OrderStatus, index: ProvisioningIndex, now: float) -> OrderStatus:
    answer = index.answer_to(order.id) or order.answer
    # An autoscaler that answers others is only busy.
    unanswered = answer is None and now >= answer_due(order) and not index.is_answered(order.class_name)
    return updated(order, answer=answer, unanswered=unanswered)


def answer_due(order: OrderStatus) -> float:
    return min(order.since + _ANSWER_SECONDS, order.until) if order.method is Method.REQUEST else math.inf


def failure(order: OrderStatus, now: float) -> str:
    """Why the order is to be withdrawn. Empty if it is not."""
    if order.answer and order.answer.kind is AnswerKind.FAILED:
        return "The order failed."
    if now >= order.until:
        return f"The order timed out after {format_duration(order.until - order.since)}."
    return ""


def needs_renewal(order: OrderStatus, *, lost_room: bool) -> bool:
    """Whether a ProvisioningRequest is to be replaced, since its autoscaler will not look at it again.

    Not while a node is starting, which the autoscaler might take for one that does not serve.
    """
    if order.method is not Method.REQUEST or order.answer is None or order.starting_nodes:
        return False
    kind = order.answer.kind
    return kind is AnswerKind.EXPIRED or (kind is AnswerKind.PROVISIONED and lost_room)


def asks_for_wrong_nodes(order: OrderStatus, asked: Selectors, allowed: Selectors) -> bool:
    """Whether the order allows nodes that are closed by now, or waits in vain while others have opened."""
    is_served = order.answer is not None and order.answer.kind is AnswerKind.PROVISIONED
    is_wrong = not set(allowed) <= set(asked) if is_served else set(allowed) != set(asked)
    return is_wrong and not order.starting_nodes


def renewed(order: OrderStatus, order_id: str) -> OrderStatus:
    answer = order.answer and Answer(kind=AnswerKind.ACCEPTED, message="Tutti has renewed the request")
    return updated(order, id=order_id, answer=answer)


def withdrawn(order: OrderStatus, cause: str, now: float, doublings: int = 0) -> OrderStatus:
    """An order that has not failed gets a backoff too, or a cause that comes and goes would make it flap."""
    timeout = order.until - order.since
    backoff = doubled(timeout * _FIRST_BACKOFF, doublings, timeout * _LONGEST_BACKOFF)
    return updated(
        order, state=OrderState.WITHDRAWN, cause=cause, until=math.ceil(now + backoff), idle_gpus=0
    )


def failed(order: OrderStatus, cause: str, now: float) -> OrderStatus:
    """Withdrawn, so that the next order tries another domain, or after any domain the best one again."""
    domains = (*order.failed_domains, order.domain)[-MAX_DOMAINS:] if order.domain else ()
    outcome = Failure(
        pods=order.pods, fitting=order.fitting, answer=order.answer.kind if order.answer else None
    )
    order = withdrawn(order, cause, now, doublings=order.failures)
    return updated(order, failed_domains=domains, failures=order.failures + 1, last_failure=outcome)


def wait_of(order: OrderStatus, now: float) -> Wait:
    facts = f"{order.describe_asked()} {order.describe_arrived()} {order.describe_answer()}"
    ended = f"Its last order was withdrawn for this reason: {order.cause}"
    if order.is_open:
        message = f"It waits for nodes until {format_time(order.until)}. {facts}"
    elif now < order.until:
        message = f"It asks for nodes again at {format_time(order.until)}. {ended} {facts}"
    else:
        message = f"It asks for no more nodes while some are starting. {ended} {facts}"
    return Wait(Reason.WAITING_FOR_NODES, message)
