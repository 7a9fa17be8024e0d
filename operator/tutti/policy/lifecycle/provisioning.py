"""Stores a gang's order for nodes, and records each turn that it takes in Events and the timeline."""

from tutti.model.phases import ACTIVE, ORDER_STAGES, Phase, Stage
from tutti.model.provisioning.api import OrderState, OrderStatus
from tutti.policy.lifecycle.context import StepContext

# Orders may fail for days, and must not push the gang's submission out of the timeline.
_MOST_ENTRIES = 7


def follow_verdict(context: StepContext, order: OrderStatus | None) -> None:
    stored, phase = context.status.provisioning, context.status.phase
    if phase is not Phase.PENDING and phase not in ACTIVE:
        order = None
    elif stored and stored.state is OrderState.USED and (order is None or order.id == stored.id):
        # The booking keeps the autoscaler off the nodes until the members do.
        order = stored if any(not pod.node for pod in context.gang.placed) else None
    if order == stored:
        return
    context.set(provisioning=order)
    if order is None or (stored and (stored.number, stored.state) == (order.number, order.state)):
        return
    if order.is_open:
        _record(context, Stage.NODES_ORDERED, order.describe_asked())
    else:
        detail = f"{order.cause} {order.describe_arrived()} {order.describe_answer()}"
        _record(context, Stage.ORDER_WITHDRAWN, detail, warning=True)


def note_admission(context: StepContext, order: OrderStatus | None) -> None:
    """Close the order that a committed placement has made use of."""
    if order is None:
        return
    context.set(provisioning=order)
    answer = f" {order.describe_answer()}" if order.answer else ""
    if order.new_nodes:
        _record(context, Stage.NODES_ARRIVED, order.describe_arrived() + answer)
    else:
        _record(context, Stage.ORDER_WITHDRAWN, f"It found room on nodes that were there before.{answer}")


def _record(context: StepContext, stage: Stage, detail: str, *, warning: bool = False) -> None:
    context.announce(stage, detail, warning=warning)
    if context.status.phase is Phase.PENDING:
        context.record_stage(stage, detail=detail)
        timeline, attempt = context.status.timeline, context.status.attempt
        own = [entry for entry in timeline if entry.stage in ORDER_STAGES and entry.attempt == attempt]
        context.set(timeline=tuple(entry for entry in timeline if entry not in own[:-_MOST_ENTRIES]))
