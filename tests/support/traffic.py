"""A seeded stream of jobs for the fault runs, and what must hold once it has ended.

Healthy jobs run on steady nodes. Jobs that are meant to be disturbed or evicted have pools of their own.
"""

import asyncio
import random
from collections import Counter, defaultdict

from tests.support import objects
from tests.support.invariants import holds
from tests.support.objects import JOB_LABEL, gang_job
from tests.support.waiting import eventually
from tutti.cluster.client import ApiError
from tutti.model import names
from tutti.model.raw import Resource
from tutti.model.resources import POD_GROUPS

JOBS = Resource("batch/v1", "Job", "jobs")
BRIEFLY = {"sandbox.tutti.dev/run-for": "500ms"}
NODES = ("steady-0", "steady-1", "steady-2", "fragile-0", "fragile-1", "contested-0", "lasting-0")
GPUS_PER_NODE = 4
SHARES = {"healthy": 12, "flaky": 2, "foreign": 4, "urgent": 1}
LASTING = ("watched", "filler")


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


def machine(name):
    labels = {"pool": name.partition("-")[0]}
    return [
        objects.node(name, gpus=GPUS_PER_NODE, labels=labels),
        objects.resource_slice(name, GPUS_PER_NODE),
    ]


class Traffic:
    def __init__(self, cluster, seed):
        self.cluster, self.jobs, self.evictions = cluster, Counter(), 0
        self._rng = random.Random(f"{seed}/jobs")
        self._sizes = {}
        """Of the jobs that wait at their rendezvous."""

    async def prepare(self):
        """One gang runs throughout with a hair trigger, and another is there to be evicted."""
        cluster = self.cluster
        await cluster.apply(objects.device_class(), objects.claim_template())
        await cluster.apply(objects.priority_class("urgent", 100), *(o for n in NODES for o in machine(n)))
        watched = _job("watched", GPUS_PER_NODE, "lasting", template="gpu")
        filler = _job("filler", GPUS_PER_NODE, "contested", {"preemptible": "true"}, template="gpu")
        await cluster.apply(watched, filler)
        for name in LASTING:
            await cluster.until(name, phase="Running")
        await cluster.patch(watched, {"metadata": {"annotations": {"tutti.dev/grace-period": "1s"}}})

    async def run(self, done):
        await self._submit("urgent")
        while not done.is_set():
            await asyncio.sleep(self._rng.uniform(0.1, 0.6))
            await self._finish_whole_jobs()
            if len(self.cluster.recorder.gated()) < 28:
                await self._submit(self._rng.choices(list(SHARES), SHARES.values())[0])

    async def check(self):
        """Every job runs whole and to its end, nothing is left behind, and no healthy one was restarted."""
        cluster, recorder = self.cluster, self.cluster.recorder
        await eventually(lambda: self._are_over(LASTING), timeout=120)
        for name in LASTING:
            await cluster.until(name, phase="Running", timeout=120)
            self._sizes[name] = GPUS_PER_NODE
        states = await eventually(self._are_over)
        await eventually(lambda: not (recorder.gated() or holds(recorder) or recorder.devices_held()))
        assert not [
            job["metadata"]["name"] for job in await cluster.items(JOBS) if job["spec"].get("suspend")
        ]

        placements = defaultdict(set)
        for metadata in (pod["metadata"] for pod in recorder.ever_bound()):
            placements[metadata["labels"][JOB_LABEL]].add(
                metadata.get("annotations", {}).get(names.PLACEMENT)
            )
        assert sum(name.startswith("foreign") for name in placements) == self.jobs["foreign"]
        for name, status in states.items():
            assert status["phase"] == "Succeeded", (name, status)
            if name.startswith(("healthy", "urgent", "watched")):
                assert status["attempt"] == 1 and not recorder.deleted(name), (name, status)
                assert len(placements[name]) == 1, (name, placements[name])
        assert not states["filler"].get("retries"), states["filler"]
        self.evictions = states["filler"]["attempt"] - 1

    async def _are_over(self, but=()):
        await self._finish_whole_jobs()
        groups = {g["metadata"]["name"]: g.get("status", {}) for g in await self.cluster.items(POD_GROUPS)}
        jobs = (job["metadata"]["name"] for job in await self.cluster.items(JOBS))
        states = {name: groups.get(name, {}) for name in jobs if name not in but}
        open_ = {n: (s.get("phase"), s.get("message")) for n, s in states.items() if not s.get("finishedAt")}
        assert not open_, open_
        return states

    async def _finish_whole_jobs(self):
        """Workers wait for each other, as real ones do, so a job that starts in part never ends."""
        running = defaultdict(list)
        for pod in self.cluster.recorder.running():
            running[pod["metadata"]["labels"][JOB_LABEL]].append(pod)
        for name in [name for name, size in self._sizes.items() if len(running[name]) == size]:
            del self._sizes[name]
            for pod in running[name]:
                await insisting(lambda pod=pod: self.cluster.kubelet.finish(pod))

    async def _submit(self, kind):
        rng, name = self._rng, f"{kind}-{self.jobs.total()}"
        self.jobs[kind] += 1
        wants = rng.choice(({"template": "gpu"}, {"gpus": 1}))
        if kind == "foreign":
            made = objects.pod(name, annotations=BRIEFLY, template="gpu", nodeSelector={"pool": "steady"})
        elif kind == "healthy":
            self._sizes[name] = rng.randint(2, 6)
            made = _job(name, self._sizes[name], "steady", **wants)
        elif kind == "urgent":
            self._sizes[name] = 2
            made = _job(name, 2, "contested", {"priority-class": "urgent"}, template="gpu")
        else:
            made = _flaky_job(name, **wants)
        await insisting(lambda: self.cluster.apply(made))


def _job(name, size, pool, settings=None, **pod_spec):
    return gang_job(name, size, settings or {}, nodeSelector={"pool": pool}, **pod_spec)


def _flaky_job(name, **wants):
    """Its first worker fails to start once."""
    stall = {
        "sandbox.tutti.dev/stall": "image-pull",
        "sandbox.tutti.dev/indexes": "0",
        "sandbox.tutti.dev/times": "1",
    }
    settings = {"grace-period": "2s", "backoff": "1ms", "max-retries": 100}
    return _job(name, 2, "fragile", settings, pod_annotations=BRIEFLY | stall, **wants)
