"""Checks for quotas that were meant to apply and do not."""

from tutti.cli.doctor.findings import Finding, Findings, Level
from tutti.cluster.client import Client
from tutti.cluster.served import serves
from tutti.cluster.workloads.catalog import GROUP_ADAPTERS
from tutti.cluster.workloads.foreign_queues import read_caps
from tutti.model import names
from tutti.model.queue import RESOURCES_KNOWN, VALID, Queue
from tutti.model.resources import NAMESPACES, QUEUES
from tutti.runtime.webhooks.pods import ADOPT_MODES


async def quotas(client: Client) -> Findings:
    if not await serves(client, QUEUES):
        return
    queues = {queue.name: queue for queue in map(Queue.from_json, await client.items(QUEUES))}
    for queue in queues.values():
        reported = [each.message for each in queue.status.conditions if each.type == RESOURCES_KNOWN]
        for problem in queue.spec.name_problems() or reported:
            fix = f"Check the names with `kubectl edit queues.tutti.dev {queue.name}`."
            yield Finding(Level.WARNING, f"Queue {queue.name}: {problem}", fix)
    # Descendants repeat their ancestor's fault.
    for fault in sorted({c.message for q in queues.values() for c in q.status.conditions if c.type == VALID}):
        yield Finding(Level.WARNING, fault, "Mend it with `kubectl edit queues.tutti.dev`.")
    caps = [cap for adapter in GROUP_ADAPTERS for cap in (await read_caps(client, adapter)).values()]
    if lost := [text for cap in caps if (text := cap.lost(queues.get(cap.queue)))]:
        adopting = await client.items(NAMESPACES, labelSelector=f"{names.ADOPT} in ({','.join(ADOPT_MODES)})")
        fix = "Give Tutti a Queue of that name with a limit. `tutti convert` makes one from a Volcano Queue."
        for text in lost:
            yield Finding(Level.WARNING if adopting else Level.NOTE, text, fix)
