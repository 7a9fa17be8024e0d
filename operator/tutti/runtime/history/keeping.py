"""Puts the parts of history together, for one leader's term."""

import asyncio
import os
from collections.abc import Callable

from tutti.cluster.client import Client
from tutti.cluster.evidence.expiry import expire_evidence
from tutti.cluster.history.batches import BatchStore
from tutti.cluster.history.store import Store
from tutti.cluster.informers import Informers
from tutti.cluster.write_throttle import WriteThrottle
from tutti.model.history.ordinary_pods import OrdinaryPodAccounts
from tutti.model.outages import Outages
from tutti.model.queue_rules import EarlierSpending
from tutti.runtime.history.earlier_spending import follow_budgets
from tutti.runtime.history.queries import Queries
from tutti.runtime.history.recorder import Recorder
from tutti.runtime.metrics.registry import Metrics
from tutti.runtime.settings import Settings

POSTGRES_URI = "TUTTI_POSTGRES_URI"
"""An environment variable, and no setting, because settings are saved in evidence that tenants read."""


def store_for(client: Client) -> Store:
    if not (uri := os.environ.get(POSTGRES_URI)):
        return BatchStore(client)
    from tutti.cluster.history.postgres import PostgresStore

    return PostgresStore(uri, BatchStore(client))


async def keep_history(
    informers: Informers,
    metrics: Metrics,
    settings: Settings,
    outages: Callable[[], Outages],
    throttle: WriteThrottle,
    ordinary_pods: OrdinaryPodAccounts,
    deliver: Callable[[EarlierSpending], None],
) -> None:
    client, retention = informers.client, settings.history_retention_seconds
    store = store_for(client)
    recorder = Recorder(
        store, informers.groups, metrics.history, retention, outages, throttle.give_way, ordinary_pods
    )
    async with asyncio.TaskGroup() as loops:
        loops.create_task(recorder.run())
        loops.create_task(Queries(client, recorder).run())
        loops.create_task(follow_budgets(informers.queues, recorder, deliver))
        loops.create_task(expire_evidence(client, informers.groups))
