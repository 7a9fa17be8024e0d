"""One step of one gang, whatever its phase."""

from collections.abc import Callable

from tutti.model.gang import Gang
from tutti.model.gang_status import PodGroupStatus
from tutti.model.outages import Outages
from tutti.model.phases import ACTIVE, FINISHED, Phase, Stage
from tutti.model.updates import updated
from tutti.policy.lifecycle import (
    active,
    endings,
    evicted_members,
    eviction,
    grants,
    history,
    maintenance,
    node_failures,
    notices,
    ordinary_pods,
    pending,
    provisioning,
    refusals,
    services,
    stalls,
    summary,
    time_limit,
    timeline,
    usage,
)
from tutti.policy.lifecycle.completions import count_completions
from tutti.policy.lifecycle.context import AttemptState, StepContext, StepInputs
from tutti.policy.lifecycle.finished import step_finished
from tutti.policy.lifecycle.policies import apply_policies
from tutti.policy.lifecycle.refusing_nodes import track_refusing_nodes
from tutti.policy.lifecycle.releasing import step_releasing
from tutti.policy.lifecycle.retries import RestartLimiter, move_up
from tutti.policy.lifecycle.steps import Step
from tutti.policy.lifecycle.telemetry import record_telemetry
from tutti.policy.lifecycle.user_requests import handle_request, open_request
from tutti.policy.node_health.index import NodeIndex
from tutti.policy.verdicts import Admission, Verdict
from tutti.policy.world import World

ACTIVE_CHECKS: tuple[Callable[[StepContext, StepInputs], None], ...] = (
    apply_policies,
    active.end_if_over,
    active.track_membership,
    eviction.follow_verdict,
    refusals.handle_refusals,
    active.enforce_grace_period,
    stalls.detect_stall,
    time_limit.enforce_max_runtime,
    maintenance.move_off_nodes,
    notices.warn_pods,
)
"""Run in this order on an Admitted or Running gang. Once one has ended the attempt, the rest are skipped."""


class Lifecycle:
    """Steps gangs, and keeps the little state that is not in their status."""

    def __init__(self, restarts_per_minute: float, backstop_seconds: float) -> None:
        self._limiter = RestartLimiter(restarts_per_minute)
        self._backstop_seconds = backstop_seconds
        self._states: dict[str, AttemptState] = {}

    def step(
        self, world: World, gang: Gang, verdict: Verdict, now: float, draft: PodGroupStatus | None = None
    ) -> Step:
        """What happens next to the gang. `draft` is an earlier step's status that is not stored yet."""
        before = draft or gang.status
        self._limiter.observe(gang, now)
        if gang.being_removed:
            return Step(before)
        counted = usage.counted_up_to(before, now)
        context = _begin(gang, counted, self._state_of(gang), now, world.outages, world.nodes)
        held = world.simulator.gpus([pod for pod in gang.pods if not pod.gated and not pod.finished])
        context.set(usage=updated(context.status.usage, gpus=held))
        lost = evicted_members.record(context, world)
        if not handle_request(context):
            services.follow_edits(context)
            self._advance(context, world, verdict)
        evicted_members.count_loss(context, lost)
        history.open_attempt(context)
        history.follow_size(context, world)
        count_completions(context)
        track_refusing_nodes(context)
        record_telemetry(context, world)
        ordinary_pods.follow_verdict(context, verdict)
        provisioning.follow_verdict(context, verdict.order)
        summary.count_members(context)
        summary.set_conditions(context)
        if context.status == counted:
            # Elapsed time alone is not stored, so an idle cluster costs no writes.
            context.step.status = before
        if context.status is not gang.status:
            urgent = any(announcement.warning for announcement in context.step.announcements)
            context.step.write_within = 0.0 if urgent else summary.write_within(gang.status, context.status)
        return context.step

    def note_failed_owner(self, gang: Gang, owner: str) -> None:
        """Record that an owner which was to be resumed has failed for good, so that the next step ends the
        gang.

        Only a derived gang's workload is watched; other owners are read when they are resumed.
        """
        self._state_of(gang).failed_owner = owner

    def forget(self, uid: str) -> None:
        self._states.pop(uid, None)
        self._limiter.release(uid)

    def _state_of(self, gang: Gang) -> AttemptState:
        state = self._states.get(gang.uid)
        if state is None or state.attempt != gang.status.attempt:
            state = self._states[gang.uid] = AttemptState(gang.status.attempt)
        return state

    def _advance(self, context: StepContext, world: World, verdict: Verdict) -> None:
        status, workload = context.status, context.gang.workload
        if status.phase in FINISHED:
            step_finished(context)
        elif status.release and status.phase is not context.gang.status.phase:
            pass  # The stop was decided in this step, and is stored before anything is stopped.
        elif status.release:
            step_releasing(context, status.release, world, self._limiter)
        elif workload and workload.finished:
            endings.finish(
                context, workload.finished, f"Its {workload.ref.kind} {workload.finished.lower()}."
            )
        elif status.phase is Phase.PENDING and context.state.failed_owner:
            message = f"{context.state.failed_owner} has failed for good, so the gang cannot run again."
            endings.finish(context, Phase.FAILED, message)
            # The other owners stay suspended, and Tutti will not resume them.
            context.set(stopped=())
        elif status.phase is Phase.PENDING:
            move_up(context, self._limiter)
            pending.step_pending(context, verdict.wait, verdict.quota)
            pending.set_estimate(context, verdict)
        else:
            self._advance_active(context, world, verdict)

    def _advance_active(self, context: StepContext, world: World, verdict: Verdict) -> None:
        gated = {pod.placement for pod in context.gang.live if pod.gated}
        context.set(placements=tuple(id for id in context.status.placements if id in gated))
        timeline.record_stages(context, world)
        node_failures.note_failed_members(context)
        inputs = StepInputs(world, verdict, self._backstop_seconds)
        for check in ACTIVE_CHECKS:
            if context.status.phase in ACTIVE:
                check(context, inputs)


def may_commit(gang: Gang, attempt: int) -> bool:
    """Whether a placement that was made for this attempt is still wanted."""
    status, workload = gang.status, gang.workload
    wanted = not workload or not (workload.suspended or workload.finished)
    open_phase = status.phase is Phase.PENDING or status.phase in ACTIVE
    unasked = open_request(gang.group) is None
    return wanted and open_phase and unasked and status.attempt == attempt and not gang.being_removed


def commit(gang: Gang, admission: Admission, now: float, draft: PodGroupStatus | None = None) -> Step:
    """The step that commits a placement: once its status is stored, the pods may be ungated."""
    counted = usage.counted_up_to(draft or gang.status, now)
    context = _begin(gang, counted, AttemptState(), now, Outages(), NodeIndex())
    services.note_admission(context)
    provisioning.note_admission(context, admission.order)
    pending.admit(context, admission)
    history.open_attempt(context)
    summary.count_members(context)
    summary.set_conditions(context)
    context.step.write_within = 0.0
    return context.step


def _begin(
    gang: Gang, status: PodGroupStatus, state: AttemptState, now: float, outages: Outages, nodes: NodeIndex
) -> StepContext:
    context = StepContext(gang, status, state, now, outages, nodes)
    context.set(queue=gang.spec.queue)
    if status.history is None:
        context.set(history=history.first_history(gang.group, gang.workload))
    if not status.timeline:
        # Creation times are cut down to the second; within it, this orders the gangs.
        context.record_stage(Stage.SUBMITTED, min(now, gang.group.created + 0.999))
    grants.follow_grant(context)
    return context
