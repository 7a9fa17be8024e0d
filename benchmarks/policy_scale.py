"""The leader at scale, without a control plane: memory, the cost of an event, and the choice of victims.

    python -m benchmarks.policy_scale [--nodes 5000] [--sharing]

It runs a tenth of the size and the whole, each in a process of its own, and prints CPU times as Markdown.
For each node there are 8 DRA GPUs, 10 pods, a fifth of a running gang and two fifths of a waiting one.
One of those pods has a random size, so that no two nodes have the same CPU and memory free.
Watch events go through the operator's own informers, fence and planner, and every status is stored at once.
The gangs have no workload objects, and nothing is sent over a network.

With --sharing there is a queue for each ten nodes, in a tree four deep, and a Reservation for each fifty.
Every gang then has an expected duration, so that starts are estimated.
"""

import argparse
import itertools
import json
import random
import resource
import statistics
import subprocess
import sys
import threading
import time
import uuid
from collections import Counter

import msgspec

import tutti.runtime.operator  # noqa: F401  Its imports count towards the memory.
from benchmarks import markdown
from tests.support import objects
from tests.support.virtual import DRA_GPU, START
from tutti.cluster.informers import Informers
from tutti.model import names
from tutti.model.raw import format_time
from tutti.policy.fencing import FenceState
from tutti.policy.lifecycle.lifecycle import Lifecycle
from tutti.policy.planner import actions
from tutti.policy.planner.events import ObjectChanged, StepEnded, StepResult
from tutti.policy.planner.planner import Planner
from tutti.runtime.interpreter import tune_interpreter
from tutti.runtime.settings import Settings

QUEUES = 10
NODES_PER_GANG = 5
GPUS_PER_POD = 2
MEMBER_SIZE = {"cpu": "4", "memory": "16Gi"}
WAITING_SIZES = (4, 8, 12, 16)
CLUSTER_SCOPED = ("DeviceClass", "Namespace", "Node", "Queue", "Reservation", "ResourceSlice")
MOST_GROWTH = 12


class Bench:
    """A full cluster."""

    def __init__(self, nodes, sharing=False):
        self.informers, self.fence = Informers(client=None), FenceState(lambda uid, allocation: None)
        settings = Settings("bench")
        self.planner = Planner("bench", Lifecycle(settings.restarts_per_minute, settings.backstop_seconds))
        self.events, self.timed = [], sharing
        self.tables = {table.resource.kind: table for table in self.informers.all}
        self.rng, self.versions = random.Random(1), itertools.count(1)
        self.now, self.wake_at = START, None
        self.writes = self.searches = self.searched_at = self.reading = 0
        self.gated = {}
        self.written, self.samples = {}, []
        self.add(objects.device_class())
        for count in (GPUS_PER_POD, 8):
            self.add(objects.claim_template(f"gpu{count}", objects.request(count=count)))
        queues = self.add_sharing_rules(nodes) if sharing else self.add_flat_queues()
        sizes = random.Random(2)
        for index in range(nodes):
            self.add(
                objects.node(
                    f"n{index}", labels={"rack": f"r{index // 20}", "model": f"m{index * 2 // nodes}"}
                )
            )
            self.add(objects.resource_slice(f"n{index}", 8))
            self.add_bound(objects.pod(f"agent{index}", cpu="100m", restartPolicy="Always"), f"n{index}")
            size = {"cpu": f"{sizes.randint(100, 47_000)}m", "memory": f"{sizes.randint(100, 440_000)}Mi"}
            self.add_bound(objects.pod(f"service{index}", restartPolicy="Always", **size), f"n{index}")
        slots = [(node, slot) for node in range(nodes) for slot in range(8 // GPUS_PER_POD)]
        # Gangs share nodes with their neighbours, so that evicting one rarely empties a node.
        slots.sort(key=lambda place: place[0] + self.rng.uniform(0, 8))
        size = NODES_PER_GANG * 8 // GPUS_PER_POD
        for index in range(nodes // NODES_PER_GANG):
            queue = queues[index % len(queues) if sharing else 0]
            made = self.add_gang(f"running{index}", size, GPUS_PER_POD, queue, slots[index * size :][:size])
            self.samples += made[1:2] if index < 21 else []
        for index in range(nodes * 2 // 5):
            self.add_gang(
                f"waiting{index}", WAITING_SIZES[index % 4], GPUS_PER_POD, queues[index % len(queues)]
            )
        place = self.planner.world.simulator.place

        def counted(*arguments):
            self.searches, self.searched_at = self.searches + 1, self.now
            return place(*arguments)

        self.planner.world.simulator.place = counted

    def add_flat_queues(self):
        return [
            self.add(objects.queue(f"q{i}", reclaimable=False))["metadata"]["name"] for i in range(QUEUES)
        ]

    def add_sharing_rules(self, nodes):
        """Returns the leaves. Each queue's weight is in proportion to its use, so that nobody is evicted."""
        leaves = [f"q{i // 100}-{i // 25 % 4}-{i // 5 % 5}-{i % 5}" for i in range(nodes * 2 // 25)]
        gangs = Counter()
        for index in range(nodes // NODES_PER_GANG):
            gangs.update(itertools.accumulate(leaves[index % len(leaves)].split("-"), "{}-{}".format))
        for index, (name, count) in enumerate(gangs.items()):
            gpus, parent = count * NODES_PER_GANG * 8, name.rpartition("-")[0] or None
            rules = [
                {"limit": {DRA_GPU: gpus + 16}},
                {"budget": {"gpuHours": 1e9, "timeZone": "Europe/Berlin"}},
                {"borrowingWindows": [{"from": "06:00", "to": "23:00"}], "minRuntime": "1h"},
                {"flavors": [{"name": "m0", "nodeSelector": {"model": "m0"}, "limit": {DRA_GPU: gpus}}]},
            ]
            self.add(
                objects.queue(
                    name, parent=parent, weight=count, guaranteed={DRA_GPU: gpus // 2}, **rules[index % 4]
                )
            )
        for index in range(nodes // 50):
            start = START + 86_400 + 3600 * index
            spec = {
                "nodeSelector": {"rack": f"r{index}"},
                "queues": leaves[index : index + index % 2],
                "reason": "tests",
            }
            times = {"start": format_time(start), "end": format_time(start + 7200)}
            self.add(objects.manifest("tutti.dev/v1alpha1", "Reservation", f"r{index}", spec=spec | times))
        return leaves

    def lead(self):
        def on_change(old, new):
            self.events.append(ObjectChanged(old, new))
            self.fence.update(old, new)

        self.informers.subscribe(on_change)

    def add(self, raw, change="MODIFIED"):
        """Send a watch event. It is really decoded, so that equal strings are not shared for free."""
        kind, metadata = raw["kind"], raw["metadata"]
        if "uid" not in metadata:
            metadata["uid"] = str(uuid.UUID(int=self.rng.getrandbits(128)))
            metadata |= {"generation": 1} | ({} if kind in CLUSTER_SCOPED else {"namespace": "default"})
            metadata.setdefault("creationTimestamp", format_time(self.now))
        metadata["resourceVersion"] = str(next(self.versions))
        line, before = msgspec.json.encode(raw), time.thread_time()
        self.tables[kind]._handle(change, msgspec.json.decode(line))
        self.reading += time.thread_time() - before
        if kind in ("PodGroup", "Queue", "Reservation"):
            self.written[kind, metadata["name"]] = {**raw, "status": None}
        return raw

    def add_bound(self, raw, node):
        raw["spec"]["nodeName"] = node
        raw.setdefault("status", {})["phase"] = "Running"
        return self.add(raw)

    def add_gang(self, name, size, gpus, queue, slots=None, priority=0):
        """Returns what it made: the PodGroup alone, and then each pod with its claim."""
        group = objects.pod_group(name, size, queue=queue, preemptible=True)
        age = self.rng.uniform(60, 86_400)
        since = group["metadata"]["creationTimestamp"] = format_time(START - age)
        if self.timed:
            group["spec"]["expectedDuration"] = f"{round(age + self.rng.uniform(3, 20) * 3600)}s"
        status = {"phase": "Running", "admittedAt": since, "usage": {"gpus": size * gpus, "countedAt": since}}
        made = [(self.add(group | ({"status": status} if slots else {})),)]
        for index in range(size):
            pod = objects.pod(
                f"{name}-{index}", group=name, template=f"gpu{gpus}", priority=priority, **MEMBER_SIZE
            )
            pod["status"] = {
                "resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": f"{name}-{index}"}]
            }
            claim = objects.claim(f"{name}-{index}", objects.request(count=gpus))
            if slots:
                node, slot = f"n{slots[index][0]}", slots[index][1]
                pod["metadata"]["annotations"] = {names.PLACEMENT: f"1-{name}", names.NODE: node}
                claim["metadata"]["annotations"] = {names.PLACEMENT: f"1-{name}", names.POD_GROUP: name}
                claim["status"] = allocated(self.add_bound(pod, node), range(slot * gpus, (slot + 1) * gpus))
            else:
                pod["spec"]["schedulingGates"] = [{"name": names.GATE}]
                self.gated[pod["metadata"]["name"]] = self.add(pod)
            made.append((pod, self.add(claim)))
        return made

    def plan(self):
        """One pass, in milliseconds of CPU."""
        events, self.events, before = self.events, [], time.thread_time()
        outcome = self.planner.run(events, self.now)
        spent = (time.thread_time() - before) * 1000
        assert not outcome.errors, outcome.errors
        statuses = {}
        for action in outcome.actions:
            match action:
                case actions.WriteQueueStatuses():
                    statuses |= {("Queue", name): status for name, status in action.by_name.items()}
                case actions.WriteReservationStatuses():
                    statuses |= {("Reservation", name): status for name, status in action.by_name.items()}
                case actions.DeferStatus() | actions.CarryOutStep():
                    if action.step.write_within is not None:
                        statuses["PodGroup", action.gang.group.name] = action.step.status
                    if isinstance(action, actions.CarryOutStep):
                        self.events.append(StepEnded(action.gang.uid, StepResult.DONE, action.effects))
                case actions.Nominate():
                    for pod, node in action.pods:
                        raw = self.gated[pod.name]
                        self.add(raw | {"status": raw["status"] | {"nominatedNodeName": node}})
                case _:
                    ignored = actions.CleanUpGang | actions.HoldDevices | actions.BillOrdinaryPods
                    assert isinstance(action, ignored), action
        for key, status in statuses.items():
            self.add(self.written[key] | {"status": status.to_json()})
        self.writes += len(statuses)
        self.wake_at = self.now if statuses or self.events else outcome.wake_at
        return spent

    def run(self, seconds):
        """The passes of so many virtual seconds."""
        end, passes = self.now + seconds, [self.plan()]
        while self.wake_at is not None and self.wake_at <= end:
            self.now = max(self.now, self.wake_at)
            passes.append(self.plan())
        self.now = end
        return passes

    def pod_event(self, pod, status, freed=None):
        """Reading it, and the passes up to the next event."""
        self.reading = 0
        self.add(pod | {"status": pod["status"] | status})
        if freed:
            self.add(freed, "DELETED")
        return self.reading * 1000 + sum(self.run(0.25))

    def victims_for(self, name, size, gpus):
        """All passes until they are under notice, and how many there are. The gang is then withdrawn."""
        made = self.add_gang(name, size, gpus, "q0", priority=100)
        passes = self.run(0.5)
        victims = sum(bool(group.status.notice) for group in self.informers.groups.values())
        assert victims, f"no victims were chosen for {name}"
        for raw in itertools.chain(*made):
            self.add(raw, "DELETED")
        self.run(120)
        return sum(passes), victims


class Watchdog(threading.Thread):
    """Stands for the event loop, which answers webhooks and renews the Lease while another thread plans."""

    PERIOD, longest_delay = 0.02, 0.0

    def run(self):
        planning = time.pthread_getcpuclockid(threading.main_thread().ident)
        while True:
            # By the planner's CPU clock, so that other processes on the machine do not count.
            before = time.clock_gettime(planning)
            time.sleep(self.PERIOD)
            self.longest_delay = max(self.longest_delay, time.clock_gettime(planning) - before - self.PERIOD)


def allocated(pod, gpus):
    device = {"request": "gpu", "driver": objects.DRIVER, "pool": pod["spec"]["nodeName"]}
    return {
        "allocation": {"devices": {"results": [{**device, "device": f"gpu-{index}"} for index in gpus]}},
        "reservedFor": [{"resource": "pods", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}],
    }


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(nodes, sharing):
    empty, bench = peak_mib(), Bench(nodes, sharing)
    figures = {"read the cluster, s": bench.reading}
    tune_interpreter()
    before = time.thread_time()
    bench.lead()
    figures["take over, with the event loop blocked, s"] = time.thread_time() - before
    (watchdog := Watchdog(daemon=True)).start()
    first = bench.run(5)
    reasons = [group.status.reason for group in bench.informers.groups.values()]
    assert sum(reason not in (None, "WaitingForMembers") for reason in reasons) == nodes * 2 // 5
    figures |= {"judge every gang, s": sum(first) / 1000, "longest pass of those, ms": max(first)}
    if sharing:
        bench.run(600)
        statuses = (group.status for group in bench.informers.groups.values())
        figures["gangs with an estimated start"] = sum(bool(status.estimated_start) for status in statuses)
    writes = bench.writes
    figures["passes in an idle hour"] = len(bench.run(3600)) - 1
    figures["writes in an idle hour"] = bench.writes - writes
    for name, size, gpus in [] if sharing else [("small", 8, 2), ("nodes", 8, 8), ("large", nodes // 40, 8)]:
        label = "a fortieth of the nodes" if name == "large" else f"{size} pods of {gpus} GPUs"
        figures[f"choose victims for {label}, ms"], figures[f"  victims for {label}"] = bench.victims_for(
            name, size, gpus
        )
    bench.run(3600)
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    figures["a pod becomes ready, ms"] = statistics.median(
        bench.pod_event(pod, ready) for pod, _ in bench.samples
    )
    start, searches, writes = bench.now, bench.searches, bench.writes
    figures["a pod ends and frees GPUs, ms"] = statistics.median(
        bench.pod_event(pod, {"phase": "Succeeded"}, claim) for pod, claim in bench.samples[:3]
    )
    figures["longest pass in the 10 s after three such, ms"] = max(passes := bench.run(10))
    figures["searches in the 10 s after three such"] = bench.searches - searches
    figures["writes in the 10 s after three such"] = bench.writes - writes
    passes += bench.run(3590)
    figures["searches in the hour after three such"] = bench.searches - searches
    figures["the last of those comes after, s"] = bench.searched_at - start
    figures["all passes of that hour, s"] = sum(passes) / 1000
    figures["longest that a pass held up the event loop, ms"] = watchdog.longest_delay * 1000
    figures |= {"peak memory, MiB": peak_mib(), "  of it since the start": peak_mib() - empty}
    return figures if sharing else figures | measure_namespace_queue(bench)


def measure_namespace_queue(bench):
    """The two ordinary pods of each node come to count in a queue, and then further ones start and end."""
    bench.run(3600)
    bench.add(objects.manifest("v1", "Namespace", "default", labels={names.QUEUE: "q0"}))
    figures = {"give the namespace a queue, s": sum(bench.run(60)) / 1000}
    pods = [bench.add_bound(objects.pod(f"batch{index}", cpu="1"), f"n{index}") for index in range(5)]
    bench.run(60)
    ends = [bench.pod_event(pod, {"phase": "Succeeded"}) for pod in pods]
    return figures | {"an ordinary pod that counts in it ends, ms": statistics.median(ends)}


def rounded(figure):
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--alone", action="store_true", help="measure this size only, and print JSON")
    parser.add_argument("--sharing", action="store_true", help="with a queue tree and Reservations")
    options = parser.parse_args()
    if options.alone:
        print(json.dumps(measure(options.nodes, options.sharing), indent=1))
        return
    sizes = (options.nodes // 10, options.nodes)
    command = [
        sys.executable,
        "-m",
        "benchmarks.policy_scale",
        "--alone",
        *["--sharing"] * options.sharing,
        "--nodes",
    ]
    small, large = (json.loads(subprocess.check_output([*command, str(size)])) for size in sizes)
    rows = [["", *(f"{size:,} nodes" for size in sizes), "Growth"]]
    for name in small:
        ratio = f"{large[name] / small[name]:.1f}" if small[name] else ""
        mark = f", above {MOST_GROWTH}" if large[name] > MOST_GROWTH * small[name] > 0 else ""
        label = name.strip()[0].upper() + name.strip()[1:]
        rows.append([label, rounded(small[name]), rounded(large[name]), ratio + mark])
    print(markdown.table(rows))


if __name__ == "__main__":
    main()
