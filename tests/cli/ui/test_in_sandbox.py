"""The pages on a real control plane, with the rights of an administrator and of a tenant."""

import asyncio
import json
import signal
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import objects
from tests.support.commands import store_group, tenant, tutti
from tests.support.relay import Relay
from tests.support.ui import fetch, make_busy, page_of_cluster
from tests.support.waiting import eventually
from tutti.cli.ui import follower


async def eventually_has(address, text):
    async def has():
        return text in (page := (await fetch(address)).page) and page

    return await eventually(has, f"{address} has {text}")


@pytest.mark.browser
async def test_each_view_of_a_cluster_that_is_empty_and_then_busy(cluster, browser):
    here = cluster.namespace
    async with page_of_cluster(cluster.kubeconfig) as (address, _):
        empty = {"queues": "no Queues", "gangs": "no gangs", "reservations": "Nothing is", "": "no GPUs"}
        await browser.open(f"{address}report?namespace={here}")
        await browser.shows("#period", "No gangs")
        for view, words in empty.items():
            await browser.open(address + view)
            await browser.shows(".empty", words)

        await make_busy(cluster)
        # The page that was opened on the empty cluster has followed by itself.
        counts = "[...document.querySelectorAll('.states strong')].map(e => e.textContent).join()"
        await browser.until(f"{counts} == '16,6,4,14,4,0,4'")
        total = (await tutti(cluster, "inventory", "-o", "json")).data["total"]
        assert [total[each] for each in ("held", "stranded", "free", "unhealthy")] == [26, 6, 18, 4]
        assert await browser.texts(".rack h2 a") == ["h100-rack-0", "h100-rack-1", "l40s-rack-0"]

        await browser.open(address + "nodes/l40s-1")
        await browser.shows("#devices tbody tr", f"4 stalled 4 free {here}/embedder")

        await browser.open(address + "queues")
        await browser.shows("#queue-research", "research 2 1 gpu.nvidia.com devices 14 16 20")
        await browser.shows("#queue-product tr", "nvidia.com/gpu on l40s 4 borrowed 12 8 -")
        await browser.shows("#queue-product .budget", "5,000")

        await browser.open(address + "gangs?queue=research")
        assert await browser.texts("#waiting tbody th") == [f"{here}/translator"]
        await browser.shows("#waiting .tag", "Reserved")
        await browser.shows("#waiting td.tight", "in ")
        await browser.shows("#running .tag", "Stranded")

        await browser.open(f"{address}gangs/{here}/sweep")
        await browser.shows("#explain .bullet", f"{here}/ranker ends")
        said = (await tutti(cluster, "explain", "sweep")).out.splitlines()
        printed = [line.removeprefix("  - ").partition(",")[0] for line in said if line.startswith("  - ")]
        assert [each.partition(",")[0] for each in await browser.texts("#explain .bullet")] == printed
        await browser.shows("#attempt-1 tr", "Preempted")
        assert await browser.texts("#attempt-2 tbody th") == ["Submitted", "(waiting)"]
        await browser.shows("#decisions tr", f"Preempted for {here}/ranker")

        await browser.open(f"{address}gangs/{here}/sweep/evidence")
        await browser.shows("#evidence", "Stopped (Preempted)")
        bundle = json.loads((await fetch(f"{address}gangs/{here}/sweep/evidence.json")).page)
        assert bundle["attempts"][0]["podCount"] == 2

        await browser.open(address + "reservations")
        await browser.shows("#calendar .entry", "firmware")
        await browser.shows("#reservations tr", "firmware Active")

        await browser.open(f"{address}report?since=1h&rate=2&namespace={here}")
        await browser.shows("#period", "6 gangs")
        await browser.shows("#evictions tr", f"{here}/sweep")
        assert sorted(await browser.texts("#by-queue tbody th")) == ["product", "speech", "vision"]
        assert await browser.texts("#trend .bar") and await browser.texts("#cost strong")


async def test_a_job_that_tutti_only_observes_is_stranded_on_the_map(plane):
    await plane.apply(objects.node("only", gpus=4), objects.job("train", 6, gpus=1))
    async with page_of_cluster(plane.kubeconfig, grace_period="1s") as (address, _):
        await eventually_has(address + "gpus", 'title="only: 4 stranded')
        await eventually_has(address + "gangs", "observed Job.batch")
        await eventually_has(f"{address}gangs/{plane.namespace}/train", "Tutti would have kept it waiting")
        await eventually_has(address + "queues", 'id="queue-default"')


async def test_a_page_is_answered_without_listing_the_cluster(plane, monkeypatch):
    await plane.apply(objects.node("first", gpus=4))
    async with page_of_cluster(plane.kubeconfig) as (address, client):
        listed, pages = [], client.pages
        monkeypatch.setattr(
            client, "pages", lambda path, **params: listed.append(path) or pages(path, **params)
        )
        await plane.apply(objects.node("second", gpus=4))
        await store_group(plane, "train", {"reason": "Backoff"})
        await eventually_has(address + "gpus", "second: 4 free")
        await eventually_has(address + "gangs", "Backoff")
        for view in ("queues", "reservations", "nodes/first"):
            assert (await fetch(address + view)).status == 200
        assert listed == []


@pytest.mark.parametrize("verbs", [("get", "list", "watch"), ("list",)])
async def test_a_tenant_sees_only_their_namespace(plane, monkeypatch, verbs):
    monkeypatch.setattr(follower, "RELIST_SECONDS", 0.1)
    other = await plane.new_namespace()
    await plane.apply(objects.node("private-node", gpus=4), objects.queue("private-queue"))
    await store_group(plane, "private-gang", {}, namespace=other)
    kubeconfig = await tenant(plane, *verbs)

    async def may_list():
        return (await tutti(plane, "list", kubeconfig=kubeconfig, code=None)).code == 0

    await eventually(may_list)
    async with page_of_cluster(kubeconfig) as (address, _):
        await store_group(plane, "mine", {"reason": "InsufficientCapacity", "message": "Only 4 of 8 fit."})
        expected = {
            "": f"{plane.namespace}/mine",
            "gpus": "You may not list nodes",
            "nodes/any": "You may not list nodes",
            "queues": "You may not list queues",
            "reservations": "You may not list reservations",
            f"gangs/{plane.namespace}/mine": "recorded answer",
            f"gangs/{plane.namespace}/mine/evidence": "ask an administrator",
            f"gangs/{other}/any": f"only the gangs of namespace {plane.namespace}",
            "report": f"1 gang in namespace {plane.namespace}",
        }
        for view, words in expected.items():
            page = await eventually_has(address + view, words)
            assert "private" not in page and "out of reach" not in page

    said = await tutti(plane, "ui", "-n", other, kubeconfig=kubeconfig, code=2)
    assert f"neither PodGroups nor pods in namespace {other}" in said.err


async def test_the_command_says_when_the_cluster_is_out_of_reach_and_recovers(plane, tmp_path):
    await plane.apply(objects.node("first", gpus=4))
    config = yaml.safe_load(Path(plane.kubeconfig).read_text())
    cluster = config["clusters"][0]["cluster"]
    endpoints = [("127.0.0.1", int(cluster["server"].rpartition(":")[2]))]
    async with Relay("127.0.0.1", 0, lambda: endpoints) as relay:
        cluster["server"] = f"https://127.0.0.1:{relay.port}"
        (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))
        command = ("-m", "tutti", "ui", "--kubeconfig", str(kubeconfig))
        process = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=-1, stderr=-1)
        try:
            address = (await process.stdout.readline()).decode().strip()
            assert "first: 4 free" in (await fetch(address)).page

            server = endpoints.pop()
            await relay.hang_up()
            assert "first: 4 free" in await eventually_has(address, "The cluster is out of reach")
            assert "no answer from" in (await tutti(plane, "ui", kubeconfig=kubeconfig, code=2)).err

            await plane.apply(objects.node("second", gpus=4))
            endpoints.append(server)
            await eventually_has(address, "second: 4 free")

            async def is_back():
                return 'class="alert">' not in (await fetch(address)).page

            await eventually(is_back)
        finally:
            process.send_signal(signal.SIGINT)
            _, complaints = await process.communicate()
        assert process.returncode == 0 and b"Traceback" not in complaints
