"""A trace of node faults under long gangs, through the real planner, with and without node memory.

    python -m benchmarks.node_faults TRACE [--gangs 20] [--size 16] [--seeds 3]

TRACE is `fault_trace.json` of stepfun-ai/InfiniteHBD-Trace, or that file gzipped: 348 days of 400 nodes.
A fault fails the member on its node, and taints the node until it is repaired. With memory, a node condition
reports it as well. Each job runs for a week, and the next takes its place. A job checkpoints every hour, and
needs 10 minutes to start computing. The seed decides which node has which name.
"""

import argparse
import gzip
import json
import random
from collections import Counter
from pathlib import Path
from statistics import mean

from tests.support.virtual import START, VirtualCluster, gpu_nodes
from tutti.model.health_signals import HealthSignals
from tutti.model.selectors import Taint

DAY = 86400
NODES = 400
JOB_SECONDS, CHECKPOINT_SECONDS, STARTUP_SECONDS = 7 * DAY, 3600, 600
BROKEN = {
    "taints": (Taint("example.com/broken", "", "NoSchedule"),),
    "conditions": (("AcceleratedHardwareReady", "False"),),
}
REPAIRED = {"taints": (), "conditions": ()}
NO_MEMORY = HealthSignals(conditions=(), max_avoided_percent=0)


def read_faults(path, seed):
    """(seconds, node, 1 for a fault's start or -1 for its end)."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        events = json.load(file)
    ids = sorted({event["node_id"] for event in events})
    numbers = dict(zip(ids, random.Random(seed).sample(range(NODES), len(ids)), strict=True))
    change = {"fault_start": 1, "fault_end": -1}
    return [(e["event_time"] * DAY, f"n{numbers[e['node_id']]}", change[e["event_type"]]) for e in events]


class Replay:
    def __init__(self, size, signals):
        self.cluster = VirtualCluster(*gpu_nodes(*[8] * NODES))
        self.cluster.signals = signals
        self.cluster.restart()
        self.interruptions, self.useful_seconds = 0, 0.0
        self._size, self._faults, self._jobs = size, Counter(), {}

    def next_job(self, slot):
        self.end_job(slot)
        name = self._jobs[slot] = f"job-{slot}-{int(self.cluster.now)}"
        restart = [{"event": "PodFailed", "action": "Restart"}]
        self.cluster.submit(name, self._size, gpus=8, policies=restart, max_retries=100, backoff="1s")

    def end_job(self, slot):
        if name := self._jobs.pop(slot, None):
            self.useful_seconds += self._computed(name)
            self.cluster.delete(name)

    def change_node(self, node, change):
        self._faults[node] += change
        self.cluster.change_node(node, **(BROKEN if self._faults[node] > 0 else REPAIRED))
        for name in self._jobs.values() if change > 0 else ():
            if hit := [pod for pod in self.cluster.running(name) if pod.node == node]:
                self.interruptions += 1
                self.useful_seconds += self._computed(name) // CHECKPOINT_SECONDS * CHECKPOINT_SECONDS
                self.cluster.fail(name, *hit)

    def _computed(self, name):
        if len(self.cluster.running(name)) < self._size:
            return 0.0
        return max(0.0, self.cluster.now - self.cluster.jobs[name].starts[-1] - STARTUP_SECONDS)


def simulate(faults, gangs, size, signals):
    replay, end = Replay(size, signals), max(at for at, _, _ in faults)
    agenda = [(at, replay.change_node, (node, change)) for at, node, change in faults]
    for slot in range(gangs):
        starts = {0, *range(JOB_SECONDS * slot // gangs, int(end), JOB_SECONDS)}
        agenda += [*((at, replay.next_job, (slot,)) for at in starts), (end, replay.end_job, (slot,))]
    for at, action, arguments in sorted(agenda, key=lambda item: item[0]):
        replay.cluster.advance(max(0.0, START + at - replay.cluster.now))
        action(*arguments)
    return {"interruptions": replay.interruptions, "goodput, %": 100 * replay.useful_seconds / (gangs * end)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("trace", type=Path)
    parser.add_argument("--gangs", type=int, default=20)
    parser.add_argument("--size", type=int, default=16, help="nodes of each gang")
    parser.add_argument("--seeds", type=int, default=3, help="print the mean of seeds 1 to this")
    options = parser.parse_args()
    traces = [read_faults(options.trace, seed) for seed in range(1, options.seeds + 1)]
    without, memory = (
        [simulate(faults, options.gangs, options.size, signals) for faults in traces]
        for signals in (NO_MEMORY, None)
    )
    print(f"{f'{options.gangs} of {options.size} nodes':16}{'without':>10}{'memory':>10}")
    for name in without[0]:
        print(
            f"{name:16}" + "".join(f"{mean(run[name] for run in runs):>10.2f}" for runs in (without, memory))
        )


if __name__ == "__main__":
    main()
