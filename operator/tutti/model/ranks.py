"""The ranks of a gang's pods, and the segments that they form.

A pod's index comes from the label in which its controller numbers it. Each role is a sequence of ranks from
0, except that a leader is rank 0 of the workers' sequence, as in PyTorch and LeaderWorkerSet. So no rank
depends on how many other pods exist at the moment.

Pods without an index are interchangeable. Those that are placed form segments where they are, and those that
wait take the free ranks, first in the segments that have begun. Stand-ins have no index either.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple, Self

from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.gpu_models import is_gpu_resource
from tutti.model.pods import Pod

INDEX_LABELS = (
    names.INDEX,
    "leaderworkerset.sigs.k8s.io/worker-index",
    "training.kubeflow.org/replica-index",
    "volcano.sh/task-index",
    "ray.io/replica-host-index",
    "batch.kubernetes.io/job-completion-index",
    "apps.kubernetes.io/pod-index",
)
"""Unless its workload names the label, the first of these that a pod has is its index."""
_REPLICA_LABELS = ("jobset.sigs.k8s.io/job-index", "ray.io/worker-group-replica-index")
"""Where a role is several replicas of several pods each, these number the replicas."""
_LEADERS = ("master", "chief", "leader", "head", "launcher")


class Rank(NamedTuple):
    sequence: str
    """The role whose ranks these are."""
    number: int

    def segment(self, size: int) -> "Rank":
        """The first rank of its segment."""
        return Rank(self.sequence, self.number - self.number % size)


class Numbering(NamedTuple):
    """How the pods of one role get their ranks."""

    sequence: str
    offset: int = 0
    """What is added to an index."""
    pods_per_replica: int = 1
    is_leader: bool = False
    index_labels: tuple[str, ...] = INDEX_LABELS
    """Empty if the pods' indexes are to be ignored."""


class PlacedRank(NamedTuple):
    uid: str
    sequence: str
    number: int | None
    node: str


@dataclass(frozen=True)
class Ranks:
    """How one gang's pods are ranked, and where its placed ranks are."""

    roles: Mapping[str, Numbering]
    """The pods of other roles have no rank."""
    placed: tuple[PlacedRank, ...] = ()

    @classmethod
    def of(cls, gang: Gang) -> Self:
        ranks = cls(_numberings(gang))
        return ranks.with_placed((pod, pod.node or pod.pinned) for pod in gang.placed)

    def with_placed(self, pods: Iterable[tuple[Pod, str]]) -> Self:
        """The same, with these pods on these nodes too."""
        more = (
            PlacedRank(pod.uid, self.roles[pod.role].sequence, self.stated(pod), node)
            for pod, node in pods
            if pod.role in self.roles
        )
        return replace(self, placed=(*self.placed, *more))

    def stated(self, pod: Pod) -> int | None:
        """The rank that a pod's role and labels give it. None if they give none."""
        numbering = self.roles[pod.role]
        if numbering.is_leader:
            return 0
        index, replica = _number(pod, numbering.index_labels), _number(pod, _REPLICA_LABELS)
        if index is None and replica is not None and numbering.pods_per_replica == 1:
            index = 0
        if index is None or not numbering.index_labels:
            return None
        return max(0, (replica or 0) * numbering.pods_per_replica + index + numbering.offset)

    def assign(
        self, pods: Sequence[Pod], size: int = 1, domain_of: Callable[[str], str | None] = lambda _: None
    ) -> "AssignedRanks":
        """Ranks for these pods and the placed ones, in segments of `size`. `domain_of` takes a node."""
        stated = {
            position: (self.roles[pod.role].sequence, self.stated(pod))
            for position, pod in enumerate(pods)
            if pod.role in self.roles
        }
        waiting = {pod.uid for pod in pods}
        placed = [each for each in self.placed if each.uid not in waiting]
        free = _FreeRanks(size)
        for each in placed:
            if each.number is not None:
                free.take(Rank(each.sequence, each.number), domain_of(each.node))
        for sequence, number in stated.values():
            if number is not None:
                free.take(Rank(sequence, number), None)

        def rank(sequence: str, number: int | None, domain: str | None) -> Rank:
            return free.take_next(sequence, domain) if number is None else Rank(sequence, number)

        on_nodes = [(rank(each.sequence, each.number, domain_of(each.node)), each) for each in placed]
        by_position = {position: rank(*each, None) for position, each in stated.items()}
        return AssignedRanks(by_position, on_nodes, free.homes())


class AssignedRanks(NamedTuple):
    waiting: dict[int, Rank]
    """By position among the pods that were given."""
    placed: list[tuple[Rank, PlacedRank]]
    homes: dict[Rank, str]
    """By its first rank, the domain in which most of a segment's placed pods are."""


class _FreeRanks:
    def __init__(self, size: int) -> None:
        self._size = size
        self._taken: defaultdict[Rank, set[int]] = defaultdict(set)
        self._domains: defaultdict[Rank, Counter[str]] = defaultdict(Counter)
        self._incomplete: defaultdict[tuple[str, str | None], dict[Rank, None]] = defaultdict(dict)
        """By sequence, for each domain and under None for all: the segments that have begun."""
        self._starts: dict[str, Iterator[int]] = defaultdict(lambda: count(0, size))

    def take(self, rank: Rank, domain: str | None) -> None:
        segment = rank.segment(self._size)
        self._taken[segment].add(rank.number)
        if domain is not None:
            self._domains[segment][domain] += 1
        for where in (None, *self._domains.get(segment, ())):
            self._incomplete[rank.sequence, where][segment] = None
            if len(self._taken[segment]) == self._size:
                del self._incomplete[rank.sequence, where][segment]

    def take_next(self, sequence: str, domain: str | None) -> Rank:
        """A free rank in a segment that has begun in the domain, or else in the first empty segment."""
        segment = next(iter(self._incomplete[sequence, domain]), None)
        if segment is None and domain is not None:
            # As when a leader is being replaced: its segment has begun, and lies nowhere yet.
            segment = next((s for s in self._incomplete[sequence, None] if s not in self._domains), None)
        if segment is None:
            empty = (Rank(sequence, start) for start in self._starts[sequence])
            segment = next(each for each in empty if each not in self._taken)
        taken = self._taken[segment]
        after = segment.number + len(taken)
        rank = Rank(sequence, next(n for n in (after, *range(segment.number, after)) if n not in taken))
        self.take(rank, domain)
        return rank

    def homes(self) -> dict[Rank, str]:
        return {segment: domains.most_common(1)[0][0] for segment, domains in self._domains.items()}


def default_ranked_roles(samples: Mapping[str, Pod]) -> list[str]:
    """Given a pod of each role: the roles that ask for GPUs or other devices, or all if none does."""
    with_devices = [
        role
        for role, pod in samples.items()
        if pod.needs.claims or any(map(is_gpu_resource, pod.needs.requests))
    ]
    return with_devices or list(samples)


def sequences_of(sizes: Mapping[str, int]) -> dict[str, str]:
    """Given the ranked roles with their numbers of pods: the sequence that each belongs to."""
    leader = next((role for role in _LEADERS if sizes.get(role) == 1), None)
    others = [role for role in sizes if role != leader]
    sequences = {role: role for role in sizes}
    if leader and others:
        sequences[leader] = "worker" if "worker" in others else others[0]
    return sequences


def _numberings(gang: Gang) -> dict[str, Numbering]:
    segment = gang.spec.segment
    plans, pods = {role.name: role for role in gang.roles}, defaultdict[str, list[Pod]](list)
    for pod in gang.live:
        pods[pod.role].append(pod)
    samples = {name: plan.template for name, plan in plans.items()}
    samples = samples or dict(sorted({pod.role: pod for pod in gang.pods}.items()))
    ranked = [role.lower() for role in segment.roles] if segment and segment.roles else None
    sizes = {
        role: max(1, plans[role].count if role in plans else len(pods[role]))
        for role in ranked or default_ranked_roles(samples)
    }
    sequences = sequences_of(sizes)
    followers = {sequence for role, sequence in sequences.items() if role != sequence}

    def numbering(role: str) -> Numbering:
        sequence, offset = sequences[role], int(role in followers)
        if plan := plans.get(role):
            own = (plan.index_label,) if plan.index_label else INDEX_LABELS
            return Numbering(
                sequence, offset - plan.first_index, plan.pods_per_replica, role != sequence, own
            )
        labelled = [(_number(pod, _REPLICA_LABELS), _number(pod, INDEX_LABELS)) for pod in pods[role]]
        indexes = [each for each in labelled if each != (None, None)]
        # Indexes say nothing if several Jobs repeat them, or if the role is one segment wherever they begin.
        is_one_segment = segment and sizes[role] + offset <= segment.size == gang.role_minimums.get(role)
        by_index = len(set(indexes)) == len(indexes) and not is_one_segment
        per_replica = 1 + max((index or 0 for _, index in indexes), default=0)
        return Numbering(sequence, offset, per_replica, role != sequence, INDEX_LABELS if by_index else ())

    return {role: numbering(role) for role in sizes}


def _number(pod: Pod, labels: Sequence[str]) -> int | None:
    for key in labels:
        if (text := pod.labels.get(key)) is not None:
            return int(text) if text.isdecimal() else None
    return None
