"""A pod fits exactly when the real kube-scheduler binds it, and gets the allocation that it would write."""

import os
import random
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from tests.fit import oracle, storage
from tests.fit.bench import BIG, devices_of, part_of_pool
from tests.fit.selector_cases import DEVICE, SELECTORS
from tests.support import objects as make
from tests.support.cluster import Stage
from tests.support.waiting import eventually
from tutti.cluster.informers import Informers
from tutti.fit.demand import Demand, Placed
from tutti.fit.simulator import Simulator
from tutti.model import names
from tutti.model.claims import Allocation, Consumer
from tutti.sandbox.plane import ALL_DRA_GATES, Options

ROUNDS = int(os.environ.get("TUTTI_SCHEDULER_ROUNDS", "4"))
PODS_IN_A_ROUND = 10


@pytest.fixture(scope="module")
async def optional_features():
    async with Stage.open(Options(feature_gates=ALL_DRA_GATES)) as stage:
        yield stage


class Comparison:
    def __init__(self, cluster, informers):
        self.cluster, self.informers, self.simulator = cluster, informers, Simulator()
        informers.subscribe(self.simulator.update)

    @classmethod
    @asynccontextmanager
    async def on(cls, stage):
        async with stage.test(operator=False) as cluster:
            informers = Informers(cluster.client)
            informers.start()
            try:
                yield cls(cluster, informers)
            finally:
                await informers.close()

    async def apply(self, *objects):
        objects = await self.cluster.apply(*objects)
        tables = {table.resource.kind: table for table in self.informers.all}

        def shown(raw):
            table = tables[raw["kind"]]
            return table.get(
                self.cluster.namespace if table.resource.namespaced else "", raw["metadata"]["name"]
            )

        await eventually(lambda: all(map(shown, objects)))
        # A new node is tainted until the node controller has seen that it is ready.
        await eventually(
            lambda: not any("not-ready" in t.key for n in self.informers.nodes.values() for t in n.taints)
        )

    def pod(self, raw):
        return self.informers.pods.get(self.cluster.namespace, raw["metadata"]["name"])

    def claims(self, raw):
        pod = self.pod(raw)
        found = [ref.claim_name or dict(pod.claim_names).get(ref.name, "") for ref in pod.needs.claims]
        return [self.informers.claims.get(pod.namespace, name) for name in found]

    async def check(self, raw, *, hold=False):
        """Ask the simulator and then the scheduler. With `hold`, Tutti's allocation is written first."""
        raw["spec"]["schedulingGates"] = [{"name": "test/wait"}]
        await self.apply(raw)
        await eventually(lambda: all(self.claims(raw)))
        answer = self.simulator.place(Demand((self.pod(raw),), 1))
        assignment = answer.assignments[0] if isinstance(answer, Placed) else None
        release = {"schedulingGates": None}
        if assignment and hold:
            await self._hold(assignment)
            if not assignment.pod.needs.spread:
                release["nodeSelector"] = {"kubernetes.io/hostname": assignment.node}
        await self.cluster.patch(raw, {"spec": release})
        if assignment:
            await eventually(lambda: self.pod(raw).node, lambda: f"{raw} {self.pod(raw).refusal}", timeout=30)
            await eventually(lambda: all(claim.allocation for claim in self.claims(raw)))
        else:
            await eventually(lambda: self.pod(raw).node or self.pod(raw).refusal)
            assert not self.pod(raw).node, (raw, answer)
            await self.cluster.delete(raw)
            await eventually(lambda: not self.pod(raw))
        return assignment

    async def _hold(self, assignment):
        for hold in assignment.claims:
            if hold.claim.allocation is None:
                body = make.claim(hold.claim.name)
                await self.cluster.patch(body, {"metadata": {"finalizers": [names.CLAIM_FINALIZER]}})
                consumer = Consumer(assignment.pod.uid, assignment.pod.name).to_json()
                status = {"allocation": hold.allocation.to_json(0), "reservedFor": [consumer]}
                stored = await self.cluster.patch(body, {"status": status}, "status")
                assert Allocation.from_json(stored["status"]["allocation"]) == hold.allocation


def comparable(wish):
    """Without what the 1.34 scheduler gets wrong; docs/fit.md lists it."""
    if wish is None:
        return None
    takes_all = any(ask.count == "All" for options in wish.requests for ask in options)
    requests = tuple(tuple(replace(ask, memory=min(ask.memory, 20)) for ask in r) for r in wish.requests)
    return oracle.Wish(
        requests, "" if takes_all or wish.constraint == "distinctAttribute" else wish.constraint
    )


def random_round(number, *, optional):
    rng = random.Random(number)
    cases = (oracle.generate(rng.randrange(10**6)) for _ in range(10**4))
    case = next(case for case in cases if len(case.gpus) > 5)
    donors = (c for c in cases if c.gpus)
    workers = [next(donors).gang[0] for _ in range(PODS_IN_A_ROUND)]
    case = replace(
        case,
        gpus=[replace(gpu, shareable=False, draws=gpu.draws if optional else 0) for gpu in case.gpus],
        busy=set(),
        shared=comparable(case.shared),
        gang=[
            replace(w, wish=comparable(w.wish), shared=w.shared and bool(case.shared), cpu=w.cpu // 2)
            for w in workers
        ],
    )
    objects, members = oracle.manifests(case)
    templates = {}
    for number, (worker, raw) in enumerate(zip(case.gang, members, strict=True)):
        if worker.wish:
            raw["spec"]["resourceClaims"][0]["resourceClaimTemplateName"] = f"t{number}"
            templates[number] = oracle.claim(make.claim_template, f"t{number}", worker.wish)
    return [*(raw for raw in objects if raw["kind"] != "ResourceClaimTemplate"), *templates.values()], members


async def compare_at_random(stage, *, optional):
    fitted = []
    for number in range(optional, 2 * ROUNDS, 2):
        objects, members = random_round(number, optional=optional)
        async with Comparison.on(stage) as comparison:
            await comparison.apply(*objects)
            fitted += [bool(await comparison.check(raw, hold=n % 2)) for n, raw in enumerate(members)]
    assert len(fitted) / 5 < sum(fitted) < len(fitted) * 4 / 5


async def test_random_pods_with_default_features(stage):
    await compare_at_random(stage, optional=False)


async def test_random_pods_with_optional_features(optional_features):
    await compare_at_random(optional_features, optional=True)


async def test_selectors_mean_what_they_do_to_the_scheduler(stage):
    async with Comparison.on(stage) as comparison:
        slices = make.resource_slice("n0", [{**DEVICE, "name": f"gpu-{n}"} for n in range(len(SELECTORS))])
        templates = [make.claim_template(f"t{n}", make.request(cel=cel)) for n, cel in enumerate(SELECTORS)]
        await comparison.apply(make.device_class(), make.node("n0"), slices, *templates)
        for number, (cel, expected) in enumerate(SELECTORS.items()):
            assignment = await comparison.check(make.pod(f"p{number}", template=f"t{number}"))
            assert bool(assignment) == (expected is True), cel


def opaque(value, **more):
    return {"opaque": {"driver": make.DRIVER, "parameters": {"value": value}}, **more}


async def test_an_allocation_has_all_that_the_schedulers_has(optional_features):
    shared = make.device(
        "shared", allowMultipleAllocations=True, taints=[{"key": "old", "effect": "NoSchedule"}]
    )
    shared["capacity"]["memory"]["requestPolicy"] = {"default": "80Gi", "validValues": ["20Gi", "80Gi"]}
    attached = {
        "bindsToNode": True,
        "bindingConditions": ["Attached"],
        "bindingFailureConditions": ["Failed"],
    }
    late = make.device("late", memory="40Gi", **attached)
    part = make.request(
        "part",
        cel=BIG,
        capacity={"requests": {"memory": "7Gi"}},
        tolerations=[{"key": "old", "operator": "Exists"}],
    )
    options = [
        {"name": name, **make.request(cel=cel)["exactly"]}
        for name, cel in (("a", "false"), ("b", f"!({BIG})"))
    ]
    config = [opaque(2), opaque(3, requests=["either/b"]), opaque(4, requests=["either/a"])]
    claim = make.claim("rich", part, {"name": "either", "firstAvailable": options}, config=config)
    raw = make.pod("p", claim="rich", schedulingGates=[{"name": "test/wait"}])
    async with Comparison.on(optional_features) as comparison:
        hardware = (
            make.node("n0"),
            make.resource_slice("n0", [shared]),
            make.resource_slice("rack", [late], nodeName="n0"),
        )
        await comparison.apply(make.device_class(config=[opaque(1)]), *hardware, claim, raw)
        (assignment,) = comparison.simulator.place(Demand((comparison.pod(raw),), 1)).assignments
        await comparison.cluster.patch(raw, {"spec": {"schedulingGates": None}})
        await eventually(lambda: comparison.claims(raw)[0].allocation)
        theirs = (await comparison.cluster.get(claim))["status"]["allocation"]
    ours = assignment.claims[0].allocation.to_json(0)
    for allocation in (ours, theirs):
        result = allocation["devices"]["results"][0]
        assert allocation.pop("allocationTimestamp") and result.pop("shareID")
    # The 1.34 scheduler forgets to copy tolerations; later ones do.
    theirs["devices"]["results"][0].setdefault("tolerations", part["exactly"]["tolerations"])
    assert ours == theirs


async def test_shares_and_extended_resources_run_out_when_the_schedulers_do(optional_features):
    shared = make.resource_slice(
        "n1", [make.device("link", allowMultipleAllocations=True)], driver="link.example.com"
    )
    part = make.request(device_class="link.example.com", capacity={"requests": {"memory": "30Gi"}})
    async with Comparison.on(optional_features) as comparison:
        classes = make.device_class(extendedResourceName=make.GPU), make.device_class("link.example.com")
        hardware = make.node("n0"), make.resource_slice("n0", 3), make.node("n1", gpus=1), shared
        await comparison.apply(*classes, *hardware, make.claim_template("part", part), make.claim_template())
        wishes = [*[{"template": "part"}] * 3, {"gpus": 2}, {"template": "gpu"}, {"gpus": 1}, {"gpus": 1}]
        assignments = [
            await comparison.check(make.pod(f"p{n}", **w), hold=n % 2 == 0) for n, w in enumerate(wishes)
        ]
    assert [assignment and assignment.node for assignment in assignments] == [
        "n1",
        "n1",
        None,
        "n0",
        "n0",
        "n1",
        None,
    ]


async def test_a_taint_rule_takes_the_device_that_the_scheduler_leaves_out(optional_features):
    async with Comparison.on(optional_features) as comparison:
        await comparison.informers.synced()
        spec = {"deviceSelector": {"device": "gpu-0"}, "taint": {"key": "broken", "effect": "NoSchedule"}}
        version = comparison.informers.taint_rules.resource.api_version
        await comparison.apply(make.manifest(version, "DeviceTaintRule", "broken", spec=spec))
        await comparison.apply(
            make.device_class(), make.node("n0"), make.resource_slice("n0", 2), make.claim_template()
        )
        first, second = [await comparison.check(make.pod(f"p{n}", template="gpu")) for n in range(2)]
    assert (devices_of(first), second) == (["gpu-1"], None)


async def test_a_counter_set_that_two_slices_name(optional_features):
    slices = [
        part_of_pool(name, 2, [f"{name}{n}" for n in range(3)], card=n) for name, n in (("a", 1), ("b", 2))
    ]
    async with Comparison.on(optional_features) as comparison:
        await comparison.apply(make.device_class(), make.node("n0"), *slices, make.claim_template())
        assignments = [await comparison.check(make.pod(f"p{n}", template="gpu")) for n in range(4)]
        # In 1.34 each serves its own slice. Later, the repeated name spoils the pool.
        served = not comparison.cluster.sandbox.version.has_counter_slices
    assert [bool(assignment) for assignment in assignments] == [served, served, served, False]


async def provisioned_for(comparison, name, size):
    """Whether the simulator, and the scheduler, find a node for a pod with a new volume of this size."""
    raw = make.pod(name, volumes=storage.mounts(name), schedulingGates=[{"name": "test/wait"}])
    await comparison.apply(storage.claim(name, size), raw)
    answer = comparison.simulator.place(Demand((comparison.pod(raw),), 1))
    await comparison.cluster.patch(raw, {"spec": {"schedulingGates": None}})

    async def chosen():
        stored = await comparison.cluster.get(storage.claim(name))
        return stored["metadata"].get("annotations", {}).get("volume.kubernetes.io/selected-node")

    async def decided():
        return await chosen() or (not isinstance(answer, Placed) and comparison.pod(raw).refusal)

    await eventually(decided, timeout=30)
    return answer.assignments[0].node if isinstance(answer, Placed) else None, await chosen()


async def test_storage_capacity_means_what_it_does_to_the_scheduler(stage):
    async with Comparison.on(stage) as comparison:
        await comparison.apply(
            storage.driver(),
            storage.storage_class(),
            storage.segment("n0", "1Ti", maximumVolumeSize="10Gi"),
            storage.segment("n1", "50Gi"),
            storage.segment("n2", "1Gi", maximumVolumeSize="20Gi"),
            storage.segment("nowhere", "9Ti", nodeTopology=None),
            *(make.node(f"n{n}") for n in range(4)),
        )
        assert await provisioned_for(comparison, "huge", "51Gi") == (None, None)
        assert await provisioned_for(comparison, "large", "50Gi") == ("n1", "n1")
        await comparison.cluster.delete(make.node("n1"))
        await eventually(lambda: "n1" not in comparison.simulator.nodes)
        await comparison.apply(make.node("n4"))
        assert await provisioned_for(comparison, "thin", "20Gi") == ("n2", "n2")


async def test_attach_limits_mean_what_they_do_to_the_scheduler(stage):
    async with Comparison.on(stage) as comparison:
        await comparison.apply(storage.storage_class(), make.node("n0"))
        await comparison.apply(
            storage.attach_limit("n0", 2), *(raw for n in "abc" for raw in storage.bound(n))
        )
        for number, (claims, fits) in enumerate(
            [("a", True), ("bc", False), ("ab", True), ("c", False), ("b", True)]
        ):
            raw = make.pod(f"p{number}", volumes=storage.mounts(*claims))
            assert bool(await comparison.check(raw)) == fits, claims
