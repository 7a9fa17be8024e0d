"""A seeded day of mixed jobs through the real planner, in virtual time, with and without backfill.

    python -m benchmarks.day [--seed 1] [--nodes 16] [--load 1.2] [--scoring DAYS]

Both runs get the same jobs. Without backfill no job states its duration, so only harmless ones pass.
Pods start the moment they are placed. One in twenty jobs of several pods loses a member for good, is
stranded for its grace period, and starts again from the beginning. Only final attempts count as utilisation.
"""

import argparse
import random
import statistics
from unittest import mock

from tests.support.objects import GPU, queue
from tests.support.virtual import START, VirtualCluster, gpu_nodes
from tutti.fit.scoring.pod_mix import PodMix
from tutti.policy.scheduling.scheduler import Scheduler

HOUR = 3600
DAY = 24 * HOUR
# Pods, GPUs for each, typical minutes, and how often it occurs.
KINDS = {
    "small": [(1, 1, 15, 50), (2, 1, 40, 20)],
    "medium": [(2, 4, 60, 15), (2, 8, 120, 10)],
    "large": [(4, 8, 120, 4), (8, 8, 120, 1.5)],
}


def arrivals(seed, gpus, load):
    rng = random.Random(seed)
    kinds = [(size, *kind) for size, each in KINDS.items() for kind in each]
    weights = [kind[-1] for kind in kinds]
    mean_work = sum(pods * each * minutes * 60 * weight for _, pods, each, minutes, weight in kinds) / sum(
        weights
    )
    at, jobs = 0.0, []
    while (at := at + rng.expovariate(load * gpus / mean_work)) < DAY:
        size, pods, each, minutes, _ = rng.choices(kinds, weights)[0]
        runs = minutes * 60 * rng.uniform(0.5, 1.5)
        jobs.append(
            {
                "at": at,
                "size": size,
                "pods": pods,
                "gpus": each,
                "runs": runs,
                "estimate": f"{round(runs * rng.uniform(1, 1.5))}s",
                "queue": rng.choice("ab"),
                "loses_member": pods > 1 and rng.random() < 0.05,
            }
        )
    return jobs


def simulate(jobs, nodes, backfill):
    share = {"guaranteed": {GPU: str(nodes * 2)}}
    cluster = VirtualCluster(*gpu_nodes(*[8] * nodes), queue("a", weight=2, **share), queue("b", **share))
    # Start estimates decide nothing, and would take most of the time.
    cluster.planner.scheduler = Scheduler("day", estimating=False)
    for index, job in enumerate(jobs):
        cluster.advance(START + job["at"] - cluster.now)
        estimate = {"expected_duration": job["estimate"]} if backfill else {}
        made = cluster.submit(
            f"j{index}",
            job["pods"],
            gpus=job["gpus"],
            runs=job["runs"],
            queue=job["queue"],
            settle=False,
            **estimate,
        )
        if job["loses_member"]:
            made.loses_member_after = job["runs"] / 2
    cluster.advance(30 * DAY)
    assert all(job.finished for job in cluster.jobs.values())
    return report(cluster, jobs, nodes * 8)


def report(cluster, jobs, gpus):
    waits, useful = {size: [] for size in KINDS}, 0.0
    for job, made in zip(jobs, cluster.jobs.values(), strict=True):
        waits[job["size"]].append((made.starts[0] - made.submitted) / 60)
        start = made.starts[-1] - START
        useful += job["pods"] * job["gpus"] * max(0.0, min(DAY, start + job["runs"]) - start)
    stranded = sum(cluster.status(name).usage.stranded_gpu_seconds for name in cluster.jobs)
    figures = {"jobs": len(jobs), "utilisation over the day, %": 100 * useful / (gpus * DAY)}
    figures["stranded GPU-hours"] = stranded / HOUR
    for size, minutes in waits.items():
        figures[f"mean wait of {size} jobs, min"] = statistics.mean(minutes)
        figures[f"longest wait of {size} jobs, min"] = max(minutes)
    return figures


def compare_scoring(seeds, nodes, load):
    """Each day with backfill, once on the fullest nodes and once with fragmentation scoring."""
    pairs = []
    for seed in seeds:
        jobs = arrivals(seed, nodes * 8, load)
        with mock.patch.object(PodMix, "kinds", lambda _: ()):
            fullest = simulate(jobs, nodes, backfill=True)
        pairs.append((fullest, simulate(jobs, nodes, backfill=True)))
    print(f"{'':36}{'fullest':>10}{'scored':>10}   difference and its standard error")
    for name in pairs[0][0]:
        fullest, scored = (statistics.mean(pair[side][name] for pair in pairs) for side in (0, 1))
        error = statistics.stdev(after[name] - before[name] for before, after in pairs) / len(pairs) ** 0.5
        print(f"{name:36}{fullest:>10.1f}{scored:>10.1f}   {scored - fullest:+.1f} ± {error:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--nodes", type=int, default=16, help="with 8 GPUs each; at least 11")
    parser.add_argument(
        "--load", type=float, default=1.2, help="work that arrives, over what the GPUs can do"
    )
    parser.add_argument(
        "--scoring",
        type=int,
        metavar="DAYS",
        help="instead, compare two ways to choose nodes; at least 2 days",
    )
    options = parser.parse_args()
    if options.scoring:
        compare_scoring(
            range(options.seed, options.seed + max(2, options.scoring)), options.nodes, options.load
        )
        return
    jobs = arrivals(options.seed, options.nodes * 8, options.load)
    without, with_backfill = (simulate(jobs, options.nodes, backfill) for backfill in (False, True))
    print(f"{'':36}{'without':>10}{'backfill':>10}")
    for name in without:
        print(f"{name:36}{without[name]:>10.1f}{with_backfill[name]:>10.1f}")


if __name__ == "__main__":
    main()
