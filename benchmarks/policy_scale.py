"""The planner at scale, without a control plane: memory, the cost of an event, and the choice of victims.

    python -m benchmarks.policy_scale [--nodes 5000]

It runs a tenth of the size and the whole size, each in a process of its own, and prints CPU times.
For each node there are 8 DRA GPUs, 10 pods, a fifth of a running gang and two fifths of a waiting one.
"""

import argparse
import gc
import json
import random
import resource
import statistics
import subprocess
import sys
import time
from dataclasses import replace

from tests.support import objects
from tests.support.virtual import START, value_of
from tutti.model import names
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.gang_status import PodGroupStatus
from tutti.model.group import PodGroup
from tutti.model.phases import Phase
from tutti.model.pods import PodPhase
from tutti.policy.scheduling.scheduler import Scheduler
from tutti.policy.world import World

QUEUES = 10
NODES_PER_GANG = 5
GPUS_PER_POD = 2
WAITING_SIZES = (4, 8, 12, 16)


class Bench:
    """A full cluster. Objects go through the same parsers as the operator's."""

    def __init__(self, nodes):
        self.world, self.scheduler, self.now = World(), Scheduler("bench"), START
        self.rng, self.verdicts, self.writes, self.searches = random.Random(1), {}, 0, 0
        self.wake_at = None
        self.add(objects.device_class())
        for count in (GPUS_PER_POD, 8):
            self.add(objects.claim_template(f"gpu{count}", objects.request(count=count)))
        for index in range(QUEUES):
            self.add(objects.queue(f"q{index}", reclaimable=False))
        for index in range(nodes):
            self.add(objects.node(f"n{index}", labels={"rack": f"r{index // 20}"}))
            self.add(objects.resource_slice(f"n{index}", 8))
            self.add_bound(objects.pod(f"agent{index}", cpu="100m", restartPolicy="Always"), f"n{index}")
            self.add_bound(objects.pod(f"service{index}", cpu="1", restartPolicy="Always"), f"n{index}")
        slots = [(node, slot) for node in range(nodes) for slot in range(8 // GPUS_PER_POD)]
        # Gangs share nodes with their neighbours, so that evicting one rarely empties a node.
        slots.sort(key=lambda place: place[0] + self.rng.uniform(0, 8))
        size = NODES_PER_GANG * 8 // GPUS_PER_POD
        for index in range(nodes // NODES_PER_GANG):
            self.add_gang(f"running{index}", size, GPUS_PER_POD, "q0", slots[index * size :][:size])
        for index in range(nodes * 2 // 5):
            self.add_gang(f"waiting{index}", WAITING_SIZES[index % 4], GPUS_PER_POD, f"q{index % QUEUES}")
        place = self.world.simulator.place

        def counted(*arguments):
            self.searches += 1
            return place(*arguments)

        self.world.simulator.place = counted

    def add(self, raw):
        self.world.update(None, value := value_of(raw))
        return value

    def add_bound(self, raw, node):
        raw["spec"]["nodeName"] = node
        raw.setdefault("status", {})["phase"] = "Running"
        return self.add(raw)

    def add_gang(self, name, size, gpus, queue, slots=None, priority=0):
        spec = PodGroupSpec(min_member=size, queue=queue, preemptible=True)
        since = START - self.rng.uniform(60, 86_400)
        status = PodGroupStatus(phase=Phase.RUNNING, admitted_at=since) if slots else PodGroupStatus()
        self.world.update(
            None, PodGroup(name, "default", name, 1, 1, since, False, {}, {}, None, spec, status)
        )
        for index in range(size):
            pod = objects.pod(
                f"{name}-{index}", group=name, template=f"gpu{gpus}", cpu="4", priority=priority
            )
            pod["status"] = {
                "resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": f"{name}-{index}"}]
            }
            claim = objects.claim(f"{name}-{index}", objects.request(count=gpus))
            if slots:
                node, slot = f"n{slots[index][0]}", slots[index][1]
                claim["status"] = allocated(self.add_bound(pod, node), range(slot * gpus, (slot + 1) * gpus))
            else:
                pod["spec"]["schedulingGates"] = [{"name": names.GATE}]
                self.add(pod)
            self.add(claim)

    def plan(self):
        """One pass, in milliseconds of CPU."""
        before = time.process_time()
        plan = self.scheduler.plan(self.world, self.world.refresh(), self.now)
        spent = (time.process_time() - before) * 1000
        assert not plan.errors, plan.errors
        self.verdicts |= plan.verdicts
        self.writes += len(plan.verdicts)
        self.wake_at = plan.wake_at
        for name, status in plan.queues.items():
            self.world.update(self.world.queues[name], replace(self.world.queues[name], status=status))
        return spent

    def run(self, seconds):
        """The passes of so many virtual seconds."""
        end, passes = self.now + seconds, [self.plan()]
        while self.wake_at is not None and self.wake_at <= end:
            self.now = max(self.now, self.wake_at)
            passes.append(self.plan())
        self.now = end
        return passes

    def pod_event(self, gang, change):
        pod = self.world.gangs[gang].placed[0]
        self.now += 0.25
        before = time.process_time()
        self.world.update(pod, change(pod))
        if change(pod).finished:
            self.world.update(self.world.claims["default", pod.name], None)
        return (time.process_time() - before) * 1000 + self.plan()

    def victims_for(self, name, size, gpus):
        """The pass that finds them, and how many there are. The gang is then withdrawn."""
        self.add_gang(name, size, gpus, "q0", priority=100)
        passes = self.run(0.5)
        victims = sum(bool(verdict.notice) for verdict in self.verdicts.values())
        self.world.update(self.world.gangs[name].group, None)
        self.run(0)
        self.now += 120
        return max(passes), victims


def allocated(pod, gpus):
    device = {"request": "gpu", "driver": objects.DRIVER, "pool": pod.node}
    return {
        "allocation": {"devices": {"results": [{**device, "device": f"gpu-{index}"} for index in gpus]}},
        "reservedFor": [{"resource": "pods", "name": pod.name, "uid": pod.uid}],
    }


def measure(nodes):
    before = time.process_time()
    bench = Bench(nodes)
    figures = {"load the cluster, s": time.process_time() - before}
    gc.freeze()
    first = bench.run(5)
    assert sum(bool(verdict.wait) for verdict in bench.verdicts.values()) == nodes * 2 // 5
    figures |= {"judge every waiting gang, s": sum(first) / 1000, "longest pass of those, ms": max(first)}
    writes = bench.writes
    figures["passes in an idle hour"] = len(bench.run(3600)) - 1
    figures["verdicts in an idle hour"] = bench.writes - writes
    for name, size, gpus in [("small", 8, 2), ("nodes", 8, 8), ("large", nodes // 40, 8)]:
        label = "a fortieth of the nodes" if name == "large" else f"{size} pods of {gpus} GPUs"
        figures[f"choose victims for {label}, ms"], figures[f"  victims for {label}"] = bench.victims_for(
            name, size, gpus
        )
    ready = lambda pod: replace(pod, progress=replace(pod.progress, ready=True))  # noqa: E731
    figures["a pod becomes ready, ms"] = statistics.median(
        bench.pod_event(f"running{i}", ready) for i in range(21)
    )
    searches, writes = bench.searches, bench.writes
    ends = [
        bench.pod_event(f"running{i}", lambda pod: replace(pod, phase=PodPhase.SUCCEEDED)) for i in range(3)
    ]
    figures["a pod ends and frees GPUs, ms"] = statistics.median(ends)
    bench.run(10)
    figures["searches in the 10 s after three such"] = bench.searches - searches
    figures["verdicts in the 10 s after three such"] = bench.writes - writes
    figures["peak memory, MiB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--alone", action="store_true", help="measure this size only, and print JSON")
    options = parser.parse_args()
    if options.alone:
        print(json.dumps(measure(options.nodes), indent=1))
        return
    sizes = (options.nodes // 10, options.nodes)
    command = [sys.executable, "-m", "benchmarks.policy_scale", "--alone", "--nodes"]
    small, large = (json.loads(subprocess.check_output([*command, str(size)])) for size in sizes)
    print(f"{'nodes':52}{sizes[0]:>9}{sizes[1]:>9}{'ratio':>7}")
    for name in small:
        ratio = f"{large[name] / small[name]:.1f}" if small[name] else ""
        print(f"{name:52}{small[name]:>9.4g}{large[name]:>9.4g}{ratio:>7}")


if __name__ == "__main__":
    main()
