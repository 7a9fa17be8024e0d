"""The lowest PriorityGrant that would help a gang whose queue caps its priority."""

from collections.abc import Iterator

from tutti.model.phases import Reason
from tutti.model.priority_grant import PriorityGrant, PriorityGrantSpec
from tutti.policy.explaining.what_if import Change, Suggestion, WhatIf, fewest
from tutti.policy.scheduling.requests.queue_config import QueueConfigs

_DAY = 86400


def priority_grant(what_if: WhatIf) -> Iterator[Suggestion]:
    world, gang, configs = what_if.world, what_if.gang, QueueConfigs(what_if.world)
    asked, capped = (
        gang.asked_priority(world.priority_classes),
        configs.priority(gang, configs.queue_of(gang)),
    )
    if asked <= capped:
        return

    def facts(priority: int) -> dict[str, str | int]:
        """The grant must be on the highest queue whose ceiling is in the way."""
        ceilings = [(each.name, each.spec.max_priority) for each in world.queues_above(gang)]
        queue = [name for name, ceiling in ceilings if ceiling is not None and ceiling < priority][-1]
        return {"queue": queue, "maxPriority": priority}

    def granted(priority: int) -> Change:
        terms = {"namespace": gang.group.namespace, "gangs": [gang.group.name], "expires": what_if.now + _DAY}
        spec = PriorityGrantSpec.model_validate({**facts(priority), **terms, "reason": "a trial"})
        return [(None, PriorityGrant("trial", "trial", what_if.now, "somebody", spec).as_of(what_if.now))]

    def gets_its_way(change: Change) -> bool:
        outcome = what_if.outcome(change)
        preempts = outcome.wait is not None and outcome.wait.reason is Reason.WAITING_FOR_PREEMPTION
        return bool(outcome.admission or outcome.evictions or preempts)

    others = {configs.priority(each, configs.queue_of(each)) for each in world.gangs.values()}
    steps = sorted(
        {asked} | {each + 1 for each in {*others, *world.pods.ordinary_priorities} if capped <= each < asked}
    )
    if not gets_its_way([]) and (count := fewest(len(steps), lambda n: gets_its_way(granted(steps[n - 1])))):
        yield Suggestion("PriorityGrant", facts(steps[count - 1]), granted(steps[count - 1]))
