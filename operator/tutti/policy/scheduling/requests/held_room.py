"""A preemptor stays on the room that is held for it, as kube-scheduler tries a pod's nominated node first.

Other room may look free while kube-scheduler is giving it to pending pods. A gang that moved there would lose
that race, and with its nominations also the room that its victims were evicted from.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from tutti.model.needs import Needs
from tutti.model.pods import Pod
from tutti.model.selectors import NodeSelector
from tutti.policy.scheduling.requests.request import Request
from tutti.policy.scheduling.requests.staged_fit import FitFailure, GangAssignment, assumed
from tutti.policy.world import World

_TRIAL = "held room"


def on_held_room(
    world: World, request: Request, found: GangAssignment, search: Callable[..., GangAssignment | FitFailure]
) -> GangAssignment:
    """As many pods as in `found`, on their nominated nodes if they fit. `search` takes demand fields."""
    gang = world.gangs.get(request.gang.uid)
    if gang is None or not gang.status.is_preemptor:
        return found
    nominees = {pod.uid: pod for pod in gang.waiting if pod.holds_room}
    held = Counter((pod.needs, pod.nominated) for pod in nominees.values())
    size = len(found.existing)
    if len(nominees) < size or _places(found) <= held:
        return found
    asked = {pod.uid: pod for pod in request.demand.pods}
    for changes in _confinements(request.demand.pods, {uid: pod.nominated for uid, pod in nominees.items()}):
        answer = search(**changes)
        if not isinstance(answer, GangAssignment) or len(answer.existing) != size:
            continue
        unpinned = (replace(each, pod=asked.get(each.pod.uid, each.pod)) for each in answer.assignments)
        answer = replace(answer, assignments=tuple(unpinned))
        if not _places(answer) <= held:
            continue
        # Pinning has hidden the pods' own node affinity, and narrowed their spread constraints.
        with assumed(world.simulator, _TRIAL, answer.existing):
            if world.simulator.verify(_TRIAL, request.demand.pool) is None:
                return answer
    return found


def _places(assignment: GangAssignment) -> Counter[tuple[Needs, str]]:
    return Counter((each.pod.needs, each.node) for each in assignment.existing)


def _confinements(pods: Sequence[Pod], nominations: dict[str, str]) -> Iterator[dict[str, Any]]:
    """Any pod on any of the nodes, which is cheap and often enough. Then each pod on its own node."""
    yield {"only_nodes": frozenset(nominations.values())}
    pinned = (_pinned(pod, nominations[pod.uid]) for pod in pods if pod.uid in nominations)
    yield {"pods": (*pinned, *(pod for pod in pods if pod.planned))}


def _pinned(pod: Pod, node: str) -> Pod:
    return replace(pod, needs=structs.replace(pod.needs, node_affinity=NodeSelector.only(node)))
