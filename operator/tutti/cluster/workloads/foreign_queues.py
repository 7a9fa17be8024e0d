"""The caps of other schedulers' queues, which do not bind the gangs that Tutti adopts."""

from dataclasses import dataclass

from tutti.cluster.client import ApiError, Client
from tutti.cluster.workloads.adoption import GroupAdapter
from tutti.model import names
from tutti.model.queue import Queue


@dataclass(frozen=True)
class Cap:
    queue: str
    description: str

    def lost(self, own: Queue | None) -> str:
        """A sentence on why the cap does not apply, given Tutti's Queue of that name. Empty if it does."""
        if own and own.spec.limit:
            return ""
        cause = f"Tutti's Queue {self.queue} has no limit" if own else f"Tutti has no Queue {self.queue}"
        moved = "" if own or self.queue == names.DEFAULT_QUEUE else f", so they go to {names.DEFAULT_QUEUE}"
        return f"{self.description}, which Tutti does not apply to adopted gangs: {cause}{moved}"


async def read_caps(client: Client, adapter: GroupAdapter) -> dict[str, Cap]:
    """By the name of each of the scheduler's queues that has a cap, or is below one that has."""
    try:
        stored = await client.items(adapter.queues) if adapter.queues else []
    except ApiError as error:
        if error.status != 404:
            raise
        stored = []
    queues = {raw["metadata"]["name"]: adapter.cap_and_parent(raw) for raw in stored}
    caps = {}
    for name, (amounts, parent) in queues.items():
        holder, seen = name, {name}
        while not amounts and parent in queues and parent not in seen:
            seen.add(holder := parent)
            amounts, parent = queues[holder]
        if amounts:
            listed = ", ".join(f"{resource}={amount}" for resource, amount in sorted(amounts.items()))
            through = "" if holder == name else f" through {holder}"
            caps[name] = Cap(name, f"The {adapter.title} queue {name} has a cap{through} ({listed})")
    return caps
