"""Saving and reading evidence, against the real API server."""

import base64
import gzip
import json
import os
from dataclasses import replace

import pytest

from tests.support.commands import tutti
from tests.support.objects import dra_nodes, manifest, pod, pod_group
from tests.support.waiting import eventually
from tutti.cluster.client import Client
from tutti.cluster.evidence import expiry, store
from tutti.model.gang import Gang
from tutti.model.group import PodGroup
from tutti.model.pods import Pod
from tutti.model.resources import CONFIG_MAPS, PODS
from tutti.sandbox.behaviour import Behaviour
from tutti.sandbox.pod_status import Stage

SECRET = "not-for-the-bundle"


def in_attempt(gang, attempt):
    return replace(
        gang, group=replace(gang.group, status=gang.status.model_copy(update={"attempt": attempt}))
    )


@pytest.fixture
async def empty(plane):
    (raw,) = await plane.apply(pod_group("train", 3))
    return Gang(PodGroup.from_json(raw), ())


@pytest.fixture
async def gang(plane, empty):
    """Three pods with a GPU each, of which the last cannot pull its image."""
    stuck = Behaviour(stall=Stage.IMAGE_PULL)
    plane.kubelet.behaviour = lambda raw: stuck if raw["metadata"]["name"] == "train-2" else None
    pods = [pod(f"train-{index}", group="train", template="gpu") for index in range(3)]
    for each in pods:
        each["spec"]["containers"][0]["env"] = [{"name": "HF_TOKEN", "value": SECRET}]
    await plane.apply(*dra_nodes(1, 3))
    await plane.kubectl("apply", "-f", "-", stdin="\n".join(map(json.dumps, pods)))

    async def settled():
        found = replace(empty, pods=tuple(map(Pod.from_json, await plane.items(PODS))))
        return len(found.running) == 2 and found.pods[2].progress.waiting and found

    return await eventually(settled)


async def test_evidence_outlives_the_pods_and_holds_no_environment_value(plane, gang, tmp_path):
    subject = {"kind": "Pod", "namespace": plane.namespace, "name": "train-2", "uid": gang.pods[2].uid}
    warning = {"type": "Warning", "reason": "Failed", "message": f"\x1b[2Jno login with {SECRET}"}
    await plane.apply(
        manifest("v1", "Event", "ours", involvedObject=subject, **warning),
        manifest("v1", "Event", "namesake", involvedObject={**subject, "uid": "other"}, reason="Earlier"),
    )
    assert await store.save_evidence(plane.client, gang, [], {"holdDevices": True})
    await plane.delete(*(pod(each.name) for each in gang.pods))
    await eventually(lambda: not plane.recorder.pods("train"))
    assert await store.save_evidence(plane.client, replace(gang, pods=()), [], {})

    (record,) = await store.load_evidence(plane.client, gang.group)
    first = record["members"][0]
    assert (first["name"], first["member"], first["qosClass"]) == ("train-2", False, "BestEffort")
    assert sorted(device["uuid"] for device in record["devices"]) == [f"GPU-node-0-{i}" for i in range(3)]
    assert [len(record[key]) for key in ("pods", "claims", "nodes", "gaps")] == [3, 3, 1, 0]
    assert record["events"][0]["reason"] == "Failed"
    assert "Earlier" not in [event["reason"] for event in record["events"]]
    assert record["settings"] == {"holdDevices": True}
    assert record["versions"]["kubernetes"].startswith("v1.")

    done = await plane.tutti("evidence", "train", "--dir", tmp_path / "bundle")
    assert done.returncode == 0, done.stderr
    assert "train-2" in done.stdout and "GPU-node-0-2" in done.stdout and "\x1b" not in done.stdout
    assert (tmp_path / "bundle/summary.txt").read_text() == done.stdout
    written = "".join(path.read_text() for path in (tmp_path / "bundle").rglob("*.*"))
    assert "HF_TOKEN" in written and SECRET not in written

    await plane.delete(pod_group("train", 3))

    async def after_sweep(now):
        stored = [raw["metadata"] for raw in await plane.items(CONFIG_MAPS, labelSelector=store.LABEL)]
        await expiry.sweep(plane.client, stored, (), now)
        return await tutti(plane, "evidence", "train", code=None)

    await after_sweep(1000)
    kept = (await after_sweep(999 + expiry.KEPT_SECONDS)).out
    assert "It has been deleted" in kept and "GPU-node-0-2" in kept
    assert "no gang train" in (await after_sweep(1000 + expiry.KEPT_SECONDS)).err


async def test_a_live_attempt_is_read_as_it_stands_and_no_other_file_is_overwritten(plane, gang, tmp_path):
    done = await plane.tutti("evidence", "train", "-o", "json")
    (record,) = json.loads(done.stdout)["attempts"]
    assert record["live"] and len(record["devices"]) == 3 and SECRET not in done.stdout
    (tmp_path / "summary.txt").write_text("mine")
    done = await plane.tutti("evidence", "train", "--dir", tmp_path)
    assert done.returncode == 2 and "summary.txt exists" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


async def test_a_huge_gang_keeps_its_missing_member_within_the_size_limit(plane, gang):
    healthy = [replace(gang.pods[0], name=f"a-{index}", uid=os.urandom(96).hex()) for index in range(20_000)]
    await store.save_evidence(plane.client, replace(gang, pods=(*healthy, gang.pods[2])), [], {})
    (stored,) = await plane.items(CONFIG_MAPS, labelSelector=store.LABEL)
    assert len(base64.b64decode(stored["binaryData"][store.KEY])) <= store.MAX_BYTES
    (record,) = await store.load_evidence(plane.client, gang.group)
    assert record["podCount"] == 20_001
    assert record["members"][0]["name"] == record["pods"][0]["metadata"]["name"] == "train-2"
    assert any("members was shortened" in gap for gap in record["gaps"])


async def test_the_first_and_the_latest_attempts_are_kept(plane, empty):
    for attempt in (2, 3, 5, 6, 9, 10, 11, 11):
        await store.save_evidence(plane.client, in_attempt(empty, attempt), [], {})
    records = await store.load_evidence(plane.client, empty.group)
    assert [record["attempt"] for record in records] == [2, 6, 9, 10, 11]


async def test_a_lasting_refusal_does_not_hold_up_the_release(plane, empty):
    async with await Client.connect(str(plane.sandbox.user_kubeconfig("nobody"))) as client:
        assert await store.save_evidence(client, empty, [], {}) is False


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"text", "is damaged"),
        (gzip.compress(b'{"format": 1, "attempt": "../x"}'), "is damaged"),
        (gzip.compress(b'{"format": 2}'), "has format 2"),
    ],
    ids=["not gzip", "wrong shape", "later format"],
)
async def test_an_unreadable_record_is_named_and_the_others_are_read(plane, empty, content, cause):
    await store.save_evidence(plane.client, empty, [], {})
    data = {store.KEY: base64.b64encode(content).decode()}
    await plane.apply(manifest("v1", "ConfigMap", "odd", labels={store.LABEL: empty.uid}, binaryData=data))
    told = []
    assert len(await store.load_evidence(plane.client, empty.group, told.append)) == 1
    assert len(told) == 1 and told[0].startswith(f"ConfigMap odd {cause}")
