"""The short, seeded part of `make soak`, and faults that it does not inject."""

from tests.support.chaos import QUICK_FAULTS, Chaos
from tests.support.invariants import holds
from tests.support.objects import dra_nodes, gang_job
from tests.support.proxy import failure
from tests.support.racing import run_races
from tests.support.waiting import consistently, eventually
from tutti.cluster.lease import LEASE_NAME
from tutti.model.resources import LEASES
from tutti.runtime.protocol.fence import fence_problem
from tutti.runtime.startup import LOCAL_NAMESPACE
from tutti.sandbox.pod_status import Stage

# Python imports this at start. The search keeps the interpreter busy for as long as the file exists.
ENDLESS_SEARCH = """
from pathlib import Path
from tutti.fit.simulator import Simulator

place, flag = Simulator.place, Path(__file__).with_name("searching")

def place_slowly(self, demand, *budget):
    if demand.pods[0].gang == "hard":
        Simulator.place = place
        flag.touch()
        while flag.exists():
            sum(step for step in range(100_000))
    return place(self, demand, *budget)

Simulator.place = place_slowly
"""


async def test_jobs_run_to_their_end_through_failing_writes_and_watches(tapped):
    chaos = Chaos(tapped, seed=1)

    await chaos.run([*QUICK_FAULTS, "kill_operator", *QUICK_FAULTS[:2]])

    await chaos.check()
    assert chaos.traffic.jobs["healthy"] and chaos.traffic.evictions and chaos.faults["lost answer"]


async def test_no_race_with_a_pod_of_equal_priority_starts_a_gang_in_part(cluster):
    tally = await run_races(cluster, 24, lanes=4, seed=1)

    assert not tally.repairs


async def test_writes_that_time_out_and_land_much_later_do_no_harm(tapped):
    recorder, timed_out, late = tapped.recorder, set(), []

    async def delay_the_first_of_each_kind(write):
        if write.kind in timed_out:
            return await write.send()
        timed_out.add(write.kind)
        late.append(write)
        return failure(504)

    async def land_once_it_runs(attempt):
        await tapped.until("train", phase="Running", attempt=attempt)
        deleted = len(recorder.deleted())
        while late:
            await late.pop().send()
        await consistently(lambda: len(recorder.deleted()) == deleted and not holds(recorder), seconds=2)
        await tapped.until("train", phase="Running", attempt=attempt)
        assert len(recorder.devices_held()) == 2

    settings = {"backoff": "10ms", "policies": '[{"event": "PodFailed", "action": "Restart"}]'}
    await tapped.apply(*dra_nodes(1, 2))
    tapped.proxy.intercept = delay_the_first_of_each_kind
    await tapped.apply(gang_job("train", 2, settings, template="gpu"))
    await land_once_it_runs(attempt=1)
    await tapped.kubelet.stall(recorder.running()[0], Stage.CRASH_LOOP)
    await land_once_it_runs(attempt=2)

    assert timed_out >= {"allocate", "nominate", "commit", "ungate", "releasing", "suspend", "resume"}


async def test_webhooks_answer_and_the_lease_is_renewed_during_a_search(tapped, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(ENDLESS_SEARCH)
    searching = tmp_path / "searching"
    await tapped.operator.start(env={"PYTHONPATH": str(tmp_path)})
    await tapped.apply(*dra_nodes(1, 2), gang_job("hard", 1, template="gpu"))
    await eventually(searching.exists)

    async def renewed_at():
        return (await tapped.client.get(LEASES.path(LOCAL_NAMESPACE, LEASE_NAME)))["spec"]["renewTime"]

    before = await renewed_at()
    await tapped.apply(gang_job("easy", 1, template="gpu"))
    await eventually(lambda: tapped.recorder.gated("easy"))
    assert await fence_problem(tapped.client, tapped.namespace) == ""

    async def is_renewed():
        return await renewed_at() > before

    await eventually(is_renewed)
    searching.unlink()
    for name in ("hard", "easy"):
        await tapped.until(name, phase="Running")
