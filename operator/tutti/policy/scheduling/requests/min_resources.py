"""A gang's minResources, which it keeps from its admission until its attempt ends.

A driver starts alone and makes its executors later. Their shape is unknown, so what is kept for them is an
amount in the queue's pool, and not a place on a node.
"""

from collections.abc import Sequence

from tutti.fit.simulator import Simulator
from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE
from tutti.model.pods import Pod
from tutti.policy.scheduling.amounts import Amounts, add, amounts_of, beyond, main_resources

# Volcano copies these from ResourceQuota's vocabulary into minResources. No node offers them.
_QUOTA_ONLY = ("count/", "requests.", "limits.")


def min_resources_of(simulator: Simulator, gang: Gang) -> dict[str, int]:
    """The gang's minResources, less the part of members that have succeeded."""
    if not gang.spec.min_resources:
        return {}
    amounts = amounts_of(gang.spec.min_resources)
    on_nodes = {name: amount for name, amount in amounts.items() if not name.startswith(_QUOTA_ONLY)}
    return beyond(on_nodes, simulator.asked(gang.succeeded))


def keeps_min_resources(gang: Gang) -> bool:
    """True if the gang has minResources and is admitted, and more of its pods may come."""
    if not gang.spec.min_resources or gang.status.phase not in ACTIVE or gang.being_removed:
        return False
    return not (gang.workload and (gang.workload.suspended or gang.workload.finished))


def covered_pods(simulator: Simulator, gang: Gang, pods: Sequence[Pod]) -> tuple[Pod, ...]:
    """Those of an admitted gang's waiting pods that the unused part of its minResources covers."""
    wanted = min_resources_of(simulator, gang)
    if not wanted:
        return ()
    left, covered = beyond(wanted, simulator.held(gang.placed)), []
    for pod in pods:
        asked = simulator.asked([pod])
        named: Amounts = {name: amount for name, amount in asked.items() if name in wanted}
        if not beyond(named, left) and not named.keys().isdisjoint(main_resources(asked)):
            add(left, named, -1)
            covered.append(pod)
    return tuple(covered)
