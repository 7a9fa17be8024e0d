"""Gauges for the orders for nodes that have failed, and the queues that can place none."""

from collections.abc import Iterable, Mapping

from prometheus_client.core import GaugeMetricFamily

from tutti.model.group import PodGroup
from tutti.model.phases import Reason
from tutti.model.queue import Queue
from tutti.policy.provisioning_index import stored_problem


def order_gauges(groups: Iterable[PodGroup], queues: Mapping[str, Queue | None]) -> list[GaugeMetricFamily]:
    failed = GaugeMetricFamily(
        "tutti_gang_order_failed",
        "1 while a gang waits for nodes after an order that failed or timed out.",
        labels=["namespace", "gang", "queue", "pods", "fitting", "answer"],
    )
    for group in groups:
        order = group.status.provisioning
        if order and (last := order.last_failure) and group.status.reason == Reason.WAITING_FOR_NODES:
            outcome = (str(last.pods), str(last.fitting), last.answer or "None")
            failed.add_metric([group.namespace, group.name, group.queue, *outcome], 1)
    unavailable = GaugeMetricFamily(
        "tutti_provisioning_unavailable",
        "1 while a queue's condition CanProvision is False.",
        labels=["queue"],
    )
    for name, queue in queues.items():
        unavailable.add_metric([name], bool(queue and stored_problem(queue)))
    return [failed, unavailable]
