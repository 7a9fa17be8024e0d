"""Questions for the allocator: can node n0 serve the claims of one pod?"""

import random

from tests.fit.bench import Bench, allocated, pods
from tests.support import objects as make
from tutti.fit.demand import Demand, Placed, Unknown

RANDOM_CASES = 3000
OWN = f"device.attributes['{make.DRIVER}']"
TOLERANT = [{"key": "old", "operator": "Exists"}]


def gpu(name, **fields):
    """Single letters are attributes. `draws` is {counter set: (amount, *compatibility groups)}."""
    attributes = {key: fields.pop(key) for key in list(fields) if len(key) == 1}
    draws = [
        {"counterSet": of, "counters": {"parts": {"value": str(amount)}}, "compatibilityGroups": groups}
        for of, (amount, *groups) in fields.pop("draws", {}).items()
    ]
    policy = fields.pop("policy", None)
    device = make.device(name, memory="8", attributes={"id": name, **attributes}, consumesCounters=draws)
    if policy is not None:
        device["allowMultipleAllocations"] = True
        device["capacity"]["memory"] |= {"requestPolicy": policy} if policy else {}
    return device | fields


def pool(*devices, name="n0", sets=None, missing=0, generation=1, **spec):
    """A slice of devices, and one of counter sets if there are any."""
    parts = [{"devices": list(devices), **spec}]
    if sets:
        counters = [{"name": of, "counters": {"parts": {"value": str(n)}}} for of, n in sets.items()]
        parts.append({"sharedCounters": counters})
    header = {"name": name, "generation": generation, "resourceSliceCount": len(parts) + missing}
    return [
        make.resource_slice("n0", [], pool=header)
        | {"metadata": {"name": f"{name}-{generation}-{number}"}}
        | {"spec": {"driver": make.DRIVER, "nodeName": "n0", "pool": header, **part}}
        for number, part in enumerate(parts)
    ]


def ask(count=1, cel=None, memory=None, **fields):
    """One option of a request."""
    if memory is not None:
        fields["capacity"] = {"requests": {"memory": str(memory)}}
    return {"allocationMode": "ExactCount"} | make.request(count=count, cel=cel, **fields)["exactly"]


def claim(*requests, match=None, distinct=None, among=()):
    """A request is one option, or a list of them in order of preference."""
    named = [
        {"name": f"r{number}", "firstAvailable": [{"name": f"o{n}", **o} for n, o in enumerate(request)]}
        if isinstance(request, list)
        else {"name": f"r{number}", "exactly": request}
        for number, request in enumerate(requests)
    ]
    rules = {"matchAttribute": match, "distinctAttribute": distinct}
    constraints = [{kind: f"{make.DRIVER}/{of}", "requests": list(among)} for kind, of in rules.items() if of]
    return {"requests": named, "constraints": constraints}


def case(slices, *claims, busy=(), shares=(), features=()):
    """`busy` names the devices of pool n0 that are in use, and `shares` those with 3 of their 8 in use."""
    node = make.node("n0")
    node["status"]["declaredFeatures"] = list(features)
    node["status"]["allocatable"] = {"pods": "1"}
    share = {"shareID": "1", "consumedCapacity": {"memory": "3"}}
    return {
        "Node": node,
        "Classes": [make.device_class()],
        "Slices": slices,
        "Allocated": [
            *(allocated(f"busy-{name}", "n0", name) for name in busy),
            *(allocated(f"share-{name}", "n0", name, **share) for name in shares),
        ],
        "Claims": [make.claim(f"c{n}") | {"spec": {"devices": each}} for n, each in enumerate(claims)],
    }


def allocate(question):
    """Tutti's allocation for each claim, or None if it refuses."""
    parts = ("Classes", "Slices", "Allocated", "Claims")
    bench = Bench(question["Node"], *(raw for part in parts for raw in question[part]))
    names = [raw["metadata"]["name"] for raw in question["Claims"]]
    members = pods(1, resourceClaims=[{"name": name, "resourceClaimName": name} for name in names])
    answer = bench.place(Demand(tuple(members), 1), 100_000)
    assert not isinstance(answer, Unknown), answer
    if not isinstance(answer, Placed):
        return None
    held = {hold.claim.name: hold.allocation for hold in answer.assignments[0].claims}
    return [held[name] for name in names]


def _range(**bounds):
    return {"default": bounds["min"], "validRange": bounds}


def _lists(*values):
    return pool(*(gpu(f"d{n}", p={"ints": list(each)}) for n, each in enumerate(values)))


def _grouped(*groups):
    return pool(*(gpu(f"d{n}", draws={"x": (1, *each)}) for n, each in enumerate(groups)), sets={"x": 4})


def _tainted(effect):
    return pool(gpu("a", taints=[{"key": "old", "value": "1", "effect": effect}]))


def _twice(memory, policy):
    return case(pool(gpu("a", policy=policy)), claim(ask(memory=memory)), claim(ask(memory=memory)))


_ONE, _TWO, _ALL, _ADMIN = claim(ask()), claim(ask(2)), claim(ask("All")), claim(ask(adminAccess=True))
_P = f"{OWN}.p == 1"
_SKIPPING = pool(gpu("a"), skipNodeOperations=["*"])
_FULL_NAME = {"capacity": {"requests": {f"{make.DRIVER}/memory": "1"}}}
_QUALIFIED = pool(gpu("a", capacity={f"{make.DRIVER}/memory": {"value": "8"}}))
_PARTS = pool(gpu("a", draws={"x": (2,)}), gpu("b", draws={"x": (2,)}), sets={"x": 3})
_OTHER = pool(gpu("z"), name="other", missing=1)

DIRECTED = {
    "groups in common": case(_grouped("ab", "bc"), _TWO),
    "groups apart": case(_grouped("a", "b"), _TWO),
    "groups in common only in pairs": case(_grouped("ab", "bc", "ac"), claim(ask(3))),
    "a group beside none": case(_grouped("a", ""), _TWO),
    "a group beside one in use": case(_grouped("a", "b"), _ONE, busy=["d0"]),
    "skipped operations, declared": case(_SKIPPING, _ONE, features=["DRAOptionalNodeOperations"]),
    "skipped operations, not declared": case(_SKIPPING, _ONE),
    "an incomplete pool": case(pool(gpu("a"), missing=1), _ONE),
    "a count beside an incomplete pool": case(pool(gpu("a")) + _OTHER, _ONE),
    "all beside an incomplete pool": case(pool(gpu("a")) + _OTHER, _ALL),
    "all as a fallback beside an incomplete pool": case(pool(gpu("a")) + _OTHER, claim([ask(), ask("All")])),
    "all beside a pool that has only its counters": case(pool(gpu("z"), name="other") + _PARTS[1:], _ALL),
    "an older generation": case(pool(gpu("a"), gpu("b")) + pool(gpu("a"), generation=2), _TWO),
    "a device named twice": case(pool(gpu("a"), gpu("a"), gpu("b")), _ONE),
    "a missing counter set": case(pool(gpu("a"), gpu("b", draws={"y": (1,)}), sets={"x": 1}), _ONE),
    "counters that suffice": case(_PARTS, _ONE),
    "counters that do not": case(_PARTS, _TWO),
    "overdrawn counters": case(
        pool(gpu("a", draws={"x": (2,)}), gpu("b", draws={"y": (1,)}), sets={"x": 1, "y": 1}), _ONE, busy="a"
    ),
    "a capacity with a domain that the slice leaves out": case(pool(gpu("a")), claim(ask(**_FULL_NAME))),
    "a capacity without the slice's domain": case(_QUALIFIED, claim(ask(memory=1))),
    "a capacity with the slice's domain": case(_QUALIFIED, claim(ask(**_FULL_NAME))),
    "a fractional step": _twice("3100m", _range(min="1500m", step="2500m")),
    "a fractional request": _twice("3100m", _range(min="1", step="1")),
    "a request above the range": _twice(4, _range(min="1", max="3")),
    "a request rounded to a valid value": _twice(3, {"default": "2", "validValues": ["2", "5"]}),
    "shares of nothing": _twice(None, _range(min="0")),
    "two of one shareable device": case(pool(gpu("a", policy={})), claim(ask(2, memory=1))),
    "a failure after the match": case(pool(gpu("a", p=1), gpu("b")), claim(ask(cel=_P))),
    "a failure before the match": case(pool(gpu("a"), gpu("b", p=1)), claim(ask(cel=_P))),
    "a failure on a busy device": case(pool(gpu("a"), gpu("b", p=1)), claim(ask(cel=_P)), busy="a"),
    "a failure on a device just taken": case(pool(gpu("a"), gpu("b", p=1)), _ONE, claim(ask(cel=_P))),
    "a failure with all": case(pool(gpu("a", p=1), gpu("b")), claim(ask("All", _P))),
    "a failure in an unused fallback": case(pool(gpu("a")), claim([ask(), ask(cel=_P)])),
    "a failure before a fallback": case(pool(gpu("a")), claim([ask(cel=_P), ask()])),
    "an integer and a boolean": case(pool(gpu("a", p=1), gpu("b", p=True)), claim(ask(2), match="p")),
    "an integer apart from a boolean": case(
        pool(gpu("a", p=1), gpu("b", p=True)), claim(ask(2), distinct="p")
    ),
    "a string and a version": case(
        pool(gpu("a", p="1.0.0"), gpu("b", p={"version": "1.0.0"})), claim(ask(2), match="p")
    ),
    "lists that overlap": case(_lists([1, 2], [2, 3]), claim(ask(2), match="p")),
    "lists that overlap only in pairs": case(_lists([1, 2], [2, 3], [1, 3]), claim(ask(3), match="p")),
    "lists that must not overlap": case(_lists([1, 2], [2, 3]), claim(ask(2), distinct="p")),
    "a list and a value": case(pool(gpu("a", p=1), gpu("b", p={"ints": [1, 2]})), claim(ask(2), match="p")),
    "lists of UUIDs": case(
        pool(*(make.device(n, attributes={"id": n, "uuid": {"strings": [n, "c"]}}) for n in "ab")),
        claim(ask(2), match="uuid"),
    ),
    "distinct lists of UUIDs": case(
        pool(*(make.device(n, attributes={"id": n, "uuid": {"strings": [n, "c"]}}) for n in "ab")),
        claim(ask(2), distinct="uuid"),
    ),
    "all against a constraint": case(
        pool(gpu("a", p=1), gpu("b", p=2)), claim([ask("All"), ask()], match="p")
    ),
    "all against a constraint and a capacity": case(
        pool(gpu("a", p=1), gpu("b", p=2, policy={})), claim([ask("All"), ask()], match="p"), shares="b"
    ),
    "all of none": case(pool(gpu("a")), claim(ask("All", "false"))),
    "all with one busy": case(pool(gpu("a"), gpu("b")), _ALL, busy="a"),
    "all of too many": case(pool(*(gpu(f"d{n}") for n in range(33))), _ALL),
    "admin access to a busy device": case(pool(gpu("a")), _ADMIN, busy="a"),
    "admin access without counters": case(_PARTS, _ADMIN, busy="a"),
    "admin access without capacity": case(pool(gpu("a", policy={})), _ADMIN, shares="a"),
    "a taint": case(_tainted("NoExecute"), _ONE),
    "a taint without effect": case(_tainted("None"), _ONE),
    "a tolerated taint": case(_tainted("NoSchedule"), claim(ask(tolerations=TOLERANT))),
    "a toleration of another value": case(
        _tainted("NoSchedule"), claim(ask(tolerations=[{"key": "old", "operator": "Equal", "value": "2"}]))
    ),
}


def _clash(*devices):
    first, second = (
        {draw["counterSet"]: set(draw["compatibilityGroups"] or [""]) for draw in device["consumesCounters"]}
        for device in devices
    )
    return any(first[name].isdisjoint(second[name]) for name in first.keys() & second.keys())


def random_case(seed):
    rng = random.Random(seed)
    # Each feature is in some cases only. With all in each, nearly nothing would fit.
    odds = {name: rng.choice([0, 0, 0.5]) for name in ("list", "gap", "group", "share", "taint", "admin")}

    def has(feature):
        return rng.random() < odds[feature]

    def model():
        groups = rng.sample("abc", rng.randint(1, 2)) if has("group") else []
        fields = {"draws": {of: (rng.randint(1, 2), *groups) for of in "xy" if rng.random() < 0.35}}
        fields["q"] = {"ints": rng.sample(range(4), 2)} if has("list") else rng.choice([0, 1, 2, True])
        if not (has("gap") and has("gap")):
            fields["p"] = rng.randrange(2)
        if has("share"):
            steps, values = _range(min="1", step="2"), {"default": "2", "validValues": ["2", "4"]}
            fields["policy"] = rng.choice([{}, steps, values])
        if has("taint"):
            fields["taints"] = [{"key": "old", "effect": "NoSchedule"}]
        return fields

    def option(**more):
        cel = rng.choice([None, None, f"{OWN}.p == 0", _P])
        memory = rng.choice([None, 1, 2, 4]) if odds["share"] else None
        count = rng.choice([1, 1, 1, 1, 2, 2, 3, "All"])
        return ask(count, cel, memory, tolerations=TOLERANT * has("taint"), **more)

    def request():
        return [option(), option()] if rng.random() < 0.25 else option(adminAccess=has("admin"))

    def some_claim():
        match, distinct = (rng.choice([None] * 6 + ["p", "q"]) for _ in range(2))
        requests = [request() for _ in range(rng.randint(1, 2))]
        return claim(*requests, match=match, distinct=distinct, among=rng.choice([[], [], ["r0"]]))

    models = [model() for _ in range(rng.randint(2, 5))]
    devices = [gpu(f"d{n}", **rng.choice(models)) for n in range(rng.randint(3, 7))]
    slices = pool(*devices, sets={"x": 4, "y": 3})
    if rng.random() < 0.2:
        slices += pool(gpu("e", p=1, q=1), name=rng.choice(["a", "z"]), missing=rng.randrange(2))
    used = rng.sample(devices, rng.randrange(3))
    if used[1:] and _clash(*used):
        del used[1]  # No scheduler would have allocated both.
    return case(
        slices,
        # Admin access beside another claim of the same pod is a stated difference; see docs/fit.md.
        *(some_claim() for _ in range(1 if odds["admin"] else rng.randint(1, 2))),
        busy=[each["name"] for each in used if "allowMultipleAllocations" not in each],
        shares=[each["name"] for each in used if "allowMultipleAllocations" in each],
    )
