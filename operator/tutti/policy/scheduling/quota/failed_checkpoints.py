"""`pauseAfterFailedCheckpoints`: a queue's count of evictions in a row that saved nothing."""

from collections.abc import Sequence

from tutti.model.gang import Gang
from tutti.model.queue import FailedCheckpoints, Queue
from tutti.policy.lifecycle.usage import last_checkpoint


def count_failed_checkpoints(
    queue: Queue, limit: int, gangs: Sequence[Gang], now: float
) -> FailedCheckpoints:
    """The stored count, with what the queue's gangs have recorded since. An edit of the spec clears it."""
    stored = queue.status.failed_checkpoints
    if stored is None or queue.status.observed_generation != queue.generation:
        return FailedCheckpoints(counted_at=now)
    count, counted_at = stored.count, stored.counted_at
    records = (record for gang in gangs if (record := gang.status.eviction_checkpoint))
    for record in sorted(records, key=lambda record: record.at):
        if record.at > stored.counted_at:
            count, counted_at = 0 if record.saved else count + 1, record.at
    if count >= limit and any((last_checkpoint(gang.placed, now) or 0) > counted_at for gang in gangs):
        count = limit - 1  # Saving works again, but one more failure shows that it does not under notice.
    return FailedCheckpoints(count=count, counted_at=counted_at)
