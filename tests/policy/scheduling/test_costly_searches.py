"""What hard and hostile gangs cost the others, counted in the simulator's steps."""

import asyncio
import itertools
import random

import pytest

from tests.support import objects as make
from tests.support.virtual import VirtualCluster, gpu_nodes, role
from tutti.fit.demand import Placed
from tutti.fit.devices import cel
from tutti.policy.scheduling.forecast import forecast
from tutti.runtime import search_worker

STEPS_IN_A_SECOND = 200_000
UUID = "device.attributes['gpu.nvidia.com'].uuid"


@pytest.fixture(autouse=True)
def no_known_verdicts(monkeypatch):
    monkeypatch.setattr(cel, "_verdicts", {})


def costly(name, wanted, rows=20):
    """A template for one device, whose selector is charged far more than it takes."""
    row = list(range(rows))
    never_run = f"{row}.all(a, {row}.all(b, a + b >= 0 && {UUID} != '{name}'))"
    return make.claim_template(name, make.request(cel=f"{UUID} == '{wanted}' && {never_run}"))


def fleet(*manifests):
    return counting(VirtualCluster(*gpu_nodes(*[8] * 16, dra=True), *manifests))


def counting(cluster):
    totals = [0]
    cluster.after_each_pass = lambda: totals.append(cluster.world.simulator.meter.steps)
    cluster.longest_pass = lambda: max(b - a for a, b in itertools.pairwise(totals))
    return cluster


def hard_gang():
    cluster = fleet(costly("hard", "GPU-n7-3", rows=90))
    cluster.submit("hard", 1, template="hard")
    assert cluster.status("hard").reason == "SearchBudgetExceeded"
    cluster.advance(0.5)
    return cluster


def test_many_costly_gangs_hold_up_nobody():
    names = [f"costly{n}" for n in range(30)]
    cluster = fleet(*(costly(name, "none") for name in names))
    cluster.long_search_seconds = 1000
    for name in names:
        cluster.submit(name, 1, template=name, settle=False)
    cluster.submit("easy", 4, template="gpu2")
    assert len(cluster.running("easy")) == 4
    assert cluster.world.simulator.meter.steps < STEPS_IN_A_SECOND
    cluster.advance(20)
    assert cluster.longest_pass() < STEPS_IN_A_SECOND / 2
    assert cluster.world.simulator.meter.steps < 20 * STEPS_IN_A_SECOND / 4
    assert len(cluster.long_searches) == 1


def test_namespaces_take_turns_at_long_searches():
    cluster = fleet(*(costly(f"t{n}", "none", rows=90) for n in range(5)))
    other = costly("hard", "GPU-n7-3", rows=90)
    cluster.apply(other | {"metadata": {"name": "hard", "namespace": "other"}})
    for n in range(5):
        cluster.submit(f"t{n}", 1, template=f"t{n}")
    cluster.submit("hard", 1, template="hard", namespace="other")
    cluster.advance(2.5)
    assert cluster.nodes("hard") == {"n7"}


def test_a_long_search_admits_its_gang_and_the_loop_rests_meanwhile():
    cluster = hard_gang()
    assert len(cluster.long_searches) == 1 and not cluster.running("hard")
    steps = cluster.world.simulator.meter.steps
    cluster.advance(0.4)
    assert cluster.world.simulator.meter.steps == steps
    cluster.advance(1)
    assert cluster.nodes("hard") == {"n7"} and cluster.longest_pass() < STEPS_IN_A_SECOND / 2


def test_a_device_that_was_taken_during_a_long_search_is_not_given_again():
    cluster = hard_gang()
    cluster.submit("all", 16, template="gpu8")
    cluster.advance(30)
    assert len(cluster.running("all")) == 16 and not cluster.running("hard")
    assert cluster.status("hard").reason == "InsufficientCapacity"
    cluster.delete("all")
    cluster.advance(5)
    assert cluster.nodes("hard") == {"n7"}


@pytest.mark.parametrize("event", ["rollback", "restart", "resubmission"])
def test_a_long_search_that_is_forgotten_does_no_harm(event):
    cluster = hard_gang()
    if event == "rollback":
        cluster.planner._store.damaged = True
    elif event == "restart":
        cluster.restart()
    else:
        cluster.delete("hard")
        cluster.submit("hard", 1, template="hard")
    cluster.advance(10)
    assert cluster.nodes("hard") == {"n7"} and len(cluster.jobs["hard"].starts) == 1


def test_a_command_makes_the_long_search_itself():
    cluster = VirtualCluster(*gpu_nodes(2, dra=True), costly("hard", "GPU-n0-1", rows=90))
    cluster.planner._schedule_from = cluster.now + 100
    cluster.submit("hard", 1, template="hard")
    assert forecast(cluster.world, "hard", cluster.now).admission is None
    assert forecast(cluster.world, "hard", cluster.now, thoroughly=True).admission


@pytest.mark.parametrize("seconds", [60, 0])
def test_the_worker_process_answers_or_is_ended(seconds, monkeypatch):
    monkeypatch.setattr(search_worker, "LONGEST_SECONDS", seconds)
    cluster, ended = hard_gang(), []
    cluster._agenda.clear()
    asyncio.run(search_worker.SearchWorker().run(cluster.long_searches[0], ended.append))
    assert isinstance(ended[0].findings.answer, Placed) == bool(seconds)
    cluster.post(ended[0])
    cluster.advance(0.1)
    assert bool(cluster.running("hard")) == bool(seconds)
    cluster.advance(10)
    assert cluster.nodes("hard") == {"n7"}


def tight_packing(seed, nodes, **pod_spec):
    """Three pods for each node of 10 CPUs, which fill it in few ways."""
    rng, sizes = random.Random(seed), []
    for _ in range(nodes):
        first, second = rng.randrange(2700, 3700), rng.randrange(2700, 3700)
        sizes += [first, second, 9990 - first - second]
    return [role(f"r{n}", 1, cpu=f"{size}m", **pod_spec) for n, size in enumerate(sizes)]


def test_a_search_for_victims_is_bounded_by_what_its_trials_cost():
    cluster = counting(VirtualCluster(*(make.node(f"n{n}", cpu="10") for n in range(12))))
    for n in range(60):
        cluster.submit(f"low{n}", 1, cpu="2", preemptible=True, settle=False)
    cluster.advance(5)
    cluster.submit("urgent", roles=tight_packing(0, 10, priority=100))
    cluster.advance(10)
    assert cluster.running("urgent") and cluster.longest_pass() < STEPS_IN_A_SECOND * 0.7


def test_a_pause_is_only_for_the_namespace_that_caused_it():
    cluster = fleet(*(costly(f"t{n}", "none") for n in range(5)))
    moderate = costly("moderate", "GPU-n7-3", rows=4)
    cluster.apply(moderate | {"metadata": {"name": "moderate", "namespace": "other"}})
    for n in range(5):
        cluster.submit(f"t{n}", 1, template=f"t{n}", settle=False)
    cluster.submit("moderate", 1, template="moderate", namespace="other")
    assert cluster.nodes("moderate") == {"n7"}


def test_pending_pods_with_costly_selectors_do_not_slow_a_recheck():
    cluster = fleet()
    for n in range(20):
        claim = make.claim(f"c{n}") | {"spec": costly(f"c{n}", "none")["spec"]["spec"]}
        pod = make.pod(f"p{n}", resourceClaims=[{"name": "gpu", "resourceClaimName": f"c{n}"}])
        cluster.apply(claim, pod)
    cluster.submit("easy", 1, template="gpu1")
    cluster.advance(20)
    assert cluster.running("easy") and cluster.longest_pass() < STEPS_IN_A_SECOND / 10
