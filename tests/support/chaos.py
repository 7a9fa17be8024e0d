"""A seeded stream of jobs under a seeded stream of faults, and what must hold once both have ended."""

import asyncio
import random
import time
from collections import Counter

from tests.support.invariants import holds
from tests.support.objects import claim_template, device_class, gang_job, node, pod, resource_slice
from tests.support.proxy import failure
from tests.support.waiting import eventually
from tutti.cluster.client import ApiError
from tutti.model.raw import Resource
from tutti.model.resources import POD_GROUPS

JOBS = Resource("batch/v1", "Job", "jobs")
BRIEFLY = {"sandbox.tutti.dev/run-for": "500ms"}
WATCHED = ("pods", "resourceclaims", "podgroups", "jobs", "nodes")
QUICK_FAULTS = ("drop_watches", "expire_watches", "stall_watch", "lose_node", "reuse_name")
SLOW_FAULTS = ("kill_operator", "freeze_operator", "restart_api_server", "restart_scheduler")


async def insisting(act):
    """Users try again while the API server or the operator is down."""

    async def attempt():
        try:
            await act()
        except ApiError as error:
            assert error.transient or error.status in (401, 403, 409), error
            return False
        return True

    await eventually(attempt, timeout=120)


class Chaos:
    """Healthy jobs run on steady nodes. Jobs that are meant to be disturbed have a pool of their own."""

    def __init__(self, cluster, seed):
        self.cluster, self.rng = cluster, random.Random(seed)
        self.faults, self.jobs = Counter(), Counter()
        self._write_rng, self._job_rng = random.Random(f"{seed}/writes"), random.Random(f"{seed}/jobs")

    async def run(self, faults):
        """Inject these faults one after another, while jobs arrive and writes fail."""
        await self.cluster.apply(device_class(), claim_template())
        for name in ("steady-0", "steady-1", "steady-2", "fragile-0", "fragile-1"):
            await self.cluster.apply(*_machine(name))
        self.cluster.proxy.intercept = self._disturb_write
        done = asyncio.Event()
        arrivals = asyncio.create_task(self._submit_jobs(done))
        try:
            for fault in faults:
                await asyncio.sleep(self.rng.uniform(0.3, 1.5))
                await getattr(self, fault)()
                self.faults[fault] += 1
        finally:
            done.set()
            await arrivals
        self.cluster.proxy.reset()

    async def check(self):
        """Every job runs to its end, nothing is left behind, and no healthy one was started twice."""
        cluster, recorder = self.cluster, self.cluster.recorder

        async def at_rest():
            groups = {g["metadata"]["name"]: g.get("status", {}) for g in await cluster.items(POD_GROUPS)}
            jobs = await cluster.items(JOBS)
            states = {job["metadata"]["name"]: groups.get(job["metadata"]["name"], {}) for job in jobs}
            open_ = {
                name: (s.get("phase"), s.get("message"))
                for name, s in states.items()
                if not s.get("finishedAt")
            }
            assert not open_, open_
            assert not [job["metadata"]["name"] for job in jobs if job["spec"].get("suspend")]
            assert not recorder.gated() and not holds(recorder) and not recorder.devices_held()
            return states

        for name, status in (await eventually(at_rest, timeout=90)).items():
            assert status["phase"] == "Succeeded", (name, status)
            if name.startswith("healthy"):
                assert status["attempt"] == 1 and not recorder.deleted(name), (name, status)
        assert "Traceback" not in cluster.operator.log()

    async def _disturb_write(self, write):
        roll = self._write_rng.random()
        if roll < 0.04:
            code = self._write_rng.choice((409, 429, 500, 503))
            self.faults[f"HTTP {code}"] += 1
            return failure(code)
        answer = await write.send()
        if roll < 0.06:
            self.faults["lost answer"] += 1
            return failure(504)
        return answer

    async def _submit_jobs(self, done):
        while not done.is_set():
            await asyncio.sleep(self._job_rng.uniform(0.1, 0.6))
            if len(self.cluster.recorder.gated()) < 24:
                await self._submit(self._job_rng.choices(("healthy", "flaky", "foreign"), (6, 1, 2))[0])

    async def _submit(self, kind):
        rng, name = self._job_rng, f"{kind}-{self.jobs.total()}"
        self.jobs[kind] += 1
        wants = rng.choice(({"template": "gpu"}, {"gpus": 1}))
        if kind == "foreign":
            made = pod(name, annotations=BRIEFLY, template="gpu", nodeSelector={"pool": "steady"})
        elif kind == "healthy":
            made = gang_job(
                name, rng.randint(2, 6), pod_annotations=BRIEFLY, nodeSelector={"pool": "steady"}, **wants
            )
        else:
            made = _flaky_job(name, **wants)
        await insisting(lambda: self.cluster.apply(made))

    async def drop_watches(self):
        self.cluster.proxy.drop_watches()

    async def expire_watches(self):
        self.cluster.proxy.stalled.update(WATCHED)
        await asyncio.sleep(self.rng.uniform(0.2, 1))
        self.cluster.proxy.drop_watches(expire=True)
        self.cluster.proxy.stalled.clear()

    async def stall_watch(self):
        self.cluster.proxy.stalled.add(self.rng.choice(WATCHED))
        await asyncio.sleep(self.rng.uniform(0.5, 2.5))
        self.cluster.proxy.stalled.clear()

    async def lose_node(self):
        """Its slice or all of it goes, and comes back with a new UID."""
        machine = _machine(f"fragile-{self.rng.randrange(2)}")
        await insisting(lambda: self.cluster.delete(*machine[self.rng.randrange(2) :]))
        await asyncio.sleep(self.rng.uniform(0.2, 1))
        await insisting(lambda: self.cluster.apply(*machine))

    async def reuse_name(self):
        made = gang_job("reused", 2, pod_annotations=BRIEFLY, template="gpu", nodeSelector={"pool": "steady"})
        for _ in range(2):
            await insisting(lambda: self.cluster.delete(made))
            await insisting(lambda: self.cluster.apply(made))
            # The Job controller stalls for minutes if a name is reused before it has seen the pods it made.
            await self.cluster.kubectl(
                "wait", "--for=jsonpath={.status.startTime}", "job/reused", "--timeout=2m"
            )
            await asyncio.sleep(self.rng.uniform(0.3, 0.6))

    async def kill_operator(self):
        await self.cluster.operator.start()

    async def freeze_operator(self):
        """For longer than its Lease, so that it wakes up deposed."""
        self.cluster.operator.freeze()
        await asyncio.sleep(11)
        self.cluster.operator.thaw()

    async def restart_api_server(self):
        await self.cluster.control_plane.restart_api_server()

    async def restart_scheduler(self):
        await self.cluster.control_plane.restart_scheduler()


def for_a_while(rng, seconds):
    """Faults of every kind, again and again, in a seeded order."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        kinds = [*QUICK_FAULTS * 3, *SLOW_FAULTS, "kill_operator"]
        rng.shuffle(kinds)
        yield from kinds


def _machine(name):
    return [node(name, gpus=4, labels={"pool": name.partition("-")[0]}), resource_slice(name, 4)]


def _flaky_job(name, **wants):
    """Its first worker fails to start once."""
    stall = {
        "sandbox.tutti.dev/stall": "image-pull",
        "sandbox.tutti.dev/indexes": "0",
        "sandbox.tutti.dev/times": "1",
    }
    settings = {"grace-period": "2s", "backoff": "1ms", "max-retries": 100}
    return gang_job(
        name, 2, settings, pod_annotations=BRIEFLY | stall, nodeSelector={"pool": "fragile"}, **wants
    )
