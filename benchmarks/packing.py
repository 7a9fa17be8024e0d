"""How tightly GPUs are packed, on Alibaba's public openb trace. It needs no control plane.

    python -m benchmarks.packing DIR [--json] [--seeds 1 2 3] [--fullest-node]

DIR has the trace's node list and pod lists, as CSV files that may be gzipped. As in the FGD paper, a list is
shuffled and lengthened with random pods of it, until they ask for 130 % of the GPUs. The pods arrive one by
one and never end. One that does not fit is deleted. Each figure is the percentage of GPUs that are allocated
at the end. A GPU is a DRA device with a capacity of 1,000 that pods share.
"""

import argparse
import csv
import gzip
import itertools
import json
import random
import statistics
from pathlib import Path

from tests.fit.bench import Bench, parse
from tests.support import objects as make
from tutti.fit.demand import Demand, Placed

LISTS = ("default", "gpuspec33", "multigpu50")
WHOLE, ARRIVALS = 1000, 1.3


def read(folder, name):
    for path, opener in ((folder / f"{name}.csv", open), (folder / f"{name}.csv.gz", gzip.open)):
        if path.exists():
            with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
                return list(csv.DictReader(file))
    raise SystemExit(f"{folder} has neither {name}.csv nor {name}.csv.gz")


def cluster(nodes):
    bench = Bench(make.device_class())
    for row in nodes:
        gpus = [
            make.device(f"gpu-{n}", attributes={"productName": row["model"]}, allowMultipleAllocations=True)
            | {"capacity": {"share": {"value": str(WHOLE)}}}
            for n in range(int(row["gpu"]))
        ]
        size = {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi", "pods": 1000}
        bench.put(make.node(row["sn"], **size), *([make.resource_slice(row["sn"], gpus)] if gpus else []))
    return bench


def gpu_share(row):
    return int(row["num_gpu"]) * int(row["gpu_milli"])


def arrivals(rows, capacity, seed):
    rng, asked = random.Random(seed), 0
    for row in itertools.chain(rng.sample(rows, len(rows)), iter(lambda: rng.choice(rows), None)):
        if (asked := asked + gpu_share(row)) > ARRIVALS * capacity:
            return
        yield row


def template_for(bench, row):
    """The name of the claim template for the pod's GPUs, which is made when a pod first needs it."""
    models = sorted(set(filter(None, row.get("gpu_spec", "").split("|"))))
    name = "-".join([row["num_gpu"], row["gpu_milli"], *models]).lower()
    if ("ResourceClaimTemplate", name) not in bench.values:
        cel = f"device.attributes['{make.DRIVER}'].productName in {models}" if models else None
        capacity = {"requests": {"share": row["gpu_milli"]}}
        bench.put(
            make.claim_template(name, make.request(count=int(row["num_gpu"]), cel=cel, capacity=capacity))
        )
    return name


def allocated(nodes, rows, seed, learn=True):
    bench, capacity, placed = cluster(nodes), WHOLE * sum(int(row["gpu"]) for row in nodes), 0
    for number, row in enumerate(arrivals(rows, capacity, seed)):
        template = template_for(bench, row) if gpu_share(row) else None
        size = {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi"}
        pod = parse(make.pod(f"pod-{number}", template=template, **size))
        if learn:
            bench.update(None, pod)
        demand = Demand((pod,), 1)
        if bench.fits(demand) is not False and isinstance(answer := bench.place(demand), Placed):
            bench.assume(pod.name, answer.assignments)
            placed += gpu_share(row)
        else:
            bench.update(pod, None)
    return 100 * placed / capacity


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument(
        "--fullest-node", action="store_true", help="hide the pod mix, so that the fullest node is chosen"
    )
    options = parser.parse_args()
    nodes, means = read(options.folder, "openb_node_list_gpu_node"), {}
    for name, rows in {name: read(options.folder, f"openb_pod_list_{name}") for name in LISTS}.items():
        runs = [allocated(nodes, rows, seed, not options.fullest_node) for seed in options.seeds]
        means[name] = round(statistics.mean(runs), 1)
        if not options.json:
            print(f"{name:12}{means[name]:>6.1f} %   by seed:", *(f"{run:.2f}" for run in runs), flush=True)
    if options.json:
        print(json.dumps(means))


if __name__ == "__main__":
    main()
