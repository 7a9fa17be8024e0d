"""What a queue's evictionMode lets happen to its gangs."""

from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.queue import EvictionMode
from tutti.policy.scheduling.requests.queue_config import QueueConfig


def is_allowed(queue: QueueConfig, gang: Gang, eviction_id: str) -> bool:
    """True if the queue evicts automatically, or this very eviction has been approved on the gang."""
    mode = queue.spec.eviction_mode
    approved = gang.group.annotations.get(names.APPROVAL) == eviction_id
    return mode is EvictionMode.AUTOMATIC or (mode is EvictionMode.APPROVAL and approved)
