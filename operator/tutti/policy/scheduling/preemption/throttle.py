"""When the costly search for a gang's victims is made, and when one that failed is repeated."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from tutti.policy.backoff import doubled
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.queued_gang import QueuedGang


@dataclass
class _Failure:
    """A search that found no victims."""

    queued: QueuedGang
    inputs: object
    count: int
    """How many have failed in a row."""
    retry_at: float
    expires_at: float
    """When the result may change although the inputs do not."""
    note: str


class PreemptionThrottle:
    """Outlives the cycles. `inputs` is a value that changes whenever a search could end differently."""

    def __init__(self) -> None:
        self._failures: dict[str, _Failure] = {}
        self._paused_until = 0.0
        self._unhelped: Counter[str] = Counter()
        """By queue, how many gangs this cycle preempted nobody for."""
        self._unhelped_shapes: defaultdict[str, set[int]] = defaultdict(set)

    def begin_cycle(self) -> None:
        self._unhelped.clear()
        self._unhelped_shapes.clear()

    def may_search(self, queued: QueuedGang) -> bool:
        """False behind many gangs of the same queue that got no victims, unless the gang's shape is new."""
        queue = queued.request.queue.name
        if self._unhelped[queue] < tuning.FAILED_PREEMPTIONS_PER_QUEUE:
            return True
        shapes = self._unhelped_shapes[queue]
        return len(shapes) < 2 * tuning.FAILED_PREEMPTIONS_PER_QUEUE and queued.shape not in shapes

    def record_unhelped(self, queued: QueuedGang) -> None:
        self._unhelped[queued.request.queue.name] += 1
        self._unhelped_shapes[queued.request.queue.name].add(queued.shape)

    def is_due(self, context: CycleContext, queued: QueuedGang, inputs: object) -> bool:
        """True if a search may be made now. Otherwise a cycle is asked for when one may."""
        failure, at = self._failures.get(queued.uid), self._paused_until
        if failure and failure.queued is queued:
            if failure.inputs == inputs and context.now < failure.expires_at:
                context.wake(failure.expires_at)
                return False
            at = max(at, failure.retry_at)
        if at > context.now + tuning.IGNORED_PAUSE_SECONDS:
            context.wake(at)
            return False
        return True

    def pause(self, now: float, steps: int) -> None:
        """Defer every gang's next search, in proportion to the cost of the last."""
        self._paused_until = max(self._paused_until, now + steps * tuning.PAUSE_PER_VICTIM_STEP_SECONDS)

    def record_failure(
        self, queued: QueuedGang, inputs: object, now: float, *, steps: int, expires_at: float, note: str
    ) -> None:
        count = last.count + 1 if (last := self._failures.get(queued.uid)) else 1
        backoff = doubled(
            steps * tuning.PAUSE_PER_VICTIM_STEP_SECONDS,
            min(count, tuning.MAX_VICTIM_BACKOFF_DOUBLINGS),
            tuning.MAX_VICTIM_BACKOFF_SECONDS,
        )
        self._failures[queued.uid] = _Failure(queued, inputs, count, now + backoff, expires_at, note)

    def forget_failure(self, uid: str) -> None:
        self._failures.pop(uid, None)

    def note(self, uid: str) -> str:
        """The note that was recorded with the gang's last failure, or an empty string."""
        return failure.note if (failure := self._failures.get(uid)) else ""


def proof_lifetime(steps: int) -> float:
    """For how many seconds a proof of this cost is reused."""
    return steps * tuning.PAUSE_PER_VICTIM_STEP_SECONDS * tuning.PROOF_LIFETIME_FACTOR
