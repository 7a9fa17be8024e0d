"""On small random cases the simulator says yes exactly when some assignment works, and its own is one."""

import itertools
import os
import random
from collections import Counter

import pytest

from tests.fit import oracle
from tests.fit.bench import Bench, allocated, devices_of, dra_fleet, pods
from tests.support import objects as make
from tutti.fit.demand import Demand, NoFit, Placed

CASES = int(os.environ.get("TUTTI_FIT_CASES", "1000"))
BUDGET = 2_000_000


def assert_sound(case, assignments):
    placed = [(case.gang[int(assignment.pod.name[1:])], assignment.node) for assignment in assignments]
    assert len({assignment.pod.name for assignment in assignments}) == len(assignments)
    assert oracle.pods_agree(case, placed)
    own = [
        assignment.claims[0].allocation
        for assignment, (worker, _) in zip(assignments, placed, strict=True)
        if worker.wish
    ]
    shared = {
        assignment.claims[-1].allocation
        for assignment, (worker, _) in zip(assignments, placed, strict=True)
        if worker.shared
    }
    gpus, everything = {(gpu.pool, gpu.name): gpu for gpu in case.gpus}, []
    for (wish, nodes), allocation in zip(oracle.claims_of(case, placed), [*own, *shared], strict=True):
        taken = [
            (gpu, dict(grant.consumed)["memory"] // 1000 // 2**30 if grant.share_id else gpu.memory)
            for grant in allocation.grants
            for gpu in [gpus[grant.device[1:]]]
        ]
        assert Counter(taken) in [Counter(way) for way in oracle.ways(case, wish, nodes)]
        everything += taken
    assert oracle.devices_agree(case, everything)


@pytest.mark.parametrize("part", range(4))
def test_the_answer_is_exact(part):
    outcomes = Counter()
    for seed in range(part, CASES, 4):
        case = oracle.generate(seed)
        if oracle.is_vague(case):
            continue
        objects, members = oracle.manifests(case)
        random.Random(seed).shuffle(objects)
        bench, demand, expected = Bench(*objects), oracle.demand(case, members), oracle.solvable(case)
        answer = bench.place(demand, BUDGET)
        assert isinstance(answer, Placed if expected else NoFit), (seed, answer)
        assert bench.fits(demand, BUDGET) is expected, seed
        assert bench.place(demand, BUDGET) == answer, seed
        outcomes[expected] += 1
        if expected:
            try:
                assert_sound(case, answer.assignments)
            except AssertionError as error:
                raise AssertionError(f"seed {seed}") from error
            bench.assume("1-a", answer.assignments)
            assert bench.verify("1-a") is None, seed
        else:
            assert answer.fitting < max(case.minimum, 1), seed
            assert bench.funnel(demand)
    assert min(outcomes[True], outcomes[False]) > CASES // 20


def test_an_index_that_was_updated_answers_like_a_new_one():
    for seed in range(CASES // 20):
        rng, bench, objects = random.Random(seed), Bench(), {}
        for step in range(6):
            case = oracle.generate(seed * 10 + step % 2 * rng.randrange(3))
            wanted, members = oracle.manifests(case)
            demand = oracle.demand(case, members)
            for key in [key for key in objects if rng.random() < 0.3]:
                bench.remove(*key)
                del objects[key]
            for raw in (raw for raw in wanted if rng.random() < 0.9):
                objects[raw["kind"], raw["metadata"]["name"]] = raw
                bench.put(raw)
            with bench.without([value for (kind, _), value in bench.values.items() if kind == "Pod"]):
                bench.place(demand, BUDGET)
            fresh = Bench(*objects.values())
            assert bench.place(demand, BUDGET) == fresh.place(demand, BUDGET), (seed, step)
            assert bench.free({}) == fresh.free({}), (seed, step)


def test_partitions_of_several_like_cards_are_allocated_exactly():
    parts = {"w": [(0, 1, 2, 3)], "h": [(0, 1), (1, 2), (2, 3)], "q": [(0,), (3,)]}
    devices = {
        f"{c}-{kind}{n}": (c, kind, s) for c in "abc" for kind in parts for n, s in enumerate(parts[kind])
    }

    def counters(slots):
        return {f"s{slot}": {"value": "1"} for slot in slots}

    def disjoint(names):
        slots = [(devices[name][0], slot) for name in names for slot in devices[name][2]]
        return len(slots) == len(set(slots))

    def solvable(claims, taken):
        if not claims:
            return True
        kind, count, rule = claims[0]
        for chosen in itertools.combinations([name for name in devices if devices[name][1] in kind], count):
            cards = len({devices[name][0] for name in chosen})
            obeys = cards == {"": cards, "matchAttribute": 1, "distinctAttribute": count}[rule]
            if obeys and disjoint([*taken, *chosen]) and solvable(claims[1:], [*taken, *chosen]):
                return True
        return False

    published = [
        make.device(
            name,
            attributes={"kind": kind, "parentUUID": card},
            consumesCounters=[{"counterSet": card, "counters": counters(slots)}],
        )
        for name, (card, kind, slots) in devices.items()
    ]
    sets = [{"name": card, "counters": counters(range(4))} for card in "abc"]
    outcomes = Counter()
    for seed in range(CASES // 10):
        rng, bench, members = random.Random(seed), dra_fleet(0), []
        busy = rng.sample(sorted(devices), rng.randint(0, 1))
        bench.put(make.resource_slice("n0", rng.sample(published, len(published)), sharedCounters=sets))
        bench.put(*(allocated("busy", "n0", name) for name in busy))
        rules = ["", "matchAttribute", "distinctAttribute"]
        claims = [
            (rng.choice(["w", "h", "h", "q", "q", "hq"]), rng.randint(1, 2), rng.choice(rules))
            for _ in range(rng.randint(3, 5))
        ]
        for number, (kind, count, rule) in enumerate(claims):
            request = make.request(
                count=count, cel=f"device.attributes['{make.DRIVER}'].kind in {list(kind)}"
            )
            constraints = [{rule: f"{make.DRIVER}/parentUUID"}] if rule else []
            bench.put(make.claim_template(f"t{number}", request, constraints=constraints))
            members += pods(1, f"p{number}", template=f"t{number}")
        answer, expected = bench.place(Demand(tuple(members), len(members)), BUDGET), solvable(claims, busy)
        assert isinstance(answer, Placed if expected else NoFit), seed
        assert not expected or disjoint(
            [*busy, *(name for assignment in answer.assignments for name in devices_of(assignment))]
        )
        outcomes[expected] += 1
    assert min(outcomes[True], outcomes[False]) > CASES // 100
