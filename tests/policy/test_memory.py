"""The policy keeps nothing of a gang, queue or pool that has gone."""

import gc
import random
import types

import pytest

from tests.support import objects
from tests.support.virtual import VirtualCluster, gpu_nodes, value_of
from tutti.policy.fencing import FenceState

GONE = "gone-"


def remembered(*roots):
    """The marked names that can be reached from these objects."""
    seen, found, todo = set(), set(), list(roots)
    while todo:
        value = todo.pop()
        if id(value) in seen or isinstance(value, type | types.ModuleType | types.FunctionType):
            continue
        seen.add(id(value))
        if isinstance(value, str) and GONE in value:
            found.add(value)
        # The collector does not report a dict's keys if they are all strings.
        todo += [*gc.get_referents(value), *(value if isinstance(value, dict) else ())]
    return found


def come_and_go(cluster, rng, prefix):
    """Gangs wait, pass and evict each other in queues of their own, and are deleted in every phase."""
    queues = [f"{prefix}{name}" for name in "ab"]
    cluster.apply(*(objects.queue(name, noticeSeconds=20) for name in queues))
    for number in range(40):
        cluster.submit(
            f"{prefix}{number}",
            rng.randint(1, 4),
            template="gpu2",
            min_member=1,
            queue=rng.choice([*queues, f"{prefix}missing"]),
            priority=rng.randrange(3),
            preemptible=True,
            runs=rng.uniform(30, 300),
            expected_duration="2m",
        )
        cluster.advance(rng.uniform(0, 15))
        if rng.random() < 0.4:
            cluster.delete(rng.choice(sorted(cluster.jobs)))
    for name in sorted(cluster.jobs):
        cluster.delete(name)
    for name in queues:
        cluster.remove("Queue", name)
    cluster.advance(3600)


@pytest.mark.parametrize("seed", range(3))
def test_deleted_gangs_and_queues_are_forgotten(seed):
    cluster, rng = VirtualCluster(*gpu_nodes(8, 8, dra=True), termination=5), random.Random(seed)
    come_and_go(cluster, rng, GONE)
    come_and_go(cluster, rng, "later-")

    assert not remembered(cluster.planner)


def test_gangs_that_are_never_scheduled_are_forgotten():
    cluster = VirtualCluster(*gpu_nodes(8))
    cluster.submit(f"{GONE}0", 1, gpus=1, queue="missing")
    cluster.delete(f"{GONE}0")
    cluster.advance(3600)

    assert not remembered(cluster.planner)


def test_the_fence_forgets_a_pool_whose_claims_have_gone():
    fence, raw = FenceState(lambda uid, allocation: None), objects.claim("held")
    result = {"request": "gpu", "driver": objects.DRIVER, "pool": f"{GONE}node", "device": "gpu-0"}
    raw["metadata"]["annotations"] = {"tutti.dev/placement": "1-a"}
    claim = value_of(raw | {"status": {"allocation": {"devices": {"results": [result]}}}})

    fence.update(None, claim)
    assert remembered(fence)
    fence.update(claim, None)
    assert not remembered(fence)
