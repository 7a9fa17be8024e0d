"""Seeded properties: reserved nodes are clear on time, and gangs start by their estimates."""

import math
import os
import random
from collections import Counter

from tests.support.objects import GPU, node, queue, reservation
from tests.support.virtual import DRA_GPU, START, VirtualCluster, gpu_nodes
from tutti.model.phases import Phase

HOUR = 3600
QUEUES = ("a", "b", "c")
FIRST_SEED = int(os.environ.get("SOAK_SEED", "1"))
SEEDS = range(FIRST_SEED, FIRST_SEED + math.ceil(6 * float(os.environ.get("SOAK_SCALE", "1"))))


NIGHTS = {"borrowingWindows": [{"from": "09:00", "to": "12:00"}, {"from": "14:00", "to": "06:00"}]}


def random_cluster(rng, dra, *more_terms):
    """Four nodes in two racks, three queues, and some Reservations that each begin after ten minutes."""
    resource, made = DRA_GPU if dra else GPU, gpu_nodes(8, 8, 8, 8, dra=dra)
    for number in range(4):
        made[number] = node(f"n{number}", gpus=0 if dra else 8, labels={"rack": f"r{number // 2}"})
    made.append(queue("dept", **rng.choice([{}, {"limit": {resource: "24"}}])))
    for name in QUEUES:
        terms = rng.choice(
            [{}, {}, {"limit": {resource: "16"}}, {"guaranteed": {resource: "8"}}, {"weight": 2}, *more_terms]
        )
        parent = {} if name == "c" or "guaranteed" in terms else {"parent": "dept"}
        made.append(queue(name, **parent, noticeSeconds=rng.choice([0, 30, 300]), **terms))
    kept = []
    for number in range(rng.randint(0, 3)):
        begins = START + rng.randint(600, 6 * HOUR)
        selector = rng.choice([{}, {"rack": "r0"}, {"rack": "r1"}, {"kubernetes.io/hostname": "n1"}])
        spec = {"nodeSelector": selector, "queues": rng.sample(QUEUES, rng.choice([0, 0, 1, 2]))}
        kept.append(reservation(f"r{number}", begins, begins + rng.randint(600, 3 * HOUR), **spec))
    return VirtualCluster(*made, *kept, termination=rng.choice([0, 30]))


def submit_any(cluster, rng, dra, preemptible, **options):
    size, gpus, runs = rng.choice([1, 2, 2, 3, 4]), rng.choice([1, 2, 4, 4, 8]), rng.randint(300, 3 * HOUR)
    options = {
        "runs": runs,
        "expected_duration": f"{runs}s",
        "queue": rng.choice(QUEUES),
        "priority": rng.choice([0, 0, 5]),
        "min_member": max(1, size - rng.choice([0, 0, 0, 0, 2])),
        **({"template": f"gpu{gpus}"} if dra else {"gpus": gpus}),
        **options,
    }
    return cluster.submit(f"g{len(cluster.jobs)}", size, preemptible=preemptible, **options)


def trespassers(cluster):
    """The pods that are on the nodes of an active Reservation which is not for their queue."""
    found = []
    for kept in cluster.world.reservations.by_name.values():
        if kept.spec.start <= cluster.now < kept.spec.end:
            wanted, nodes = kept.spec.node_selector.items(), cluster.world.simulator.nodes
            others = (job for job in cluster.jobs.values() if job.spec.queue not in (kept.spec.queues or ()))
            pods = (pod for job in others for pod in job.pods.values() if pod.node and not pod.finished)
            found += [pod.name for pod in pods if wanted <= nodes[pod.node].labels.items()]
    return found


def reserved_day(seed):
    """Preemptible gangs may give no duration, or outrun theirs. Returns the causes of the evictions."""
    rng, dra = random.Random(seed), seed % 2
    cluster = random_cluster(rng, dra)

    def check():
        assert not trespassers(cluster), (seed, cluster.now - START)

    cluster.after_each_pass = check
    for _ in range(16):
        preemptible = rng.random() < 0.5
        claims = [{"expected_duration": None}, {"expected_duration": "5m"} if preemptible else {}]
        submit_any(cluster, rng, dra, preemptible, **rng.choice([{}, *claims]))
        cluster.advance(rng.randint(1, 1800))
        if rng.random() < 0.2:
            cluster.restart()
    cluster.advance(72 * HOUR)
    assert all(
        job.finished for job in cluster.jobs.values() if cluster.status(job.name).reason != "QuotaExceeded"
    )
    return Counter(record["cause"] for job in cluster.jobs.values() for record in job.evictions)


def test_reserved_nodes_are_clear_on_time():
    assert sum(map(reserved_day, SEEDS), Counter())["Reserved"] >= 3


def estimated_day(seed):
    """Returns how many gangs waited, and by how much each of those with an estimate was earlier than it."""
    rng, dra = random.Random(seed), seed % 2
    budget = {"budget": {"gpuHours": rng.randint(10, 60), "period": "Day"}}
    nights = NIGHTS | {"guaranteed": {DRA_GPU if dra else GPU: "8"}}
    cluster, share = random_cluster(rng, dra, budget, nights), rng.choice([0, 0, 0.3])
    for _ in range(14):
        limited = {
            "expected_duration": None,
            "runs": math.inf,
            "max_runtime": f"{rng.randint(600, 2 * HOUR)}s",
        }
        submit_any(cluster, rng, dra, rng.random() < share, **(limited if rng.random() < 0.15 else {}))
        cluster.advance(rng.randint(1, 120))
    cluster.advance(30)
    waiting = [name for name in cluster.jobs if cluster.status(name).phase is Phase.PENDING]
    promised = {}

    def note():
        for name, job in cluster.jobs.items():
            if start := cluster.status(name).estimated_start:
                key = (name, len(job.starts))
                promised[key] = min(start, promised.get(key, start))

    note()
    cluster.after_each_pass = note
    cluster.advance(8 * 24 * HOUR)
    early = [
        start - [*cluster.jobs[name].starts, math.inf][attempt] for (name, attempt), start in promised.items()
    ]
    assert min(early, default=0) >= 0, (seed, dict(zip(promised, early, strict=True)))
    return len(waiting), early


def test_with_true_durations_and_no_arrivals_each_gang_starts_by_every_estimate_that_it_is_given():
    days = list(map(estimated_day, SEEDS))
    early = [seconds for _, each in days for seconds in each]
    assert len(early) >= 0.8 * sum(waiting for waiting, _ in days)
    assert sum(seconds <= 180 for seconds in early) >= 0.9 * len(early)
