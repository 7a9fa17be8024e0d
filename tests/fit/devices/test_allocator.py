"""One node's allocator against trying everything, with the features of DRA mixed in one pool."""

import itertools
import os
import random
from collections import Counter

from tests.fit.bench import allocated, dra_fleet, pods
from tests.support import objects as make
from tutti.fit.demand import Demand, NoFit, Placed

CASES = int(os.environ.get("TUTTI_FIT_CASES", "1000")) // 10
SETS, COUNTER, MEMORY = "xy", 3, 4


def random_device(rng):
    draws = {name: rng.randint(1, 2) for name in SETS if rng.random() < 0.3}
    return {"p": rng.randrange(2), "q": rng.randrange(3), "draws": draws, "shareable": rng.random() < 0.25}


def random_claim(rng):
    """Requests, each a list of options; and constraints, each on some requests or on one option."""
    requests = []
    for number in range(rng.randint(1, 2)):
        names = [f"r{number}/o{n}" for n in range(2)] if rng.random() < 0.25 else [f"r{number}"]
        requests.append(
            [
                {
                    "name": name,
                    "count": rng.choice([1, 1, 2]),
                    "p": rng.choice([None, None, 0, 1]),
                    "memory": rng.choice([0, 1, 2]),
                    "admin": "/" not in name and rng.random() < 0.1,
                }
                for name in names
            ]
        )
    scopes = [[], [], ["r0"], [requests[-1][-1]["name"]], [options[0]["name"] for options in requests]]
    kinds = ["matchAttribute", "distinctAttribute"]
    return requests, [(rng.choice(kinds), key, rng.choice(scopes)) for key in "pq" if rng.random() < 0.35]


def published(devices):
    def counters(amount):
        return {"parts": {"value": str(amount)}}

    listed = [
        make.device(
            name,
            memory=str(MEMORY),
            attributes={key: device[key] for key in "pq"},
            allowMultipleAllocations=device["shareable"],
            consumesCounters=[{"counterSet": s, "counters": counters(n)} for s, n in device["draws"].items()],
        )
        for name, device in devices.items()
    ]
    return make.resource_slice(
        "n0", listed, sharedCounters=[{"name": name, "counters": counters(COUNTER)} for name in SETS]
    )


def template(name, claim):
    def form(option):
        cel = None if option["p"] is None else f"device.attributes['{make.DRIVER}'].p == {option['p']}"
        more = {"capacity": {"requests": {"memory": option["memory"]}}} if option["memory"] else {}
        return make.request(count=option["count"], cel=cel, adminAccess=option["admin"], **more)["exactly"]

    requests = [
        {"name": f"r{n}", "exactly": form(options[0])}
        if len(options) == 1
        else {"name": f"r{n}", "firstAvailable": [{"name": o["name"][3:], **form(o)} for o in options]}
        for n, options in enumerate(claim[0])
    ]
    rules = [{kind: f"{make.DRIVER}/{key}", "requests": scope} for kind, key, scope in claim[1]]
    return make.claim_template(name, *requests, constraints=rules)


def ways(devices, claim):
    """Each list of (option, device) that would satisfy the claim if it were alone."""

    def for_request(options):
        for option in options:
            matching = [name for name, device in devices.items() if option["p"] in (None, device["p"])]
            for chosen in itertools.combinations(matching, option["count"]):
                yield [(option, name) for name in chosen]

    def obeys(way, kind, key, scope):
        bound = [devices[d][key] for o, d in way if not scope or o["name"] in scope or o["name"][:2] in scope]
        return len(set(bound)) <= 1 if kind == "matchAttribute" else len(set(bound)) == len(bound)

    for parts in itertools.product(*(list(for_request(options)) for options in claim[0])):
        way = [entry for part in parts for entry in part]
        whole = [name for _, name in way if not devices[name]["shareable"]]
        if len(whole) == len(set(whole)) and all(obeys(way, *rule) for rule in claim[1]):
            yield way


def agree(devices, taken):
    used, drawn = Counter(), Counter()
    for option, name in taken:
        if not option["admin"]:
            used[name] += (devices[name]["shareable"] and option["memory"]) or MEMORY
    for name in used:
        drawn.update(devices[name]["draws"])
    return all(n <= MEMORY for n in used.values()) and all(n <= COUNTER for n in drawn.values())


def solvable(devices, choices, taken):
    if not choices:
        return True
    longer = (taken + way for way in choices[0])
    return any(agree(devices, more) and solvable(devices, choices[1:], more) for more in longer)


def test_it_finds_an_allocation_exactly_when_there_is_one():
    outcomes = Counter()
    for seed in range(CASES):
        rng, bench, members = random.Random(seed), dra_fleet(0), []
        models = [random_device(rng) for _ in range(rng.randint(2, 5))]
        devices = {f"d{n}": rng.choice(models) for n in range(rng.randint(4, 6))}
        busy = [
            ({"admin": False, "memory": 1}, name) for name in rng.sample(sorted(devices), rng.randrange(2))
        ]
        bench.put(published(devices))
        for _, name in busy:
            share = (
                {"shareID": "1", "consumedCapacity": {"memory": "1"}} if devices[name]["shareable"] else {}
            )
            bench.put(allocated("busy", "n0", name, **share))
        kinds = [random_claim(rng) for _ in range(2)]
        claims = [rng.choice(kinds) for _ in range(rng.randint(1, 3))]
        for number, claim in enumerate(claims):
            bench.put(template(f"t{number}", claim))
            members += pods(1, f"p{number}", template=f"t{number}")
        choices = [list(ways(devices, claim)) for claim in claims]
        expected = solvable(devices, choices, busy)
        answer = bench.place(Demand(tuple(members), len(members)), 2_000_000)
        assert isinstance(answer, Placed if expected else NoFit), (seed, answer)
        outcomes[expected] += 1
        if expected:
            taken = list(busy)
            for assignment, possible in zip(answer.assignments, choices, strict=True):
                given = sorted((g.request, g.device.device) for g in assignment.claims[0].allocation.grants)
                (way,) = (w for w in possible if sorted((o["name"], d) for o, d in w) == given)
                taken += way
            assert agree(devices, taken), seed
            bench.assume("1-a", answer.assignments)
            assert bench.verify("1-a") is None, seed
    assert min(outcomes[True], outcomes[False]) > CASES // 10
