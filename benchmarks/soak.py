"""The long fault runs of `make soak`. They are run by pytest, and print their figures.

SOAK_SEED picks the seed, and SOAK_SCALE shortens or lengthens every run. SOAK_PACE is the mean of the
seconds between the actions of a day on the control plane: raise it on a slow or busy machine.
"""

import asyncio
import itertools
import os
import random
import statistics
import time
from collections import Counter
from pathlib import Path

import pytest

from tests.support.chaos import Chaos, for_a_while
from tests.support.cluster import Stage
from tests.support.days.real import RealDay
from tests.support.days.virtual import VirtualDay
from tests.support.objects import dra_nodes, gang_job, pod, priority_class
from tests.support.proxy import proxied_stage
from tests.support.racing import run_races
from tests.support.traffic import BRIEFLY
from tests.support.weeks import Week
from tutti.sandbox.plane import Options

SEED = int(os.environ.get("SOAK_SEED", "1"))
SCALE = float(os.environ.get("SOAK_SCALE", "1"))
PACE = float(os.environ.get("SOAK_PACE", "2"))
pytestmark = pytest.mark.timeout(0)


async def test_every_fault():
    async with proxied_stage() as (stage, proxy), stage.test(operator=True) as cluster:
        cluster.proxy = proxy
        chaos = Chaos(cluster, SEED)
        try:
            await chaos.run(for_a_while(random.Random(SEED), 300 * SCALE))
            await chaos.check()
        finally:
            Path("build").mkdir(exist_ok=True)
            Path("build/soak-operator.log").write_text(chaos.log())
        print(f"\njobs: {dict(chaos.traffic.jobs)}, evictions: {chaos.traffic.evictions}")
        print(f"faults: {dict(chaos.faults)}")


def test_days_in_virtual_time():
    tally, seeds = Counter(), range(SEED, SEED + max(1, round(64 * SCALE)))
    for seed in seeds:
        day = VirtualDay(seed).play(hours=3)
        assert (day.checks.violations, day.unfinished) == ([], {}), f"seed {seed}"
        tally += day.checks.tally
    print(f"\n{len(seeds)} days: {dict(tally)}")


def test_weeks_under_random_queue_trees():
    reclaims, seeds = 0, range(SEED, SEED + max(1, round(12 * SCALE)))
    for seed in seeds:
        week = Week(seed).play()
        assert week.violations == [], f"seed {seed}"
        reclaims += week.reclaims
    print(f"\n{len(seeds)} weeks: {reclaims} evictions for another queue")


@pytest.mark.parametrize("seed", [SEED, SEED + 1])
async def test_a_day_on_the_control_plane(seed):
    async with proxied_stage() as (stage, proxy), stage.test(operator=True) as cluster:
        cluster.proxy = proxy
        try:
            day = await RealDay(cluster, seed, PACE).play(300 * SCALE)
        finally:
            Path("build").mkdir(exist_ok=True)
            Path(f"build/soak-day-{seed}.log").write_text(cluster.operator.log())
        print(f"\nseed {seed}: {dict(day.checks.tally)}")
        assert (day.checks.violations, day.unfinished) == ([], {})
        assert day.checks.tally["evictions"] and day.checks.tally["edits of a running service"]
        assert "Traceback" not in cluster.operator.log()


@pytest.mark.parametrize("scheduler_qps", [1000, 50])
async def test_races_at_equal_priority(scheduler_qps):
    async with (
        Stage.open(Options(scheduler_qps=scheduler_qps)) as stage,
        stage.test(operator=True) as cluster,
    ):
        tally = await run_races(cluster, round(1000 * SCALE), lanes=8, seed=SEED)
    print(f"\nscheduler at {scheduler_qps} requests a second: {tally}")
    assert not tally.repairs
    assert tally.gang_won and tally.pod_won


async def test_races_with_a_pod_of_higher_priority():
    async with Stage.open() as stage, stage.test(operator=True) as cluster:
        await cluster.apply(priority_class("high", 1000, preemptionPolicy="Never"))
        tally = await run_races(cluster, round(300 * SCALE), lanes=8, seed=SEED, priorityClassName="high")
    print(f"\nhigher priority: {tally}")
    assert tally.repairs and max(tally.repairs) < 15


async def test_memory_stays_flat_under_churn():
    async with Stage.open() as stage, stage.test(operator=True) as cluster:
        await cluster.apply(*dra_nodes(4, 8))
        deadline, numbers, samples = time.monotonic() + 1800 * SCALE, itertools.count(), []
        lanes = asyncio.gather(*(_churn(cluster, numbers, deadline) for _ in range(3)))
        while not lanes.done():
            samples.append(_resident_mib(cluster.operator.program.process.pid))
            await asyncio.wait([lanes], timeout=5)
        await lanes
    sixth = len(samples) // 6
    medians = [statistics.median(samples[part * sixth : (part + 1) * sixth]) for part in range(6)]
    print(f"\n{next(numbers)} gangs; resident MiB in each sixth of the run: {[round(m, 1) for m in medians]}")
    assert medians[-1] <= medians[1] * 1.05


async def _churn(cluster, numbers, deadline):
    """Gangs that succeed; every fifth after a cancelled attempt, and beside a foreign pod."""
    stall = {f"sandbox.tutti.dev/{key}": value for key, value in (("stall", "image-pull"), ("times", "1"))}
    while time.monotonic() < deadline:
        number = next(numbers)
        name, flaky = f"job-{number}", number % 5 == 0
        settings = {"grace-period": "1s", "backoff": "1ms", "max-retries": 20} if flaky else {}
        made = [
            gang_job(name, 4, settings, template="gpu", pod_annotations=BRIEFLY | (stall if flaky else {}))
        ]
        made += [pod(f"pod-{number}", template="gpu")] if flaky else []
        await cluster.apply(*made)
        await cluster.until(name, phase="Succeeded", timeout=300)
        await cluster.delete(*made)


def _resident_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024
