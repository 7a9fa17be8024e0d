"""One step of one gang, whatever its phase."""

from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.gang_status import PodGroupStatus
from tutti.model.phases import ACTIVE, FINISHED, Phase, Stage
from tutti.model.updates import updated
from tutti.policy.lifecycle import active, endings, eviction, pending, refusals, summary, timeline, usage
from tutti.policy.lifecycle.context import Memory, StepContext
from tutti.policy.lifecycle.finished import step_finished
from tutti.policy.lifecycle.policies import apply_policies
from tutti.policy.lifecycle.releasing import step_releasing
from tutti.policy.lifecycle.retries import RestartCalendar
from tutti.policy.lifecycle.steps import Step
from tutti.policy.lifecycle.user_requests import handle_request, open_request
from tutti.policy.verdicts import Admission, Verdict
from tutti.policy.world import World


class Lifecycle:
    def __init__(self, restarts_per_minute: float, backstop_seconds: float) -> None:
        self._calendar = RestartCalendar(restarts_per_minute)
        self._backstop_seconds = backstop_seconds
        self._memories: dict[str, Memory] = {}

    def step(
        self, world: World, gang: Gang, verdict: Verdict, now: float, draft: PodGroupStatus | None = None
    ) -> Step:
        """`draft` is an earlier step's status that has not been stored yet."""
        before = draft or gang.status
        if _is_being_removed(gang):
            return Step(before)
        counted = usage.counted_up_to(before, now)
        turn = _begin(gang, counted, self._memory(gang, now), now)
        held = world.simulator.gpus([pod for pod in gang.pods if not pod.gated and not pod.finished])
        turn.set(usage=updated(turn.status.usage, gpus=held))
        if not handle_request(turn):
            self._advance(turn, world, verdict)
        summary.count_members(turn)
        summary.set_conditions(turn)
        if turn.status == counted:
            # The passing of time alone is no news, so an idle cluster costs no writes.
            turn.step.status = before
        if turn.status is not gang.status:
            urgent = any(announcement.warning for announcement in turn.step.announcements)
            turn.step.write_within = 0.0 if urgent else summary.write_within(gang.status, turn.status)
        return turn.step

    def restart_grace_period(self, gang: Gang, now: float) -> None:
        """Members were kept waiting by Tutti's absence, which is no fault of the gang's."""
        self._memory(gang, now).grace_from = now

    def note_failed_owner(self, gang: Gang, owner: str, now: float) -> None:
        """Only a derived gang's workload is watched; other owners are read when they are resumed."""
        self._memory(gang, now).failed_owner = owner

    def forget(self, uid: str) -> None:
        self._memories.pop(uid, None)

    def _memory(self, gang: Gang, now: float) -> Memory:
        memory = self._memories.get(gang.uid)
        if memory is None:
            self._calendar.recall(gang)
        if memory is None or memory.attempt != gang.status.attempt:
            memory = self._memories[gang.uid] = Memory(now, gang.status.attempt)
        return memory

    def _advance(self, turn: StepContext, world: World, verdict: Verdict) -> None:
        status, workload = turn.status, turn.gang.workload
        if status.phase in FINISHED:
            step_finished(turn)
        elif status.release:
            step_releasing(turn, status.release, world, self._calendar)
        elif workload and workload.finished:
            endings.finish(turn, workload.finished, f"Its {workload.ref.kind} {workload.finished.lower()}.")
        elif status.phase is Phase.PENDING and turn.memory.failed_owner:
            message = f"{turn.memory.failed_owner} has failed for good, so the gang cannot run again."
            endings.finish(turn, Phase.FAILED, message)
            # The other owners stay suspended, and are their user's again.
            turn.set(stopped=())
        elif status.phase is Phase.PENDING:
            pending.step_pending(turn, verdict.wait)
        else:
            self._advance_active(turn, world, verdict)

    def _advance_active(self, turn: StepContext, world: World, verdict: Verdict) -> None:
        gated = {pod.placement for pod in turn.gang.live if pod.gated}
        turn.set(placements=tuple(id for id in turn.status.placements if id in gated))
        timeline.record_stages(turn, world)
        refusals.avoid_rejecting_nodes(turn)
        # Each of these may end the attempt; the first that does has the last word.
        for check in (
            lambda: None if turn.suspended_by_user else apply_policies(turn),
            lambda: active.end_if_over(turn),
            lambda: active.track_membership(turn, verdict.wait if turn.gang.waiting else None),
            lambda: eviction.follow_verdict(turn, verdict, world),
            lambda: refusals.handle_refusals(turn, world, self._backstop_seconds),
            lambda: active.enforce_grace_period(turn, world),
        ):
            if turn.status.phase in ACTIVE:
                check()


def may_commit(gang: Gang, attempt: int) -> bool:
    """Whether a placement that was made for this attempt is still wanted."""
    status, workload = gang.status, gang.workload
    wanted = not workload or not (workload.suspended or workload.finished)
    open_phase = status.phase is Phase.PENDING or status.phase in ACTIVE
    unasked = open_request(gang.group) is None
    return wanted and open_phase and unasked and status.attempt == attempt and not _is_being_removed(gang)


def commit(gang: Gang, admission: Admission, now: float, draft: PodGroupStatus | None = None) -> Step:
    """The status that commits a placement."""
    turn = _begin(gang, usage.counted_up_to(draft or gang.status, now), Memory(now), now)
    pending.admit(turn, admission)
    summary.count_members(turn)
    summary.set_conditions(turn)
    turn.step.write_within = 0.0
    return turn.step


def _begin(gang: Gang, status: PodGroupStatus, memory: Memory, now: float) -> StepContext:
    turn = StepContext(gang, status, memory, now)
    if not status.timeline:
        # Creation times are cut down to the second; within it, this orders the gangs.
        turn.mark(Stage.SUBMITTED, min(now, gang.group.created + 0.999))
    return turn


def _is_being_removed(gang: Gang) -> bool:
    """A gang whose workload is going, or is not known yet, is left exactly as it is."""
    if gang.workload:
        return gang.group.deleting or gang.workload.deleting
    return gang.group.deleting or (gang.group.owner is not None and names.WORKLOAD_ID in gang.group.labels)
