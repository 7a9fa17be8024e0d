"""Checks that the queues which are to ask for nodes can."""

from tutti.cli.doctor.findings import Finding, Findings, Level
from tutti.cluster.client import Client
from tutti.cluster.served import serves
from tutti.model.provisioning.api import Method
from tutti.model.provisioning.orders import API_MISSING
from tutti.model.queue import Queue
from tutti.model.resources import PROVISIONING_REQUESTS, QUEUES
from tutti.policy.provisioning_index import stored_problem


async def autoscaling(client: Client) -> Findings:
    if not await serves(client, QUEUES):
        return
    for queue in map(Queue.from_json, await client.items(QUEUES)):
        if (spec := queue.spec.provisioning) is None:
            continue
        problem = stored_problem(queue)
        if spec.method is Method.REQUEST and not await serves(client, PROVISIONING_REQUESTS):
            problem = API_MISSING
        if problem:
            fault, _, fix = problem.message.partition(". ")
            yield Finding(Level.WARNING, f"Queue {queue.name} gets no new nodes. {fault}.", fix)
        else:
            yield Finding(Level.OK, f"Queue {queue.name} asks for nodes by {spec.method}.")
