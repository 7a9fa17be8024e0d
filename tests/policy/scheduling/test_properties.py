"""Seeded properties: victims against exhaustive search, and the invariants of random days."""

import random
from collections import Counter
from itertools import combinations

import pytest

from tests.support.objects import GPU, queue
from tests.support.virtual import DRA_GPU, START, VirtualCluster, gpu_nodes

HOUR = 3600


def wanting(gpus, dra):
    return {"template": f"gpu{gpus}"} if dra else {"gpus": gpus}


def best_victims(cluster, sizes, gpus_of, pods, each):
    """(Fewest victims, least lost work) over every subset, by plain arithmetic; None if no subset works."""
    running = {name: cluster.running(name) for name in gpus_of if cluster.running(name)}
    evictable = [name for name in running if cluster.jobs[name].spec.preemptible]
    loss = {
        name: len(running[name]) * gpus_of[name] * (cluster.now - cluster.jobs[name].starts[0])
        for name in running
    }
    for count in range(len(evictable) + 1):
        losses = []
        for gone in combinations(evictable, count):
            used = Counter()
            for name in running.keys() - set(gone):
                for pod in running[name]:
                    used[pod.node] += gpus_of[name]
            if sum((size - used[f"n{i}"]) // each for i, size in enumerate(sizes)) >= pods:
                losses.append(sum(loss[name] for name in gone))
        if losses:
            return count, min(losses), loss
    return None


@pytest.mark.parametrize("dra", [False, True])
def test_victims_are_the_exhaustive_minimum(dra):
    counts = Counter()
    for seed in range(50):
        rng = random.Random(seed + 1000 * dra)
        sizes = [rng.choice([4, 6, 8]) for _ in range(rng.randint(2, 5))]
        cluster, gpus_of = VirtualCluster(*gpu_nodes(*sizes, dra=dra)), {}
        for name in (f"low{index}" for index in range(11)):
            gpus_of[name] = rng.choice([1, 1, 2, 3])
            where = {"nodeSelector": {"kubernetes.io/hostname": f"n{rng.randrange(len(sizes))}"}}
            options = wanting(gpus_of[name], dra) | (where if rng.random() < 0.5 else {})
            cluster.submit(name, rng.randint(1, 3), preemptible=rng.random() < 0.85, **options)
            if not cluster.running(name):
                cluster.delete(name)
                del gpus_of[name]
            cluster.advance(rng.randint(1, 500))
        pods, each = rng.randint(1, 4), rng.choice([2, 3, 4, 6])
        best = best_victims(cluster, sizes, gpus_of, pods, each)
        cluster.submit("urgent", pods, priority=100, **wanting(each, dra))
        cluster.advance(5)
        count, least_loss, loss = best or (0, 0, {})
        assert len(cluster.evicted()) == count, seed
        assert bool(cluster.running("urgent")) == (best is not None), seed
        assert sum(loss[name] for name in cluster.evicted()) == pytest.approx(least_loss, rel=0.01), seed
        counts[count] += 1
    assert sum(cases for count, cases in counts.items() if count >= 3) >= 3


def random_day(seed, dra):
    """Arrivals, overruns, undone placements and restarts. No pass may overcommit or start a gang in part."""
    rng, resource = random.Random(seed), DRA_GPU if dra else GPU
    limits = {"a": 16, "b": 24, "c": 32}
    cluster = VirtualCluster(
        *gpu_nodes(8, 8, 8, 8, dra=dra),
        queue("a", guaranteed={resource: "8"}, limit={resource: "16"}, weight=2, noticeSeconds=30),
        queue("b", guaranteed={resource: "8"}, limit={resource: "24"}, noticeSeconds=0),
        queue("c", limit={resource: "32"}),
        termination=rng.choice([0, 20]),
        claim_lag=rng.choice([0, 0.5]),
    )
    cluster.admission_seconds, cluster.is_undone = rng.choice([0, 3]), lambda _: rng.random() < 0.15
    gpus_of, unfinished = {}, {}

    def check():
        by_queue, by_node = Counter(), Counter()
        for name, job in list(unfinished.items()):
            running = cluster.running(name)
            assert not 0 < len(running) < job.spec.min_member, (seed, name)
            for pod in (pod for pod in job.pods.values() if pod.node and not pod.finished):
                by_queue[job.spec.queue] += gpus_of[name]
                by_node[pod.node] += gpus_of[name]
            if job.finished:
                del unfinished[name]
        assert all(by_queue[name] <= limit for name, limit in limits.items()), seed
        assert max(by_node.values(), default=0) <= 8, seed

    cluster.after_each_pass = check
    for index in range(45):
        name, runs = f"j{index}", rng.choice([600, 1800, 2 * HOUR, 4 * HOUR]) * rng.uniform(0.5, 1.5)
        pods, gpus_of[name] = rng.choice([(1, 1), (2, 1), (1, 4), (4, 2), (2, 8), (8, 1), (3, 3)])
        estimate = (
            {"expected_duration": f"{round(runs * rng.uniform(0.7, 2))}s"} if rng.random() < 0.6 else {}
        )
        unfinished[name] = cluster.submit(
            name,
            pods,
            runs=runs,
            queue=rng.choice("abc"),
            min_member=rng.choice([pods, pods, (pods + 1) // 2]),
            preemptible=rng.random() < 0.6,
            priority=rng.choice([0, 0, 10]),
            **wanting(gpus_of[name], dra),
            **estimate,
        )
        cluster.advance(rng.expovariate(60 / (24 * HOUR)) if rng.random() < 0.8 else rng.uniform(0, 40))
        if rng.random() < 0.1:
            cluster.restart()
    cluster.advance(START + 7 * 24 * HOUR - cluster.now)
    return cluster


@pytest.mark.parametrize("seed", range(4))
def test_over_a_random_day_no_limit_is_exceeded_and_every_gang_runs(seed):
    cluster = random_day(seed, dra=seed % 2)
    assert [name for name, job in cluster.jobs.items() if not job.finished] == []
    evictions = {
        (name, record["for_gang"].partition("/")[2])
        for name, job in cluster.jobs.items()
        for record in job.evictions
    }
    assert evictions
    assert not {(other, victim) for victim, other in evictions} & evictions
    assert all(cluster.jobs[victim].spec.preemptible for victim, _ in evictions)
    assert all(cluster.status(name).retries == 0 for name in cluster.jobs)


@pytest.mark.parametrize("seed", range(3))
def test_a_large_gang_starts_while_small_ones_keep_coming(seed):
    rng = random.Random(seed)
    cluster = VirtualCluster(*gpu_nodes(8, 8), queue("a"), queue("b", weight=rng.choice([1, 5])))
    for index in range(75):
        if index == 30:
            big = cluster.submit("big", 2, gpus=8, queue="a", runs=600)
        runs = rng.uniform(600, 1200)
        estimate = {"expected_duration": "20m"} if rng.random() < seed % 3 / 2 else {}
        cluster.submit(f"s{index}", 1, gpus=rng.choice([1, 2]), queue=rng.choice("ab"), runs=runs, **estimate)
        cluster.advance(90)
    # The gangs that were ahead of it, and then those that they were passed by, end within this time.
    assert big.starts and big.starts[0] - big.submitted < 3 * 1200
