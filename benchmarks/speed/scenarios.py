"""The timed scenarios. Each gets a new control plane, and returns its figures."""

import asyncio
import os
import statistics
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path

from tests.support.objects import JOB_LABEL, dra_nodes, node
from tests.support.waiting import eventually
from tutti.model.raw import Resource
from tutti.model.resources import PODS
from tutti.sandbox.core import Sandbox
from tutti.sandbox.follow import Follower

JOBS = Resource("batch/v1", "Job", "jobs")
GPUS_PER_NODE = 8
RESTING_CPU_SECONDS = 0.06


class Bench:
    def __init__(self, sandbox, system):
        self.sandbox, self.system = sandbox, system
        self.bound_at = defaultdict(dict)
        self.pods = Follower(sandbox.client, PODS, self._see)

    def _see(self, pod, gone):
        if pod["spec"].get("nodeName"):
            metadata = pod["metadata"]
            self.bound_at[metadata["labels"][JOB_LABEL]].setdefault(metadata["uid"], time.monotonic())

    async def bound(self, names, size):
        """When the last pod of these jobs was bound."""
        await eventually(lambda: all(len(self.bound_at[name]) == size for name in names), timeout=240)
        return max(max(self.bound_at[name].values()) for name in names)

    async def timed(self, names, size, **pod_spec):
        """From submitting these jobs at once until all their pods are bound; `cpu_s` runs on until rest."""
        programs = dict(self.sandbox.plane.programs) | {"own": self.system.program}
        before, began = {name: _cpu(program) for name, program in programs.items()}, time.monotonic()
        await self.sandbox.apply(*(self.system.job(name, size, **pod_spec) for name in names))
        seconds = await self.bound(names, size) - began
        cpu = {name: _cpu(program) - before[name] for name, program in programs.items()}
        api_server = cpu.pop("kube-apiserver") + cpu.pop("etcd")
        figures = {"seconds": seconds, "cpu_until_bound_s": cpu.pop("own")}
        figures["cpu_s"] = await _cpu_at_rest(self.system.program) - before["own"]
        figures["peak_mib"] = _peak_mib(self.system.program)
        return figures | {"api_server_cpu_s": api_server, "controllers_cpu_s": sum(cpu.values())}


@asynccontextmanager
async def _bench(system, nodes, *, dra=False):
    plugin_nodes = (node(f"node-{n}", gpus=GPUS_PER_NODE, labels={"pool": "gpu"}) for n in range(nodes))
    async with Sandbox(crds=system.crds()) as sandbox:
        await sandbox.apply(*(dra_nodes(nodes, GPUS_PER_NODE) if dra else plugin_nodes))
        await system.start(sandbox, nodes * GPUS_PER_NODE, dra)
        bench = Bench(sandbox, system)
        following = asyncio.create_task(bench.pods.run())
        await asyncio.sleep(2 + nodes / 1000)
        try:
            yield bench
        finally:
            following.cancel()


async def burst(system):
    async with _bench(system, 100) as bench:
        return await bench.timed([f"job-{n}" for n in range(100)], 8, gpus=1, cpu="1")


async def burst_dra(system):
    async with _bench(system, 50, dra=True) as bench:
        return await bench.timed([f"job-{n}" for n in range(50)], 8, template="gpu", cpu="1")


async def big_gang(system):
    async with _bench(system, 2000) as bench:
        return await bench.timed(["job"], 1024, gpus=GPUS_PER_NODE, cpu="32")


async def latency(system):
    """A gang of 32 on an empty fleet of 32 GPUs; then a second, from when the first one's pods have ended."""
    submissions, handovers = [], []
    async with _bench(system, 4) as bench:
        for number in range(5):
            first, second = f"first-{number}", f"second-{number}"
            began = time.monotonic()
            await bench.sandbox.apply(system.job(first, 32, gpus=1))
            submissions.append(await bench.bound([first], 32) - began)
            await bench.sandbox.apply(system.job(second, 32, gpus=1))
            await asyncio.sleep(1.5)
            running = [pod for pod in bench.pods.objects.values() if pod["spec"].get("nodeName")]
            await asyncio.gather(*map(bench.sandbox.kubelet.finish, running))
            freed = time.monotonic()
            handovers.append(await bench.bound([second], 32) - freed)
            for name in (first, second):
                await bench.sandbox.client.delete(JOBS.path("default", name))
            await eventually(lambda: not bench.pods.objects)
    return {"submit_s": statistics.median(submissions), "handover_s": statistics.median(handovers)}


def _cpu(program):
    if program is None:
        return 0.0
    fields = Path(f"/proc/{program.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def _cpu_at_rest(program):
    """Statuses and Events follow the last binding, and are part of the cost."""
    earlier = -1
    while program and _cpu(program) - earlier > RESTING_CPU_SECONDS:
        earlier = _cpu(program)
        await asyncio.sleep(3)
    return _cpu(program)


def _peak_mib(program):
    if program is None:
        return 0.0
    lines = Path(f"/proc/{program.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


SCENARIOS = {scenario.__name__: scenario for scenario in (burst, burst_dra, big_gang, latency)}
