"""How the fit engine's cost grows with the cluster, as a Markdown table. It needs no control plane.

    python -m benchmarks.fit_scale [NODES ...]

Each node has 8 DRA GPUs, 8 more under a device plugin, and 10 pods drawn from 200 sizes, so that hardly two
nodes have the same CPU and memory free. Between none and all of its GPUs are busy, three on average. Pods of
twelve kinds wait, which fragmentation is scored for. The large gang has one pod for every five nodes.

Times are CPU milliseconds. "First" is the median of three new simulators, which have been given the objects
and asked nothing. "Again" is the median of nine, each after an event that makes an earlier answer useless.
Each size has a process of its own. The last column is the growth in Python function calls, which unlike
time does not depend on the processor's caches.
"""

import cProfile
import gc
import multiprocessing
import pstats
import random
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from benchmarks import markdown
from tutti.fit.demand import Demand, NoFit, Placed
from tutti.fit.simulator import Simulator
from tutti.model import names
from tutti.model.claims import Claim, ClaimTemplate
from tutti.model.devices import DeviceClass, Slice
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.ranks import Numbering, Ranks
from tutti.model.raw import Json
from tutti.runtime.interpreter import tune_interpreter

DRIVER, GPU = "gpu.nvidia.com", "nvidia.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NODES_IN_A_RACK, NODES_IN_A_CLIQUE = 250, 18
SMALL = {"cpu": "2", "memory": "8Gi"}
RACK = {"rack": "rack-0"}
GPU_COUNTS = (1, 2, 4, 8)
GATES = [{"name": names.GATE}]
RANKS = Ranks({"": Numbering("")})


def metadata(name: str, **more: object) -> Json:
    return {"name": name, "namespace": "ml", "uid": f"uid-{name}", **more}


def devices(count: int) -> Json:
    return {
        "devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": DRIVER, "count": count}}]}
    }


def pod(name: str, job: str, *, gpus: int = 0, template: str = "", size: Json = SMALL, **spec: object) -> Pod:
    resources = {"requests": {**size, **({GPU: str(gpus)} if gpus else {})}}
    claims = [{"name": "gpu", "resourceClaimTemplateName": template}] if template else []
    whole = {"containers": [{"name": "worker", "resources": resources}], "resourceClaims": claims, **spec}
    labels = {"job": job, "index": name, names.POD_GROUP: job}
    return Pod.from_json({"metadata": metadata(name, labels=labels), "spec": whole})


def node_values(number: int, busy: int, sizes: list[Json]) -> Iterator[object]:
    name = f"node-{number}"
    labels = {"kubernetes.io/hostname": name, "rack": f"rack-{number // NODES_IN_A_RACK}"}
    labels["clique"] = f"clique-{number // NODES_IN_A_CLIQUE}"
    allocatable = {"cpu": "96", "memory": "1Ti", "pods": "110", GPU: "8"}
    yield Node.from_json({"metadata": metadata(name, labels=labels), "status": {"allocatable": allocatable}})
    gpus = [
        {
            "name": f"gpu-{n}",
            "attributes": {"type": {"string": "gpu"}, "uuid": {"string": f"GPU-{number:028}-{n:03}"}},
            "capacity": {"memory": {"value": "80Gi"}},
        }
        for n in range(8)
    ]
    spec = {"driver": DRIVER, "nodeName": name, "pool": {"name": name}, "devices": gpus}
    yield Slice.from_json({"metadata": metadata(name), "spec": spec})
    for n, size in enumerate(sizes):
        running = pod(f"{name}-{n}", f"job-{number // 5}", gpus=int(n < busy), size=size, nodeName=name)
        yield running
        if n < busy:
            results = [{"request": "gpu", "driver": DRIVER, "pool": name, "device": f"gpu-{n}"}]
            consumers = [{"resource": "pods", "name": running.name, "uid": running.uid}]
            status = {"allocation": {"devices": {"results": results}}, "reservedFor": consumers}
            yield Claim.from_json(
                {"metadata": metadata(f"{running.name}-gpu"), "spec": devices(1), "status": status}
            )


def cluster(nodes: int) -> Iterator[object]:
    selector = {"cel": {"expression": f"device.driver == '{DRIVER}'"}}
    yield DeviceClass.from_json({"metadata": metadata(DRIVER), "spec": {"selectors": [selector]}})
    for count in GPU_COUNTS:
        yield ClaimTemplate.from_json(
            {"metadata": metadata(f"gpus-{count}"), "spec": {"spec": devices(count)}}
        )
    rng = random.Random(1)
    sizes = [
        {"cpu": f"{rng.randint(100, 12_000)}m", "memory": f"{rng.randint(100, 128_000)}Mi"}
        for _ in range(200)
    ]
    # Waiting pods of twelve kinds, which the scoring learns.
    for count in GPU_COUNTS:
        for kind in ({"gpus": count}, {"template": f"gpus-{count}"}, {"gpus": count, "nodeSelector": RACK}):
            size = {"cpu": str(6 * count), "memory": f"{48 * count}Gi"}
            job = f"waiting-{rng.getrandbits(32)}"
            yield from gang(nodes // 10 // count, job, size=size, **kind)
    for number in range(nodes):
        yield from node_values(number, rng.choice([0, 0, 0, 1, 3, 5, 7, 8]), rng.choices(sizes, k=10))


def gang(pods: int, name: str = "train", **spec: Any) -> tuple[Pod, ...]:
    return tuple(pod(f"{name}-{n}", name, schedulingGates=GATES, **spec) for n in range(pods))


def milliseconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return (time.process_time() - start) * 1000


def calls_of(work: Callable[[], object]) -> int:
    (profile := cProfile.Profile()).runcall(work)
    return pstats.Stats(profile).total_calls


class Measurement:
    def __init__(self, nodes: int) -> None:
        self.nodes, self.simulator, self.figures = nodes, Simulator(), dict[str, float]()
        self.values: list[object] = []
        self.calls: dict[str, int] = {}
        self.ingestions: list[float] = []
        self.figures["Parse the objects"] = milliseconds(lambda: self.values.extend(cluster(nodes)))
        self.pods = [value for value in self.values if isinstance(value, Pod) and value.node]

    def distinct_nodes(self) -> int:
        used: dict[str, tuple[int, int]] = {}
        for each in self.pods:
            (cpu, memory), requests = used.get(each.node, (0, 0)), each.needs.requests
            used[each.node] = cpu + requests["cpu"], memory + requests["memory"]
        return len(set(used.values()))

    def restart(self, gang: tuple[Pod, ...]) -> None:
        """A new simulator, which gets each object as the operator's does."""
        self.simulator = Simulator()
        gc.unfreeze()
        tune_interpreter()
        values = (*self.values, *gang)
        self.ingestions.append(milliseconds(lambda: [self.simulator.update(None, v) for v in values]))

    def event(self) -> None:
        self.simulator.update(self.pods[-1], None)
        self.simulator.update(None, self.pods[-1])

    def time(self, name: str, work: Callable[[], object]) -> None:
        self.figures[name] = statistics.median(self.event() or milliseconds(work) for _ in range(9))  # type: ignore[func-returns-value]
        self.event()
        self.calls[name] = calls_of(work)

    def ask(self, name: str, expected: type, pods: tuple[Pod, ...], **topology: Any) -> None:
        def place() -> None:
            answer = self.simulator.place(Demand((*pods[:-1], pods[-1]), len(pods), **topology))
            if not isinstance(answer, expected):
                raise AssertionError(f"{name}: {answer}")

        firsts = [self.restart(pods) or milliseconds(place) for _ in range(3)]  # type: ignore[func-returns-value]
        self.figures.setdefault("The first question of the process", firsts[0])
        self.figures[f"{name}, first"] = statistics.median(firsts)
        self.time(f"{name}, again", place)

    def run(self) -> dict[str, float]:
        size = self.nodes * 1024 // 5000
        selector = {"labelSelector": {"matchLabels": {"job": "train"}}}
        apart = {"podAntiAffinity": {REQUIRED: [{"topologyKey": "kubernetes.io/hostname", **selector}]}}
        spread = [{"topologyKey": "rack", "maxSkew": 1, **selector}]
        self.ask("Place, plugin GPUs", Placed, gang(size, gpus=1))
        self.ask("Place, DRA", Placed, gang(size, template="gpus-1"))
        self.ask("DRA, 8 GPUs for each pod", Placed, gang(size, template="gpus-8"))
        self.ask("DRA, with a launcher", Placed, gang(1, "head") + gang(size, template="gpus-1"))
        self.ask(
            "DRA, a preferred rack",
            Placed,
            gang(size, template="gpus-1"),
            preferred_topology=("rack",),
            ranks=RANKS,
        )
        segments = {"segment_topology": "clique", "segment_size": 2, "ranks": RANKS}
        self.ask("DRA, segments", Placed, gang(size // 2 * 2, template="gpus-8"), **segments)
        self.ask("Anti-affinity", Placed, gang(size, gpus=1, affinity=apart))
        self.ask("Topology spread", Placed, gang(size, gpus=1, topologySpreadConstraints=spread))
        self.ask("Refuse twice as many pods of 8 GPUs", NoFit, gang(2 * size, template="gpus-8"))
        self.ask("Place 8 pods, DRA", Placed, gang(8, template="gpus-1"))
        self.ask("Refuse 8 pods", NoFit, gang(8, gpus=9))
        self.time("1,000 pod events", lambda: [self.event() for _ in range(500)])
        simulator, demand = self.simulator, Demand(gang(2 * size, template="gpus-8"), 2 * size)

        def evict_each() -> None:
            for start in range(0, len(self.pods), 50):
                with simulator.without(self.pods[start : start + 50]):
                    simulator.fits(demand)

        self.time("`fits` without each gang of 50 pods", evict_each)
        placed = simulator.place(replace(demand, minimum=size, maximum=size))
        assert isinstance(placed, Placed)
        self.time("Assume the large gang", lambda: simulator.assume("1-a", placed.assignments))
        self.time("Verify the large gang", lambda: simulator.verify("1-a"))
        return {"Give the simulator the objects": statistics.median(self.ingestions)} | self.figures


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(nodes: int) -> tuple[dict[str, float], dict[str, int]]:
    measurement = Measurement(nodes)
    figures = measurement.run()
    figures["Nodes that differ in free CPU and memory"] = measurement.distinct_nodes()
    return figures | {"Peak memory of the process, MiB": peak_mib()}, measurement.calls


def main() -> None:
    sizes = sorted(int(argument) for argument in sys.argv[1:]) or [500, 5000]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        columns, calls = zip(*pool.map(measure, sizes, chunksize=1), strict=True)
    rows = [["CPU time, ms", *(f"{nodes:,} nodes" for nodes in sizes), "Growth", "Growth in function calls"]]
    for name in columns[0]:
        row = [column[name] for column in columns]
        figures = (f"{figure:,.0f}" if figure >= 10 else f"{figure:.1f}" for figure in row)
        in_calls = f"{calls[-1][name] / calls[0][name]:.1f}" if name in calls[0] else ""
        rows.append([name, *figures, f"{row[-1] / max(row[0], 1e-3):.1f}", in_calls])
    print(markdown.table(rows))


if __name__ == "__main__":
    main()
