"""Whether a gang could start if it had all its pods. It may have none, so the scheduler cannot be asked."""

from collections import Counter
from dataclasses import replace
from enum import Enum, auto

from tutti.fit.demand import Invalid, NoFit, Placed
from tutti.model.gang import Gang
from tutti.policy.scheduling.amounts import amounts_of
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.requests.request import demand_for
from tutti.policy.scheduling.resource_quota.charges import unplaced_stages
from tutti.policy.world import World


class Outlook(Enum):
    NOW = auto()
    LATER = auto()  # or unknown
    NEVER = auto()  # until somebody changes the gang, its queue or the cluster


def outlook_of(world: World, configs: QueueConfigs, gang: Gang) -> Outlook:
    """Judges the first stage against the queue's limit and the nodes, and leaves out other gangs' turns."""
    queue, simulator = configs.queue_of(gang), world.simulator
    if configs.rejection(gang, queue):
        return Outlook.NEVER
    members = unplaced_stages(gang)[0].pods
    if not members:
        return Outlook.LATER
    # As planned pods they are judged by their claims' templates, since the claims may be what is lacking.
    pods = tuple(replace(pod, planned=True, claim_names=()) for pod in members)
    asked = Counter(simulator.asked(pods)) | Counter(amounts_of(gang.spec.min_resources))
    if any(asked[name] > limit for level in queue.levels for name, limit in level.limit.items()):
        return Outlook.NEVER
    answer = simulator.place(demand_for(gang, queue, pods, len(pods)))
    can_grow = queue.spec.provisioning is not None
    if isinstance(answer, Invalid) or (isinstance(answer, NoFit) and not (answer.ever or can_grow)):
        return Outlook.NEVER
    if not isinstance(answer, Placed) or any(len(pod.gates) > pod.gated for pod in members):
        return Outlook.LATER
    for level in (level for level in queue.levels if level.limit):
        peers = (other for other in world.gangs.values() if level.queue in configs.queue_of(other).path)
        used = simulator.held([pod for other in peers for pod in other.placed])
        if any(
            asked[name] and asked[name] + used.get(name, 0) > limit for name, limit in level.limit.items()
        ):
            return Outlook.LATER
    return Outlook.NOW


def outlook_without_pods(world: World, configs: QueueConfigs, gang: Gang) -> Outlook:
    """What `outlook_of` will say once the gang has yielded, if nothing else changes."""
    return outlook_of(world, configs, replace(gang, pods=tuple(pod for pod in gang.pods if pod.finished)))
