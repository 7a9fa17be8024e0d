"""History with the real operator: kills, tenants, and a database that goes down."""

import asyncio
import time

import pytest

from tests.support.commands import tutti
from tests.support.objects import gang_job, node, pod_group, role_binding
from tests.support.postgres import Postgres
from tests.support.proxy import Pause
from tests.support.waiting import eventually
from tutti.cluster.client import ApiError, Client
from tutti.cluster.history import reading
from tutti.cluster.history.batches import IN_POSTGRES, BatchStore
from tutti.cluster.history.postgres import PostgresStore
from tutti.model import names
from tutti.model.history.api import HistoryQuerySpec
from tutti.model.history.records import Selection, UsageRecord
from tutti.model.resources import HISTORY_BATCHES, HISTORY_QUERIES, NAMESPACES, PODS
from tutti.runtime.history.keeping import POSTGRES_URI
from tutti.sandbox.follow import Follower

# The documented margin is the time until Tutti sees a change, which a loaded machine stretches.
MARGIN_SECONDS = 3


async def stored(cluster):
    found = await BatchStore(cluster.client).usage(Selection(namespace=cluster.namespace))
    return {record.gang: record for record in found.records}


async def report(cluster, *flags, **options):
    data = (await tutti(cluster, "report", "-o", "json", *flags, **options)).data
    return data, {job["name"]: job for job in data["jobs"]}


@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
async def test_a_kill_at_a_write_of_history_neither_loses_nor_doubles_time(tapped, after):
    """Of three gangs, one has finished, one runs on, and one is deleted while the operator is down."""
    bound, ended = {}, {}

    def note(pod, gone):
        key = pod["metadata"]["labels"][names.POD_GROUP], pod["metadata"]["uid"]
        if pod["spec"].get("nodeName"):
            bound.setdefault(key, time.time())
        if gone or pod["status"].get("phase") == "Succeeded":
            ended.setdefault(key, time.time())

    async def succeed(name):
        for pod in tapped.recorder.running(name):
            await tapped.kubelet.finish(pod)
        await tapped.until(name, phase="Succeeded")

    async def all_are(*phases):
        return [record.phase for _, record in sorted((await stored(tapped)).items())] == list(phases)

    pods = Follower(tapped.client, PODS, note)
    await pods.list()
    following = asyncio.create_task(pods.run())
    try:
        jobs = [gang_job(name, 2, gpus=4) for name in ("a-finished", "b-deleted", "c-running")]
        await tapped.apply(node("n", gpus=24), *jobs)
        await eventually(lambda: all_are("Running", "Running", "Running"))
        await asyncio.sleep(MARGIN_SECONDS - 1)
        tapped.proxy.intercept = pause = Pause(lambda write: write.kind == "post historybatches", after=after)
        await succeed("a-finished")
        await pause.wait()
        tapped.operator.kill()
        await tapped.delete(jobs[1])
        await eventually(lambda: not tapped.recorder.pods("b-deleted"))
        await tapped.operator.start()
        await succeed("c-running")
        await tapped.delete(jobs[0], jobs[2])
        await eventually(lambda: all_are("Succeeded", "Deleted", "Succeeded"))
    finally:
        following.cancel()

    _, billed = await report(tapped)
    for name, job in billed.items():
        counted = sum(4 * (ended[key] - at) for key, at in bound.items() if key[0] == name)
        # The Lease, which says until when the operator ran, is renewed every 2 seconds.
        margin = 8 * (MARGIN_SECONDS + 2 * (name == "b-deleted"))
        assert job["heldGpuHours"] * 3600 == pytest.approx(counted, abs=margin)
    assert len(billed) == 3


async def test_a_tenant_reads_their_own_history_and_changes_none(tapped):
    other = await tapped.new_namespace()
    tenant = role_binding("admin", {"kind": "User", "name": "ann"}, namespace=tapped.namespace)
    await tapped.apply(node("n", gpus=2), tenant)
    ann = tapped.sandbox.user_kubeconfig("ann", namespace=tapped.namespace)
    forged = {"metadata": {"annotations": {names.SUBMITTED_BY: "bob"}}}
    mine, written = gang_job("mine", 1, gpus=1), pod_group("written", 1)
    async with await Client.connect(str(ann)) as client:
        await eventually(lambda: tutti(tapped, "list", kubeconfig=ann))
        for body in (mine, written):
            body["metadata"].setdefault("annotations", {}).update(forged["metadata"]["annotations"])
            await client.call("POST", (await tapped.path(body)).rpartition("/")[0], body)
        changed = await client.patch(await tapped.path(mine), forged)
        assert changed["metadata"]["annotations"][names.SUBMITTED_BY] == "ann"
        await tapped.apply(gang_job("theirs", 1, gpus=1, namespace=other))
        await tapped.until("mine", phase="Running")
        await tapped.until("theirs", namespace=other, phase="Running")
        await tapped.delete(mine, written)
        await tapped.client.delete(NAMESPACES.path(name=other))

        async def both_are_closed():
            return [record.phase for record in (await stored(tapped)).values()] == ["Deleted"] * 2

        await eventually(both_are_closed)
        data, jobs = await report(tapped, kubeconfig=ann)
        assert data["complete"] and {name: job["submitter"] for name, job in jobs.items()} == {
            "mine": "ann",
            "written": "ann",
        }
        said = await tutti(tapped, "history", kubeconfig=ann)
        assert "by ann" in said.out and "Deleted" in said.out and "theirs" not in said.out
        await tutti(tapped, "report", "-n", other, kubeconfig=ann, code=2)
        assert list((await report(tapped, "-n", other))[1]) == ["theirs"]

        for method in ("GET", "DELETE", "POST"):
            with pytest.raises(ApiError, match="forbidden"):
                await client.call(method, HISTORY_BATCHES.path(), {} if method == "POST" else None)
        with pytest.raises(ApiError, match="forbidden"):
            await client.items(HISTORY_QUERIES, "kube-system")

        spec = HistoryQuerySpec(subject="Usage", namespace=other)
        query = await reading._create(client, tapped.namespace, spec)
        answer = await reading._follow(client, query["metadata"], UsageRecord)
        assert {record.namespace for record in answer.records} == {tapped.namespace}


@pytest.mark.postgres
async def test_gangs_start_while_postgres_is_down_and_their_records_follow(tapped):
    async def shows(metric, test):
        return test(await tapped.operator.metric(f"tutti_history_{metric}"))

    async with Postgres.open() as server:
        await tapped.operator.restart(env={POSTGRES_URI: server.uri()})
        await eventually(lambda: tapped.client.get(HISTORY_BATCHES.path(name=IN_POSTGRES)))
        await server.stop()
        await tapped.apply(node("n", gpus=2), job := gang_job("train", 2, gpus=1))
        await tapped.until("train", phase="Running")
        data, jobs = await report(tapped)
        assert not data["complete"] and list(jobs) == ["train"]
        await tapped.delete(job)
        await eventually(lambda: shows("failing", bool))
        assert await shows("backlog", bool)

        await server.start()

        async def is_stored():
            found = await PostgresStore(server.uri()).usage(Selection(namespace=tapped.namespace))
            return [record.phase for record in found.records] == ["Deleted"]

        await eventually(is_stored)
        data, jobs = await report(tapped)
        assert data["complete"] and jobs["train"]["heldGpuHours"] > 0
        assert "train" in (await tutti(tapped, "report")).out
        await eventually(lambda: shows("failing", lambda value: value == 0))
        assert server.uri() not in tapped.operator.log()
        tapped.operator.kill()
