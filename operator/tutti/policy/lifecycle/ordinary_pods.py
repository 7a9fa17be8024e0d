"""Stores how a gang competes with pods outside any gang, and preempts those that the scheduler has chosen."""

from collections.abc import Sequence

from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE, Phase
from tutti.model.pods import Pod
from tutti.model.room_status import PodPreemption
from tutti.model.wording import plural
from tutti.policy.lifecycle.context import StepContext
from tutti.policy.lifecycle.steps import PreemptPods
from tutti.policy.verdicts import Verdict


def follow_verdict(context: StepContext, verdict: Verdict) -> None:
    status, stored = context.status, context.gang.status.preemption
    if not context.gang.waiting or (status.phase is not Phase.PENDING and status.phase not in ACTIVE):
        wanted = (None, None, None)
        if (status.hold, status.preemption, status.gave_way) != wanted:
            context.set(hold=None, preemption=None, gave_way=None)
        return
    preemption, gave_way = verdict.preemption, (verdict.wait and verdict.wait.gave_way) or status.gave_way
    if (status.hold, status.preemption, status.gave_way) != (verdict.hold, preemption, gave_way):
        context.set(hold=verdict.hold, preemption=preemption, gave_way=gave_way)
    if preemption and not (stored and (stored.id, stored.started) == (preemption.id, preemption.started)):
        _announce(context, preemption, verdict.victims)
    if verdict.victims:
        context.add_effect(PreemptPods(verdict.victims))


def mention_pods(pods: Sequence[Pod], reader: Gang) -> str:
    """How ordinary victims are named to `reader`, whose owner may not be allowed to see other namespaces."""
    if len(pods) == 1 and pods[0].namespace == reader.group.namespace:
        return f"the lower-priority pod {pods[0].name}"
    return _count(len(pods))


def _count(number: int) -> str:
    return plural(number, "lower-priority pod")


def _announce(context: StepContext, preemption: PodPreemption, victims: Sequence[Pod]) -> None:
    audit: dict[str, object] = {"preemption": preemption.id, "pods": preemption.pods}
    if not preemption.started:
        message = f"{_count(preemption.pods)} would be preempted for it, but its Queue asks for approval."
        context.announce("PreemptionProposed", message, warning=True, audit={"action": "propose", **audit})
        return
    annotations = context.gang.group.annotations
    if annotations.get(names.APPROVAL) == preemption.id:
        audit["approved_by"] = annotations.get(names.APPROVED_BY, "an unknown user")
    audit |= {"action": "preempt", "victims": [f"{pod.namespace}/{pod.name}" for pod in victims]}
    context.announce("PreemptedPods", f"Preempted {mention_pods(victims, context.gang)}.", audit=audit)
