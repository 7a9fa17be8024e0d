"""Places a gang whose segments must each lie within one domain, and start whole or not at all.

Segments with the same pods, and the same domain if they have begun, are of one kind. The search takes the
domains in turn, and gives each as many segments as it holds. Once it has enough, the choice becomes an
ordinary problem, with one shape for the pods of each shape in each domain. If that has no placement, the
search goes back and gives a domain fewer. Its first way down is the greedy try, and costs no steps.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tutti.fit.filters.pod_class import Member
from tutti.fit.search.bounds import most_allowed
from tutti.fit.search.greedy import Ranking
from tutti.fit.search.partial import PartialPlacement
from tutti.fit.search.problem import Capacities, Problem, Segment

Solve = Callable[[Problem, Capacities], PartialPlacement | None]
Load = tuple[tuple[int, int], ...]
"""The segments of one domain: kinds, each with its count."""
_STEPS_PER_CHECK = 10


class SegmentSearch:
    """One problem on one part of the cluster. `solve` places a problem that has no segments."""

    def __init__(self, problem: Problem, capacities: Capacities, rank: Ranking | None, solve: Solve) -> None:
        self._problem, self._goal, self._capacities, self._solve = problem, problem.goal, capacities, solve
        kinds: dict[object, list[Segment]] = {}
        for segment in problem.segments:
            kinds.setdefault((segment.counts, segment.home), []).append(segment)
        self._kinds = list(kinds.values())
        ranked = {shape for segment in problem.segments for shape, _ in segment.counts}
        self._unranked = [shape for shape in range(len(capacities)) if shape not in ranked]
        self._nodes: defaultdict[str, defaultdict[int, dict[str, int]]] = defaultdict(
            lambda: defaultdict(dict)
        )
        """The capacities by domain, then by shape."""
        label, nodes = problem.demand.segment_topology, problem.nodes
        for shape in sorted(ranked):
            for name, count in capacities[shape].items():
                if (domain := nodes[name].labels.get(label)) is not None:
                    self._nodes[domain][shape][name] = count
        self._room = {domain: room for domain in self._nodes if (room := self._room_in(domain))}
        """By domain and kind, at most how many segments fit."""
        self._domains = self._in_order(rank)
        self._holds: dict[tuple[str, Load], bool] = {}
        self._is_greedy = True

    def run(self, maximum: int, *, with_unranked: bool = True) -> PartialPlacement | None:
        """A placement of the minimum, and of further segments up to `maximum` pods. Raises OutOfBudget.

        `with_unranked` expects all pods that have no rank to fit, and so to count towards the minimum.
        """
        self._is_greedy = True
        for loads in self._choices(maximum, with_unranked):
            if partial := self._solve(*self._as_problem(loads)):
                return partial
            self._problem.budget.spend(_STEPS_PER_CHECK * len(loads))
        return None

    def most(self) -> int:
        """How much of the minimum fits in whole segments, by the greedy try."""
        placed = [0] * len(self._kinds)
        for domain in self._domains:
            for kind, count in next(self._loads(domain, placed, 0, with_unranked=True)):
                placed[kind] += count
        return self._goal.progress(self._pods(placed, with_unranked=True))

    def without_room(self) -> list[Segment]:
        """The segments that have begun in a domain which has no room for the rest of their pods."""
        return [
            segments[-1]
            for kind, segments in enumerate(self._kinds)
            if (home := segments[0].home) and self._room.get(home, {}).get(kind, 0) < len(segments)
        ]

    def _room_in(self, domain: str) -> dict[int, int]:
        problem, nodes = self._problem, self._nodes[domain]
        pods = {shape: sum(fitting.values()) for shape, fitting in nodes.items()}
        for shape in pods if problem.constraints else ():
            for constraint, owns, matches in problem.shapes[shape].mutual_refs:
                if owns and matches and constraint.only_forbids:
                    pods[shape] = min(pods[shape], most_allowed(problem, constraint, [shape], nodes, ()))
        problem.budget.prepare(len(self._kinds) // 8)
        return {
            kind: room
            for kind, (first, *_) in enumerate(self._kinds)
            if first.home in (None, domain)
            and (room := min(pods.get(shape, 0) // count for shape, count in first.counts))
        }

    def _in_order(self, rank: Ranking | None) -> list[str]:
        """The preferred domains first. Among equals the largest, then the smallest that holds the rest."""
        problem, demand, kinds = self._problem, self._problem.demand, self._kinds
        main = max(range(len(kinds)), key=lambda kind: len(kinds[kind]))
        pod_class = problem.shapes[kinds[main][0].counts[-1][0]].pod_class
        by_node = rank or pod_class.preferred or problem.fit.cache.softly_tainted or demand.prefer_nodes
        homes = {segment.home for segment in problem.segments}

        def preference(domain: str) -> tuple[object, ...]:
            names = [name for fitting in self._nodes[domain].values() for name in fitting] if by_node else []
            ranks = (
                (
                    rank(n) if rank else (),
                    pod_class.preference_rank(problem.nodes[n]),
                    demand.preference_rank(n),
                )
                for n in names
            )
            return domain not in homes, min(ranks, default=())

        keys = {domain: preference(domain) for domain in self._room}
        room = {domain: max(by_kind.values()) for domain, by_kind in self._room.items()}
        room |= {domain: by_kind[main] for domain, by_kind in self._room.items() if main in by_kind}
        domains = sorted(room, key=lambda domain: (keys[domain], -room[domain], domain))
        left = min(len(problem.segments), -(-self._goal.maximum // demand.segment_size))
        for position, domain in enumerate(domains):
            if room[domain] >= left:
                equals = (d for d in domains[position:] if keys[d] == keys[domain] and room[d] >= left)
                smallest = min(equals, key=lambda d: sum(sum(f.values()) for f in self._nodes[d].values()))
                domains.remove(smallest)
                domains.insert(position, smallest)
                break
            left -= room[domain]
        return domains

    def _choices(self, maximum: int, with_unranked: bool) -> Iterator[list[tuple[str, Load]]]:
        """Each way to give the domains enough segments, where each domain by itself holds its share."""
        domains, placed = self._domains, [0] * len(self._kinds)
        room_left = Counter[int]()
        for room in self._room.values():
            room_left.update(room)
        stack: list[tuple[Iterator[Load], int]] = []
        loads: list[Load] = []
        failed: set[tuple[int, ...]] = set()
        offered = 0
        while True:
            depth = len(stack)
            hoped = [min(len(of), placed[kind] + room_left[kind]) for kind, of in enumerate(self._kinds)]
            if (depth, *placed) not in failed and self._goal.met(self._pods(hoped, with_unranked=True)):
                if depth < len(domains) and self._wants_more(placed, maximum, with_unranked):
                    stack.append((self._loads(domains[depth], list(placed), maximum, with_unranked), offered))
                    loads.append(())
                    room_left.subtract(self._room[domains[depth]])
                elif self._goal.met(self._pods(placed, with_unranked=True)):
                    offered += 1
                    yield [(domain, load) for domain, load in zip(domains, loads, strict=False) if load]
            self._is_greedy &= len(stack) > depth
            while stack:
                for kind, count in loads[-1]:
                    placed[kind] -= count
                if (load := next(stack[-1][0], None)) is not None:
                    loads[-1] = load
                    for kind, count in load:
                        placed[kind] += count
                    break
                # A whole choice may fail because of the earlier domains, which proves nothing of this state.
                if stack.pop()[1] == offered:
                    failed.add((len(stack), *placed))
                loads.pop()
                room_left.update(self._room[domains[len(stack)]])
            if not stack:
                return

    def _loads(self, domain: str, placed: Sequence[int], maximum: int, with_unranked: bool) -> Iterator[Load]:
        """The loads that the domain holds, the largest first and the empty one last."""
        kinds, counts, total = list(self._room[domain]), dict[int, int](), list(placed)
        start = 0
        while True:
            if not self._is_greedy:
                self._problem.budget.spend(2 + len(self._kinds) // 2)
            for kind in kinds[start:]:
                most = min(self._room[domain][kind], len(self._kinds[kind]) - total[kind])
                count = self._wanted(total, kind, most, maximum, with_unranked)
                while count and not self._holds_load(domain, (*counts.items(), (kind, count))):
                    count -= 1
                if count:
                    counts[kind] = count
                    total[kind] += count
            yield tuple(counts.items())
            if not counts:
                return
            last, count = counts.popitem()
            if count > 1:
                counts[last] = count - 1
            total[last] -= 1
            start = kinds.index(last) + 1

    def _wants_more(self, placed: Sequence[int], maximum: int, with_unranked: bool) -> bool:
        return any(
            self._wanted(placed, kind, 1, maximum, with_unranked)
            for kind, segments in enumerate(self._kinds)
            if placed[kind] < len(segments)
        )

    def _wanted(self, placed: Sequence[int], kind: int, most: int, maximum: int, with_unranked: bool) -> int:
        """How many more of a kind, up to `most`, bring the minimum nearer or are within the maximum."""
        if self._goal.rigid:
            return most
        pods, each = self._pods(placed, with_unranked), self._kinds[kind][0].counts
        for added in range(most):
            before = self._goal.progress(pods)
            for shape, count in each:
                pods[shape] += count
            if self._goal.progress(pods) == before and sum(pods) > maximum:
                return added
        return most

    def _pods(self, placed: Sequence[int], with_unranked: bool) -> list[int]:
        """By shape, the pods in so many segments of each kind."""
        pods = [0] * len(self._capacities)
        for shape in self._unranked if with_unranked else ():
            pods[shape] = self._goal.sizes[shape] if self._capacities[shape] else 0
        for segments, number in zip(self._kinds, placed, strict=True):
            for shape, count in segments[0].counts if number else ():
                pods[shape] += count * number
        return pods

    def _holds_load(self, domain: str, load: Load) -> bool:
        """Whether the domain holds these segments, under the constraints that more pods cannot satisfy."""
        problem, pods = self._problem, Counter[int]()
        for kind, number in load:
            pods.update({shape: count * number for shape, count in self._kinds[kind][0].counts})
        nodes = self._nodes[domain]
        if any(count > sum(nodes[shape].values()) for shape, count in pods.items()):
            return False
        if len(pods) == 1 and not problem.coupled:
            return True
        if (domain, load) not in self._holds:
            if not self._is_greedy:
                problem.budget.spend(_STEPS_PER_CHECK)
            shapes = [
                replace(
                    shape,
                    members=shape.members[:count],
                    mutual_refs=[ref for ref in shape.mutual_refs if ref.constraint.only_forbids],
                )
                for number, count in pods.items()
                for shape in [problem.shapes[number]]
            ]
            partial = self._solve(problem.of_shapes(shapes), [nodes[shape] for shape in pods])
            self._holds[domain, load] = partial is not None
            if partial:
                partial.clear()
        return self._holds[domain, load]

    def _as_problem(self, loads: Sequence[tuple[str, Load]]) -> tuple[Problem, Capacities]:
        """The chosen segments confined to their domains, the lowest ranks first, and the unranked pods."""
        problem, waiting = self._problem, [iter(segments) for segments in self._kinds]
        members: defaultdict[tuple[str, int], list[Member]] = defaultdict(list)
        for domain, load in loads:
            for segment in (next(waiting[kind]) for kind, count in load for _ in range(count)):
                for shape, its_members in segment.members.items():
                    members[domain, shape] += its_members
        confined = [replace(problem.shapes[shape], members=pods) for (_, shape), pods in members.items()]
        capacities = [self._nodes[domain][shape] for domain, shape in members]
        return (
            problem.of_shapes(confined, [problem.shapes[shape] for shape in self._unranked]),
            capacities + [self._capacities[shape] for shape in self._unranked],
        )
