"""Pods outside any gang as victims: those that kube-scheduler would have preempted for a member.

Only the members' own priority and `preemptionPolicy` give that right, as anybody may name any PriorityClass
in a PodGroup. As in kube-scheduler, the lowest priorities go first, and a PodDisruptionBudget is broken only
if there is no other way.

kube-scheduler preempts nobody for a DRA device, and the users of one count on that. So a victim's devices are
taken as freed only if its priority is negative, which is how a pod says that it merely fills idle room.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tutti.model.phases import Cause
from tutti.model.pods import Pod
from tutti.policy.scheduling.amounts import main_resources, to_free
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.preemption.candidates import Eligibility, EvictionReason, GangVictim, Victim
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.world import World

_REASON = EvictionReason(Cause.PREEMPTED, "A pod of higher priority preempts one of lower priority.")
_MOST_CEILINGS = 3
_NAME_LABEL = "app.kubernetes.io/name"


def outranks_ordinary_pods(world: World, request: Request) -> bool:
    """False if the request may preempt no ordinary pod in the cluster."""
    if not request.may_preempt or not world.has_ordinary_pods_below(_priority(request)):
        return False
    return all(pod.may_preempt for pod in request.demand.pods)


def pod_victims(
    context: CycleContext, queued: QueuedGang, eligibility: Eligibility, pods: Iterable[Pod]
) -> list[Victim]:
    """Those of the pods that the gang may preempt, in an order that frees what it needs node by node."""
    if not outranks_ordinary_pods(context.world, queued.request):
        return []
    priority, wanted = _priority(queued.request), main_resources(to_free(queued.need))
    victims = []
    for pod in pods:
        if pod.priority < priority and _may_be_preempted(context.world, pod):
            holder = replace(context.queue_usage.part([pod]), priority=pod.priority)
            if pod.resource_claims and pod.priority >= 0:
                holder = replace(holder, usage=dict(pod.needs.requests), keeps_devices=True)
            victims.append(Victim(holder, _REASON, False, 0.0, eligibility.budget_use([pod])))
    useful = {victim for victim in victims if any(name in victim.holder.frees for name in wanted)}
    on_node = Counter(victim.holder.pods[0].occupies for victim in useful)

    def order(victim: Victim) -> tuple[object, ...]:
        pod = victim.holder.pods[0]
        return (
            pod.priority,
            # The gang may depend on what a DaemonSet runs on its node.
            pod.daemon,
            victim not in useful,
            on_node[pod.occupies],
            pod.occupies,
            -pod.created,
            pod.uid,
        )

    return sorted(victims, key=order)


def choices(gangs: Sequence[GangVictim], pods: Sequence[Victim]) -> Iterator[list[Victim]]:
    """Ever larger sets of candidates, to be searched in turn.

    The search prefers pods to whole gangs, so pods are left out at first where a gang has a lower priority.
    """
    within_budgets = sorted([*gangs, *pods], key=lambda victim: victim.holder.priority)
    tried = 0
    for ceiling in sorted({victim.holder.priority for victim in pods})[:_MOST_CEILINGS]:
        if (below := sum(victim.holder.priority < ceiling for victim in gangs)) > tried:
            tried = below
            yield [victim for victim in within_budgets if victim.holder.priority < ceiling]
    if within_budgets:
        yield within_budgets
    if covered := dict.fromkeys(victim for victim in pods if victim.budgets):
        others = (victim for victim in within_budgets if victim not in covered)
        yield [*others, *(replace(victim, budgets={}) for victim in covered)]


def _may_be_preempted(world: World, pod: Pod) -> bool:
    # Without the operator, nobody would start the gang or end its hold.
    is_operator = pod.namespace == world.home and pod.labels.get(_NAME_LABEL) == "tutti"
    return not (pod.gang or pod.deleting or pod.planned or pod.static or is_operator)


def _priority(request: Request) -> int:
    """The members' priority, within the gang's and so within its queue's ceiling."""
    return min(request.pod_priority, request.priority)
