"""What a gang's topology adds to its requests. Its segments start, grow and shrink whole."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tutti.model.gang import Gang
from tutti.model.nodes import Node
from tutti.model.phases import Reason
from tutti.model.pods import Pod
from tutti.model.ranks import AssignedRanks, Rank, Ranks
from tutti.policy.quorum import Quorum, completions_of
from tutti.policy.verdicts import Wait


def topology_fields(gang: Gang) -> dict[str, Any]:
    """The fields of a `Demand` that say how close together the gang's pods must be, and to which others."""
    fields: dict[str, Any] = {
        "beside": frozenset(node for pod in gang.placed if (node := pod.node or pod.pinned))
    }
    if topology := gang.spec.topology:
        fields |= {
            "required_topology": topology.required or "",
            "preferred_topology": topology.preferred_labels,
            "ranks": Ranks.of(gang),
        }
        if segment := topology.segment:
            fields |= {"segment_topology": segment.label, "segment_size": segment.size}
    return fields


def in_whole_segments(
    nodes: Mapping[str, Node], gang: Gang, pods: tuple[Pod, ...], lacking: Quorum
) -> tuple[tuple[Pod, ...], Quorum] | Wait:
    """The pods whose segments are complete or have begun, and how many of them are needed.

    Part of a segment could choose a domain that has no room for the rest.
    """
    segment = gang.spec.segment
    # Stand-ins complete the segments of a staged gang.
    if segment is None or _has_ended_ranks(gang) or any(role.upfront < role.count for role in gang.roles):
        return pods, lacking
    ranks = _assigned(nodes, gang, pods)
    segments = {position: rank.segment(segment.size) for position, rank in ranks.waiting.items()}
    waiting = Counter(segments.values())
    sizes = waiting + Counter(rank.segment(segment.size) for rank, _ in ranks.placed)
    incomplete = {each for each in waiting if sizes[each] < segment.size and each not in ranks.homes}
    whole = tuple(pod for position, pod in enumerate(pods) if segments.get(position) not in incomplete)
    if lacking.less(whole).size:
        first = min(incomplete)
        return Wait(
            Reason.WAITING_FOR_MEMBERS,
            f"Only {sizes[first]} of the {segment.size} pods of a segment can start (ranks {first.number} to "
            f"{first.number + segment.size - 1}): its size must be a multiple of {segment.size}.",
        )
    smallest = min((waiting[each] for each in waiting.keys() - incomplete), default=1)
    is_all_ranked = len(segments) == len(pods)
    return whole, replace(lacking, total=max(lacking.total, smallest)) if is_all_ranked else lacking


def _has_ended_ranks(gang: Gang) -> bool:
    """Whether some pods have succeeded, and so will never come to complete their segments."""
    completions = completions_of(gang)
    return bool(gang.succeeded or gang.status.members.succeeded or (completions and completions.count))


def by_segment(nodes: Mapping[str, Node], gang: Gang, spare: Sequence[Pod]) -> list[list[Pod]]:
    """The pods that a gang gives up together, given those that it could spare one by one."""
    segment = gang.spec.segment
    if segment is None or not spare:
        return [[pod] for pod in spare]
    role, pods = spare[0].role, {pod.uid: pod for pod in gang.placed}
    segments = defaultdict[Rank, list[Pod]](list)
    for rank, each in _assigned(nodes, gang, ()).placed:
        segments[rank.segment(segment.size)].append(pods[each.uid])
    if not any(pod.role == role for members in segments.values() for pod in members):
        return [[pod] for pod in spare]
    left, given_up = len(spare), []
    # The first segment stays, as it has the pod at which the others meet.
    for first in sorted(segments, reverse=True):
        members = segments[first]
        if first.number and len(members) <= left and all(p.role == role and p.occupies for p in members):
            given_up.append(members)
            left -= len(members)
    return given_up


def _assigned(nodes: Mapping[str, Node], gang: Gang, pods: Sequence[Pod]) -> AssignedRanks:
    segment = gang.spec.segment
    assert segment is not None
    return Ranks.of(gang).assign(
        pods, segment.size, lambda name: nodes[name].labels.get(segment.label) if name in nodes else None
    )
