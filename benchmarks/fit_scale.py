"""How the fit engine's cost grows with the cluster. It needs no control plane.

    python benchmarks/fit_scale.py [NODES ...]

Each node has 8 DRA GPUs, 8 more under a device plugin, and 10 pods. Between none and all of its GPUs are
busy, three on average. The large gang has one pod for every five nodes. Times are CPU milliseconds, the
median of nine runs, each after an event that makes an earlier answer useless. What the simulator has worked
out for the other nodes is kept, so a gang that it has never seen costs the "first time" figure.
Each size has a process of its own. The last column is the growth in Python function calls, which unlike
time does not depend on the processor's caches.
"""

import cProfile
import multiprocessing
import pstats
import random
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from tutti.fit.demand import Demand, NoFit, Placed
from tutti.fit.simulator import Simulator
from tutti.model.claims import Claim, ClaimTemplate
from tutti.model.devices import DeviceClass, Slice
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.raw import Json
from tutti.runtime.interpreter import tune_interpreter

DRIVER, GPU = "gpu.nvidia.com", "nvidia.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NODES_IN_A_RACK = 250


def metadata(name: str, **more: object) -> Json:
    return {"name": name, "namespace": "ml", "uid": f"uid-{name}", **more}


def devices(count: int) -> Json:
    return {
        "devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": DRIVER, "count": count}}]}
    }


def pod(name: str, job: str, *, gpus: int = 0, template: str = "", **spec: object) -> Pod:
    resources = {"requests": {"cpu": "2", "memory": "8Gi", **({GPU: str(gpus)} if gpus else {})}}
    claims = [{"name": "gpu", "resourceClaimTemplateName": template}] if template else []
    whole = {"containers": [{"name": "worker", "resources": resources}], "resourceClaims": claims, **spec}
    return Pod.from_json({"metadata": metadata(name, labels={"job": job, "index": name}), "spec": whole})


def node_values(number: int, busy: int) -> Iterator[object]:
    name = f"node-{number}"
    labels = {"kubernetes.io/hostname": name, "rack": f"rack-{number // NODES_IN_A_RACK}"}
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
    for n in range(10):
        running = pod(f"{name}-{n}", f"job-{number // 5}", gpus=int(n < busy), nodeName=name)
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
    for count in (1, 8):
        yield ClaimTemplate.from_json(
            {"metadata": metadata(f"gpus-{count}"), "spec": {"spec": devices(count)}}
        )
    rng = random.Random(1)
    for number in range(nodes):
        yield from node_values(number, rng.choice([0, 0, 0, 1, 3, 5, 7, 8]))


def gang(size: int, name: str = "train", **spec: object) -> tuple[Pod, ...]:
    return tuple(pod(f"{name}-{n}", name, **spec) for n in range(size))  # type: ignore[arg-type]


def milliseconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return (time.process_time() - start) * 1000


class Measurement:
    def __init__(self, nodes: int) -> None:
        self.nodes, self.simulator, self.figures = nodes, Simulator(), dict[str, float]()
        self.values: list[object] = []
        self.calls: dict[str, int] = {}
        self.figures["parse everything"] = milliseconds(lambda: self.values.extend(cluster(nodes)))
        self.figures["index everything"] = milliseconds(
            lambda: [self.simulator.update(None, v) for v in self.values]
        )
        self.pods = [value for value in self.values if isinstance(value, Pod)]
        tune_interpreter()

    def event(self) -> None:
        self.simulator.update(self.pods[-1], None)
        self.simulator.update(None, self.pods[-1])

    def time(self, name: str, work: Callable[[], object]) -> None:
        self.figures[name] = statistics.median(self.event() or milliseconds(work) for _ in range(9))  # type: ignore[func-returns-value]
        self.event()
        (profile := cProfile.Profile()).runcall(work)
        self.calls[name] = pstats.Stats(profile).total_calls

    def ask(self, name: str, expected: type, pods: tuple[Pod, ...], *, topology: str = "") -> None:
        def place() -> None:
            answer = self.simulator.place(
                Demand((*pods[:-1], pods[-1]), len(pods), preferred_topology=topology)
            )
            if not isinstance(answer, expected):
                raise AssertionError(f"{name}: {answer}")

        self.figures[f"{name}, first time"] = milliseconds(place)
        self.time(name, place)

    def run(self) -> dict[str, float]:
        simulator, size = self.simulator, self.nodes * 1024 // 5000
        selector = {"labelSelector": {"matchLabels": {"job": "train"}}}
        apart = {"podAntiAffinity": {REQUIRED: [{"topologyKey": "kubernetes.io/hostname", **selector}]}}
        spread = [{"topologyKey": "rack", "maxSkew": 1, **selector}]
        self.ask("place large gang, plugin", Placed, gang(size, gpus=1))
        self.ask("place large gang, DRA", Placed, gang(size, template="gpus-1"))
        self.ask("place large gang, DRA, 8 GPUs each", Placed, gang(size, template="gpus-8"))
        self.ask("place large gang, with a launcher", Placed, gang(1, "head") + gang(size, template="gpus-1"))
        self.ask("place large gang, preferred rack", Placed, gang(size, template="gpus-1"), topology="rack")
        self.ask("place large gang, anti-affinity", Placed, gang(size, gpus=1, affinity=apart))
        self.ask("place large gang, spread", Placed, gang(size, gpus=1, topologySpreadConstraints=spread))
        self.ask("refuse gang twice as large", NoFit, gang(2 * size, template="gpus-8"))
        self.ask("place 8 pods, DRA", Placed, gang(8, template="gpus-1"))
        self.ask("refuse 8 pods", NoFit, gang(8, gpus=9))
        self.time("1,000 pod events", lambda: [self.event() for _ in range(500)])
        demand = Demand(gang(2 * size, template="gpus-8"), 2 * size)

        def evict_each() -> None:
            for start in range(0, len(self.pods), 50):
                with simulator.without(self.pods[start : start + 50]):
                    simulator.fits(demand)

        self.time("fits() without each gang of 50 pods", evict_each)
        placed = simulator.place(replace(demand, minimum=size, maximum=size))
        assert isinstance(placed, Placed)
        self.time("assume large gang", lambda: simulator.assume("1-a", placed.assignments))
        self.time("verify large gang", lambda: simulator.verify("1-a"))
        return self.figures


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(nodes: int) -> tuple[dict[str, float], dict[str, int]]:
    empty, measurement = peak_mib(), Measurement(nodes)
    figures = measurement.run()
    memory = {"peak memory of the process, MiB": peak_mib(), "  of it since the start": peak_mib() - empty}
    return figures | memory, measurement.calls


def main() -> None:
    sizes = sorted(int(argument) for argument in sys.argv[1:]) or [500, 5000]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        columns, calls = zip(*pool.map(measure, sizes, chunksize=1), strict=True)
    print(f"{'nodes':<48}", *(f"{nodes:>9}" for nodes in sizes), f"{'ratio':>7}", f"{'calls':>7}")
    for name in columns[0]:
        row = [column[name] for column in columns]
        ratios = [row[-1] / max(row[0], 1e-3)]
        ratios += [calls[-1][name] / calls[0][name]] if name in calls[0] else []
        print(f"{name:<48}", *(f"{figure:>9.2f}" for figure in row), *(f"{ratio:>7.1f}" for ratio in ratios))


if __name__ == "__main__":
    main()
