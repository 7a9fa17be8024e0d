"""Random small cases, and their answers by trying everything. It shares no code with the fit engine."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass, field

from tests.fit.bench import BIG, HOST, REQUIRED, allocated, parse, term
from tests.support import objects as make
from tutti.fit.demand import Demand

ROOT = f"{make.DRIVER}/root"


@dataclass(frozen=True)
class Gpu:
    name: str
    node: str | None
    """None is reachable from its zone, or from everywhere if that is None too."""
    big: bool
    root: str
    zone: str | None = None
    draws: int = 0
    shareable: bool = False
    tainted: bool = False

    @property
    def pool(self):
        return self.node or f"net-{self.zone}".lower()

    @property
    def memory(self):
        return 80 if self.big else 40


@dataclass(frozen=True)
class Ask:
    count: int | str
    big: bool = False
    memory: int = 0
    tolerant: bool = False


@dataclass(frozen=True)
class Wish:
    """A claim: for each request its alternatives."""

    requests: tuple[tuple[Ask, ...], ...]
    constraint: str = ""


@dataclass(frozen=True)
class Worker:
    app: str
    cpu: int = 0
    plugin: int = 0
    wish: Wish | None = None
    shared: bool = False
    port: bool = False
    zone: str = ""
    near: tuple[str, str] | None = None
    apart: tuple[str, str] | None = None
    spread: tuple[str, str] | None = None


@dataclass
class Case:
    nodes: dict = field(default_factory=dict)
    """name -> (cpu, plugin GPUs, zone)"""
    gpus: list = field(default_factory=list)
    busy: set = field(default_factory=set)
    running: list = field(default_factory=list)
    gang: list = field(default_factory=list)
    shared: Wish | None = None
    minimum: int = 0
    roles: dict = field(default_factory=dict)
    together: bool = False


COUNTER = 4


def generate(seed):
    rng, case = random.Random(seed), Case()

    def chance(p):
        return rng.random() < p

    devices, social, exotic = chance(0.6), chance(0.5), chance(0.5)
    for n in range(rng.randint(2, 3 if devices else 4)):
        case.nodes[f"n{n}"] = (rng.randint(3, 10), rng.choice([0, 4, 6, 8]), rng.choice("xxyyz"))
        countered = exotic and chance(0.3)
        for d in range(rng.randint(1, 4) if devices else 0):
            flags = (exotic and chance(0.12), exotic and chance(0.1))
            draws = rng.randint(1, 3) if countered else 0
            case.gpus.append(Gpu(f"d{d}", f"n{n}", chance(0.5), rng.choice("ab"), None, draws, *flags))
    for d in range(rng.randint(1, 3) if devices and exotic and chance(0.4) else 0):
        case.gpus.append(Gpu(f"w{d}", None, chance(0.5), rng.choice("ab"), rng.choice([None, "x"])))
    case.busy = {gpu for gpu in case.gpus if not gpu.shareable and not gpu.draws and chance(0.1)}

    def ask():
        count = "All" if exotic and chance(0.08) else rng.choice([1, 1, 1, 2])
        return Ask(count, chance(0.3), rng.choice([0, 20, 50]) if exotic else 0, exotic and chance(0.2))

    def wish():
        requests = tuple(tuple(ask() for _ in range(1 + chance(0.2))) for _ in range(1 + chance(0.25)))
        return Wish(requests, rng.choice(["", "", "matchAttribute", "distinctAttribute"]))

    def rule(p):
        return (rng.choice(["zone", HOST]), rng.choice("abc")) if social and chance(p) else None

    case.shared = wish() if devices and chance(0.2) else None
    for _ in range(rng.randint(0, 2)):
        case.running.append(
            (Worker(rng.choice("ac"), rng.randint(0, 2), apart=rule(0.2)), rng.choice([*case.nodes]))
        )
    for app in "abc"[: rng.randint(1, 3)]:
        worker = Worker(
            app,
            cpu=rng.randint(0, 4),
            plugin=0 if devices and chance(0.8) else rng.randint(0, 5),
            wish=wish() if devices and chance(0.7) else None,
            shared=bool(case.shared) and chance(0.6),
            port=chance(0.1),
            zone=rng.choice("xy") if chance(0.1) else "",
            near=rule(0.25),
            apart=rule(0.3),
            spread=rule(0.3),
        )
        case.gang += [worker] * rng.randint(1, 3)
    case.gang = case.gang[: 4 if devices else 5]
    case.minimum = len(case.gang) if chance(0.6) else rng.randint(1, len(case.gang))
    case.roles = {case.gang[-1].app: 1} if chance(0.3) else {}
    case.together = chance(0.15)
    return case


def _request(number, options):
    forms = []
    for ask in options:
        more = {"capacity": {"requests": {"memory": f"{ask.memory}Gi"}}} if ask.memory else {}
        more |= {"tolerations": [{"operator": "Exists"}]} if ask.tolerant else {}
        forms.append(make.request(count=ask.count, cel=BIG if ask.big else None, **more)["exactly"])
    if len(forms) == 1:
        return {"name": f"r{number}", "exactly": forms[0]}
    return {
        "name": f"r{number}",
        "firstAvailable": [{"name": f"o{n}", **form} for n, form in enumerate(forms)],
    }


def claim(build, name, wish):
    constraints = [{wish.constraint: ROOT}] if wish.constraint else []
    return build(name, *(_request(*entry) for entry in enumerate(wish.requests)), constraints=constraints)


def _pod(name, worker, **spec):
    affinity = {
        kind: {REQUIRED: [term(rule[0], app=rule[1])]}
        for kind, rule in (("podAffinity", worker.near), ("podAntiAffinity", worker.apart))
        if rule
    }
    if worker.spread:
        hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [term(worker.spread[0], app=worker.spread[1]) | hard]
    raw = make.pod(
        name,
        labels={"app": worker.app, "tutti.dev/role": worker.app},
        cpu=worker.cpu,
        gpus=worker.plugin,
        template=worker.app if worker.wish else None,
        claim="shared" if worker.shared else None,
        affinity=affinity,
        nodeSelector={"zone": worker.zone} if worker.zone else {},
        **spec,
    )
    raw["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}] * worker.port
    return raw


def _slice(pool, gpus):
    devices = []
    for gpu in gpus:
        more = {"allowMultipleAllocations": True} if gpu.shareable else {}
        more |= {"taints": [{"key": "broken", "effect": "NoSchedule"}]} if gpu.tainted else {}
        if gpu.draws:
            more["consumesCounters"] = [
                {"counterSet": "card", "counters": {"parts": {"value": str(gpu.draws)}}}
            ]
        devices.append(make.device(gpu.name, memory=f"{gpu.memory}Gi", attributes={"root": gpu.root}, **more))
    raw = make.resource_slice(pool, devices)
    if any(gpu.draws for gpu in gpus):
        raw["spec"]["sharedCounters"] = [{"name": "card", "counters": {"parts": {"value": str(COUNTER)}}}]
    if gpus[0].node is None:
        del raw["spec"]["nodeName"]
        where = {"matchExpressions": [{"key": "zone", "operator": "In", "values": [gpus[0].zone]}]}
        raw["spec"] |= (
            {"nodeSelector": {"nodeSelectorTerms": [where]}} if gpus[0].zone else {"allNodes": True}
        )
    return raw


def manifests(case):
    """The cluster's objects, and the gang's pods."""
    found = [make.device_class()]
    found += [
        make.node(n, cpu=cpu, gpus=gpus, labels={"zone": z}) for n, (cpu, gpus, z) in case.nodes.items()
    ]
    for pool in dict.fromkeys(gpu.pool for gpu in case.gpus):
        found.append(_slice(pool, [gpu for gpu in case.gpus if gpu.pool == pool]))
    found += [
        allocated(f"busy-{g.pool}-{g.name}", g.pool, g.name, users=["x"]) for g in case.gpus if g in case.busy
    ]
    found += [_pod(f"running-{n}", worker, nodeName=node) for n, (worker, node) in enumerate(case.running)]
    found += [claim(make.claim_template, w.app, w.wish) for w in dict.fromkeys(case.gang) if w.wish]
    found += [claim(make.claim, "shared", case.shared)] if case.shared else []
    return found, [_pod(f"p{n}", worker) for n, worker in enumerate(case.gang)]


def demand(case, members):
    topology = "zone" if case.together else ""
    return Demand(tuple(map(parse, members)), case.minimum, case.roles, required_topology=topology)


def solvable(case, allowed=None):
    """`allowed` is a further rule, which gets each pod's node or None."""
    for nodes in filter(allowed, itertools.product([*case.nodes, None], repeat=len(case.gang))):
        placed = [(worker, node) for worker, node in zip(case.gang, nodes, strict=True) if node]
        if pods_agree(case, placed) and _devices_exist(case, claims_of(case, placed), []):
            return True
    return False


def pods_agree(case, placed):
    apps = Counter(worker.app for worker, _ in placed)
    if len(placed) < case.minimum or any(apps[role] < count for role, count in case.roles.items()):
        return False
    if case.together and len({case.nodes[node][2] for _, node in placed}) > 1:
        return False
    for name in {node for _, node in placed}:
        cpu, plugin, zone = case.nodes[name]
        own = [worker for worker, node in placed if node == name]
        here = own + [worker for worker, node in case.running if node == name]
        if (any(w.cpu for w in own) and sum(w.cpu for w in here) > cpu) or sum(
            w.plugin for w in here
        ) > plugin:
            return False
        if sum(w.port for w in here) > 1 or any(w.zone not in ("", zone) for w in own):
            return False
    return _bindable(case, case.running, placed) and _never_stuck(case, case.running, placed)


def _domain(case, node, key):
    return case.nodes[node][2] if key == "zone" else node


def _accepts(case, there, worker, node, *, spread):
    def beside(rule, other):
        return _domain(case, node, rule[0]) == _domain(case, other, rule[0])

    for other, at in there:
        if worker.apart and other.app == worker.apart[1] and beside(worker.apart, at):
            return False
        if other.apart and worker.app == other.apart[1] and beside(other.apart, at):
            return False
    if worker.near:
        friends = [at for other, at in there if other.app == worker.near[1]]
        if not (any(beside(worker.near, at) for at in friends) if friends else worker.app == worker.near[1]):
            return False
    if worker.spread and spread:
        key, app = worker.spread
        eligible = [name for name, (_, _, zone) in case.nodes.items() if worker.zone in ("", zone)]
        counts = Counter({_domain(case, name, key): 0 for name in eligible})
        counts.update(_domain(case, at, key) for other, at in there if other.app == app and at in eligible)
        return counts[_domain(case, node, key)] + (worker.app == app) - min(counts.values()) <= 1
    return True


def _next(case, there, waiting, spread):
    for assignment in dict.fromkeys(waiting):
        if _accepts(case, there, *assignment, spread=spread):
            rest = list(waiting)
            rest.remove(assignment)
            yield [*there, assignment], rest


def _bindable(case, there, waiting):
    """The scheduler accepts the pods in some order."""
    return not waiting or any(_bindable(case, *step) for step in _next(case, there, waiting, True))


def _never_stuck(case, there, waiting):
    """Whichever it takes first, affinity leaves none behind."""
    if not any(worker.near for worker, _ in waiting):
        return True
    steps = list(_next(case, there, waiting, False))
    return bool(steps) and all(_never_stuck(case, *step) for step in steps)


def claims_of(case, placed):
    claims = [(worker.wish, [node]) for worker, node in placed if worker.wish]
    sharers = [node for worker, node in placed if worker.shared]
    return claims + ([(case.shared, sharers)] if sharers else [])


def ways(case, wish, nodes):
    """Each set of (device, memory used) that would satisfy the claim if it were alone."""

    def for_request(options):
        for ask in options:
            matching = [
                gpu
                for gpu in case.gpus
                if all(gpu.node in (None, n) and gpu.zone in (None, case.nodes[n][2]) for n in nodes)
                and (gpu.big or not ask.big)
                and gpu.memory >= ask.memory
            ]
            sets = [matching] if ask.count == "All" else itertools.combinations(matching, ask.count)
            for chosen in sets:
                if chosen and (ask.tolerant or not any(gpu.tainted for gpu in chosen)):
                    yield [
                        (gpu, ask.memory if gpu.shareable and ask.memory else gpu.memory) for gpu in chosen
                    ]

    for parts in itertools.product(*(list(for_request(options)) for options in wish.requests)):
        taken = [entry for part in parts for entry in part]
        roots = {gpu.root for gpu, _ in taken}
        if (
            len(roots)
            == {"": len(roots), "matchAttribute": 1, "distinctAttribute": len(taken)}[wish.constraint]
        ):
            yield taken


def devices_agree(case, taken):
    used, drawn = Counter(), Counter()
    for gpu, memory in taken:
        used[gpu] += memory
    for gpu in used:
        drawn[gpu.pool] += gpu.draws
    within = all(memory <= gpu.memory and gpu not in case.busy for gpu, memory in used.items())
    return within and all(amount <= COUNTER for amount in drawn.values())


def _devices_exist(case, claims, taken):
    if not claims:
        return True
    options = (taken + way for way in ways(case, *claims[0]))
    return any(devices_agree(case, more) and _devices_exist(case, claims[1:], more) for more in options)


def is_vague(case):
    """With shareable devices or a shared claim, a request for all devices has no one meaning."""
    wishes = [wish for wish in (case.shared, *(worker.wish for worker in case.gang)) if wish]
    greedy = [w for w in wishes if any(ask.count == "All" for options in w.requests for ask in options)]
    return bool(greedy) and (any(gpu.shareable for gpu in case.gpus) or case.shared in greedy)
