"""The timed scenarios. Each gets a new control plane, and returns its figures."""

import asyncio
import statistics
import time
from collections import defaultdict
from contextlib import asynccontextmanager

from benchmarks.speed.costs import Costs
from benchmarks.speed.ordinary_pods import OrdinaryPods
from tests.support.objects import JOB_LABEL, dra_nodes, node
from tests.support.waiting import eventually
from tutti.model.raw import Resource
from tutti.model.resources import PODS
from tutti.sandbox.core import Sandbox
from tutti.sandbox.follow import Follower

JOBS = Resource("batch/v1", "Job", "jobs")
GPUS_PER_NODE = 8
LATENCY_TRIES = 6


class Bench:
    def __init__(self, sandbox, system):
        self.sandbox, self.system = sandbox, system
        self.costs = Costs(sandbox, system)
        self.bound_at = defaultdict(dict)
        self.pods = Follower(sandbox.client, PODS, self._see, fieldSelector="spec.nodeName!=")
        """The bound pods."""

    def _see(self, pod, gone):
        metadata = pod["metadata"]
        self.bound_at[metadata["labels"][JOB_LABEL]].setdefault(metadata["uid"], time.monotonic())

    async def submit(self, names, size, **pod_spec):
        gangs = (self.system.manifests(name, size, **pod_spec) for name in names)
        await asyncio.gather(*(self.sandbox.apply(*manifests) for manifests in gangs))

    async def bound(self, names, size):
        """When the last pod of these jobs was bound."""
        await eventually(lambda: all(len(self.bound_at[name]) == size for name in names), timeout=240)
        return max(max(self.bound_at[name].values()) for name in names)

    async def timed(self, names, size, **pod_spec):
        """The seconds from submitting these jobs at once until all their pods are bound."""
        began = time.monotonic()
        await self.submit(names, size, **pod_spec)
        return await self.bound(names, size) - began

    async def measured(self, names, size, **pod_spec):
        await self.costs.begin()
        seconds = await self.timed(names, size, **pod_spec)
        return {"seconds": seconds, **await self.costs.for_each_of(len(names) * size)}


@asynccontextmanager
async def _bench(system, nodes, *, dra=False):
    plugin_nodes = (node(f"node-{n}", gpus=GPUS_PER_NODE, labels={"pool": "gpu"}) for n in range(nodes))
    async with Sandbox(crds=system.crds()) as sandbox:
        await sandbox.apply(*(dra_nodes(nodes, GPUS_PER_NODE) if dra else plugin_nodes))
        await system.start(sandbox, nodes * GPUS_PER_NODE, dra)
        bench = Bench(sandbox, system)
        async with _meanwhile(bench.pods.run()):
            await asyncio.sleep(2 + nodes / 1000)
            yield bench


@asynccontextmanager
async def _meanwhile(work):
    async with asyncio.TaskGroup() as group:
        task = group.create_task(work)
        yield
        task.cancel()


def _names(count):
    return [f"job-{n}" for n in range(count)]


async def burst(system):
    async with _bench(system, 100) as bench:
        return await bench.measured(_names(100), 8, gpus=1, cpu="1")


async def burst_dra(system):
    async with _bench(system, 50, dra=True) as bench:
        return await bench.measured(_names(50), 8, template="gpu", cpu="1")


async def busy_burst(system):
    async with _bench(system, 100) as bench:
        ordinary = OrdinaryPods(bench.sandbox, 2000)
        await ordinary.fill(100)
        await eventually(lambda: _running(bench) == 2000, timeout=120)
        async with _meanwhile(ordinary.replace()):
            await asyncio.sleep(2)
            began = time.monotonic()
            seconds = await bench.timed(_names(100), 8, gpus=1, cpu="1")
        return {"seconds": seconds, "ordinary_wait": ordinary.median_wait(bench.bound_at, began)}


def _running(bench):
    return sum(pod["status"]["phase"] == "Running" for pod in bench.pods.objects.values())


async def big_gang(system):
    async with _bench(system, 2000) as bench:
        figures = await bench.measured(["job"], 1024, gpus=GPUS_PER_NODE, cpu="32")
        times = bench.bound_at["job"].values()
        return figures | {"first_to_last": max(times) - min(times)}


async def latency(system):
    """A gang of 32 on an empty fleet of 32 GPUs; then a second, from when the first one's pods have ended."""
    submissions, handovers = [], []
    async with _bench(system, 4) as bench:
        for number in range(LATENCY_TRIES):
            first, second = f"first-{number}", f"second-{number}"
            await _until_fraction_of_second(number / LATENCY_TRIES)
            submissions.append(await bench.timed([first], 32, gpus=1))
            await bench.submit([second], 32, gpus=1)
            await asyncio.sleep(1.5)
            await _until_fraction_of_second(number / LATENCY_TRIES)
            await asyncio.gather(*map(bench.sandbox.kubelet.finish, bench.pods.objects.values()))
            freed = time.monotonic()
            handovers.append(await bench.bound([second], 32) - freed)
            for name in (first, second):
                await bench.sandbox.client.delete(JOBS.path("default", name))
            await eventually(lambda: not bench.pods.objects)
    return {"submission": statistics.median(submissions), "handover": statistics.median(handovers)}


async def _until_fraction_of_second(fraction):
    """Volcano schedules once a second, so the tries are spread evenly over a second."""
    await asyncio.sleep((fraction - time.monotonic()) % 1)


SCENARIOS = {each.__name__: each for each in (burst, burst_dra, busy_burst, big_gang, latency)}
