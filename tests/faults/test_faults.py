"""The short, seeded part of `make soak`."""

from tests.support.chaos import QUICK_FAULTS, Chaos
from tests.support.racing import run_races


async def test_jobs_run_to_their_end_through_failing_writes_and_watches(tapped):
    chaos = Chaos(tapped, seed=1)

    await chaos.run([*QUICK_FAULTS, "kill_operator", *QUICK_FAULTS[:2]])

    await chaos.check()
    assert chaos.jobs["healthy"] and chaos.faults["lost answer"]


async def test_no_race_with_a_pod_of_equal_priority_starts_a_gang_in_part(cluster):
    tally = await run_races(cluster, 24, lanes=4, seed=1)

    assert not tally.repairs
    assert tally.gang_won + tally.pod_won == 24
