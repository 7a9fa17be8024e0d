"""Segments, several preferred levels, and the order of ranks."""

import itertools
import os
import random
from collections import Counter
from dataclasses import replace

import pytest

from tests.fit import oracle
from tests.fit.bench import HOST, Bench, apart, pods
from tests.fit.search.test_against_exhaustive_search import BUDGET, assert_sound
from tests.support import objects as make
from tutti.fit.demand import Demand, NoFit, Placed
from tutti.model import names
from tutti.model.phases import Reason
from tutti.model.ranks import Numbering, Ranks

CASES = int(os.environ.get("TUTTI_FIT_CASES", "1000"))
RANKS = Ranks({"": Numbering("", index_labels=("index",))})


def racks(*sizes, gpus=1, per_block=2):
    """Node r1n0 is the first of rack r1."""
    return Bench(
        *(
            make.node(
                f"r{rack}n{n}", gpus=gpus, labels={"rack": f"r{rack}", "block": f"b{rack // per_block}"}
            )
            for rack, size in enumerate(sizes)
            for n in range(size)
        )
    )


def segments(size, ranks=RANKS):
    return {"segment_topology": "rack", "segment_size": size, "ranks": ranks}


def racks_by_rank(assignments):
    ordered = sorted(assignments, key=lambda each: int(each.pod.labels["index"]))
    return "".join(each.node[1] for each in ordered)


def test_each_segment_lies_in_one_rack_whatever_the_order_of_the_pods():
    members = random.Random(1).sample(pods(12, gpus=1), 12)
    assert racks_by_rank(racks(6, 6, 4).assignments(members, **segments(4))) == "000011112222"


def test_segments_take_few_racks_and_last_the_smallest_that_will_do():
    assert racks_by_rank(racks(4, 9, 7, 3).assignments(pods(12, gpus=1), **segments(4))) == "111111110000"


def test_the_refusal_names_the_segments_only_if_they_are_the_cause():
    refusal = racks(6, 6, 3).refusal(pods(12, gpus=1), **segments(4))
    assert (refusal.reason, refusal.fitting, refusal.ever) == (Reason.FRAGMENTED, 8, False)
    assert refusal.message.startswith(
        "Only 8 of 12 pods fit: each segment of 4 pods must lie within one rack"
    )
    assert "segment" not in racks(6, 5).refusal(pods(12, gpus=1), **segments(4)).message
    unlabelled = racks(4).refusal(pods(4, gpus=1), **segments(4) | {"segment_topology": "row"})
    assert unlabelled.message == "No node has the label row, which its segments name."


def test_a_refusal_is_not_reused_for_other_segments():
    bench, members = racks(6, 6), pods(12, gpus=1)
    bench.refusal(members, **segments(4))
    assert len(bench.assignments(members, **segments(3))) == 12


def test_a_replacement_joins_its_segment_or_says_where_it_must_go():
    members = pods(8, gpus=1)
    placed = RANKS.with_placed((pod, f"r{n // 4}n0") for n, pod in enumerate(members) if n != 5)
    bench = racks(1, 1, 1)
    assert bench.where(members[5:6], **segments(4, placed)) == ["r1n0"]
    bench.put(make.pod("other", gpus=1, nodeName="r1n0"))
    assert "ranks 4 to 7 must share rack=r1" in bench.refusal(members[5:6], **segments(4, placed)).message


def test_an_elastic_gang_gets_whole_segments_and_the_lowest_ranks():
    members = pods(16, gpus=1)[::-1]
    for maximum, expected in ((None, 12), (11, 8), (4, 4)):
        found = racks(7, 7, 7).assignments(members, 4, maximum=maximum, **segments(4))
        assert sorted(int(each.pod.labels["index"]) for each in found) == list(range(expected))


def test_many_segments_need_no_search():
    bench = racks(*[5, 4, 3] * 40, gpus=8)
    members = pods(320, gpus=1, affinity=apart(HOST))
    answer = bench.place(Demand(tuple(members), 320, **segments(4)), budget=0)
    assert len({each.node for each in answer.assignments}) == 320
    assert isinstance(bench.ask(pods(324, gpus=1, affinity=apart(HOST)), **segments(4)), NoFit)


@pytest.mark.parametrize(("size", "expected"), [(3, "222"), (5, "33333"), (7, "3333322"), (9, "333332220")])
def test_the_narrowest_preferred_level_that_holds_the_gang_is_used(size, expected):
    bench, levels = racks(4, 2, 3, 5), {"preferred_topology": ("rack", "block"), "ranks": RANKS}
    found = racks_by_rank(bench.assignments(pods(size, gpus=1), **levels))
    assert found == expected


def test_preferred_levels_hold_within_the_required_one():
    topology = {"required_topology": "block", "preferred_topology": ("rack",), "ranks": RANKS}
    bench = racks(3, 3, 1, 6)
    assert racks_by_rank(bench.assignments(pods(6, gpus=1), **topology)) == "333333"
    bench.refusal(pods(8, gpus=1), **topology)


def test_consecutive_ranks_share_a_node_and_the_workers_begin_beside_their_leader():
    leader = pods(1, "leader", gpus=1, cpu=2, labels={names.ROLE: "leader"})
    workers = random.Random(2).sample(pods(7, gpus=1, labels={names.ROLE: "worker"}), 7)
    numbering = Numbering("worker", 1, index_labels=("index",))
    ranks = Ranks({"leader": numbering._replace(is_leader=True), "worker": numbering})
    found = racks(2, 2, gpus=2).assignments(workers + leader, preferred_topology=("rack",), ranks=ranks)
    nodes = [each.node for each in sorted(found, key=lambda each: each.pod.name)]
    assert nodes[::2] == nodes[1::2] and len({node[:2] for node in nodes[:4]}) == 1


def test_growth_goes_beside_the_nearest_rank():
    members = pods(5, gpus=1)
    ranks = RANKS.with_placed(zip(members, ["r0n0", "r0n1", "r0n2", "r1n0"], strict=False))
    beside = frozenset(each.node for each in ranks.placed)
    found = racks(4, 4).assignments(members[4:], preferred_topology=("rack",), ranks=ranks, beside=beside)
    assert racks_by_rank(found) == "1"


@pytest.mark.parametrize("ranks", [RANKS, Ranks({"": Numbering("", index_labels=())})])
def test_the_recheck_sees_a_node_that_moved_to_another_rack(ranks):
    bench, demand = (
        racks(2, 2),
        Demand(tuple(pods(4, gpus=1)), 4, required_topology="block", **segments(2, ranks)),
    )
    bench.assume("1-a", bench.place(demand).assignments)
    assert bench.verify("1-a", topology=demand) is None
    bench.put(make.node("r0n0", gpus=1, labels={"rack": "r1", "block": "b0"}))
    assert "segments no longer share one rack" in bench.verify("1-a", topology=demand)
    bench.put(make.node("r0n0", gpus=1, labels={"rack": "r0", "block": "b1"}))
    assert "no longer share one block" in bench.verify("1-a", topology=demand)


def obeys(case, groups, homes, nodes):
    """Whether each segment is placed whole, in one zone and at its home, or not at all."""
    for group, home in zip(groups, homes, strict=True):
        zones = {nodes[n] and case.nodes[nodes[n]][2] for n in group}
        if len(zones) > 1 or (home and zones - {home, None}):
            return False
    return True


@pytest.mark.parametrize("part", range(2))
def test_segments_are_placed_exactly(part):
    """The cases of the exhaustive search, with some roles divided into segments, of which some have begun."""
    outcomes = Counter()
    for seed in range(part, CASES, 2):
        case, rng = oracle.generate(seed), random.Random(seed)
        if oracle.is_vague(case):
            continue
        objects, members = oracle.manifests(case)
        size, ranked = rng.choice([1, 2, 2, 3]), rng.choice(["abc", "abc", "ab", "bc", "a"])
        positions = [n for n, worker in enumerate(case.gang) if worker.app in ranked]
        rng.shuffle(positions)
        for rank, position in enumerate(positions):
            members[position]["metadata"]["labels"][names.INDEX] = str(rank)
        groups = [positions[start : start + size] for start in range(0, len(positions), size)]
        demand, homes = oracle.demand(case, members), [None] * len(groups)
        ranks = Ranks(dict.fromkeys(ranked, Numbering("all")))
        if len(positions) % size:
            node, last = rng.choice([*case.nodes]), demand.pods[positions[-1]]
            placed = replace(last, uid="placed", labels=last.labels | {names.INDEX: str(len(positions))})
            ranks, homes[-1] = ranks.with_placed([(placed, node)]), case.nodes[node][2]
        demand = replace(demand, segment_topology="zone", segment_size=size, ranks=ranks)
        expected = oracle.solvable(case, lambda nodes: obeys(case, groups, homes, nodes))  # noqa: B023
        bench = Bench(*objects)
        answer = bench.place(demand, BUDGET)
        assert isinstance(answer, Placed if expected else NoFit), (seed, answer)
        assert bench.fits(demand, BUDGET) is expected, seed
        outcomes[expected, expected or "segment" in answer.message] += 1
        if expected:
            nodes = {int(each.pod.name[1:]): each.node for each in answer.assignments}
            assert obeys(case, groups, homes, [nodes.get(n) for n in range(len(members))]), seed
            assert_sound(case, answer.assignments)
            bench.assume("1-a", answer.assignments)
            assert bench.verify("1-a", topology=demand) is None, seed
        elif "segment" in answer.message and answer.ever:
            assert oracle.solvable(case), seed
    assert len(outcomes) == 3 and min(outcomes.values()) > CASES // 100


def test_a_leader_with_its_workers_and_a_launcher_are_placed_exactly():
    """More segments and racks than the cases above have."""
    outcomes = Counter()
    for seed in range(CASES // 5):
        rng = random.Random(seed)
        nodes = {f"r{rng.randrange(4)}n{n}": (rng.randint(2, 9), rng.randint(1, 4)) for n in range(6)}
        size, count, lead, launch = rng.randint(2, 3), rng.randint(3, 4), rng.randint(1, 5), rng.randint(0, 6)

        def holds(leader, launcher, nodes=nodes, size=size, lead=lead, launch=launch):
            room = Counter()
            for name, (cpu, gpus) in nodes.items():
                cpu, gpus = (
                    cpu - lead * (name == leader) - launch * (name == launcher),
                    gpus - (name == leader),
                )
                if cpu < 0:
                    return 0
                room[name[:2]] += min(cpu, gpus) + (name == leader)
            return sum(pods // size for pods in room.values()) if room[leader[:2]] >= size else 0

        expected = any(holds(*pair) >= count for pair in itertools.product(nodes, repeat=2))
        bench = Bench(*(make.node(n, cpu=c, gpus=g, labels={"rack": n[:2]}) for n, (c, g) in nodes.items()))
        members = [
            *pods(1, "launcher", cpu=launch, labels={names.ROLE: "launcher"}),
            *pods(1, "leader", gpus=1, cpu=lead, labels={names.ROLE: "leader"}),
            *pods(size * count - 1, gpus=1, cpu=1, labels={names.ROLE: "worker"}),
        ]
        ranks = Ranks({"leader": Numbering("worker", is_leader=True), "worker": Numbering("worker")})
        answer = bench.ask(members, **segments(size, ranks))
        assert isinstance(answer, Placed if expected else NoFit), (seed, answer)
        outcomes[expected] += 1
    assert min(outcomes[True], outcomes[False]) > CASES // 40
