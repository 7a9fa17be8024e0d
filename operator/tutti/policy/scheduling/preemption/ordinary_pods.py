"""Pods outside any gang as victims, of those that `requests.preemption_rights` allows.

As in kube-scheduler, the lowest priorities go first, and a PodDisruptionBudget is broken only if there is no
other way.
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
from tutti.policy.scheduling.requests.preemption_rights import keeps_devices, preemptible_now

_REASON = EvictionReason(Cause.PREEMPTED, "A pod of higher priority preempts one of lower priority.")
_MOST_CEILINGS = 3


def pod_victims(
    context: CycleContext, queued: QueuedGang, eligibility: Eligibility, pods: Iterable[Pod]
) -> list[Victim]:
    """Those of the pods that the gang may preempt, in an order that frees what it needs node by node."""
    wanted, victims = main_resources(to_free(queued.need)), []
    for pod in preemptible_now(context.world, queued.request, pods):
        holder = replace(context.queue_usage.part([pod]), priority=pod.priority)
        if keeps_devices(pod):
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
