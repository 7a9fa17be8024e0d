"""`maxRuntime`: a gang that has run for that long, over all its attempts, gets notice and is cancelled."""

from tutti.model.duration import format_duration
from tutti.model.phases import Cause, Phase
from tutti.policy.lifecycle import notices
from tutti.policy.lifecycle.context import StepContext, StepInputs

# A notice is given a moment after it falls due, so its deadline is that much later than the limit.
_SLACK_SECONDS = 1.0


def enforce_max_runtime(context: StepContext, inputs: StepInputs) -> None:
    queue = inputs.world.queue_spec_of(context.gang)
    limit = queue.runtime_limit(context.spec.max_runtime)
    if limit is None or context.status.phase is not Phase.RUNNING:
        notices.withdraw(context, Cause.TIME_LIMIT)
        return
    ends = context.now + limit - context.status.runtime_seconds
    notice = notices.notice_for(context, Cause.TIME_LIMIT)
    if notice and notice.stop_at + _SLACK_SECONDS < ends:  # The limit was raised.
        notices.withdraw(context, Cause.TIME_LIMIT)
        notice = None
    # An attempt that began with less time left than the notice has notice from its start.
    just_begun = context.gang.status.phase is not Phase.RUNNING
    seconds = min(queue.notice_seconds, ends - context.now) if just_begun else queue.notice_seconds
    seconds = max(seconds, notices.LEAST_NOTICE_SECONDS)
    if notice or context.is_past(ends - seconds):
        message = f"It is limited to {format_duration(limit)} of running time by maxRuntime."
        # The time is the gang's own, so a checkpoint does not end it early.
        notices.stop_after_notice(
            context, Cause.TIME_LIMIT, message, Phase.CANCELLED, seconds, ends_on_checkpoint=False
        )
