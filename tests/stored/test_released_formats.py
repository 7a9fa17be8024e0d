"""What release 0.1 stored opens whole. Its own code wrote the JSON files here, with every field set."""

import base64
import gzip
import json
from pathlib import Path

import pytest

from tests.support.objects import manifest
from tutti.cli.gangs import evidence_bundle
from tutti.cluster.evidence import store
from tutti.cluster.files import read_documents
from tutti.model.fleet import fleet_objects, parse_fleet
from tutti.model.group import PodGroup
from tutti.model.queue import Queue

HERE = Path(__file__).parent
KINDS = {"podgroup-v1alpha1": PodGroup, "queue-v1alpha1": Queue}


def stored(name):
    return json.loads((HERE / f"{name}.json").read_text())


def like(old, new):
    """`new`, less the keys that `old` lacks: a later release may add fields, but not lose or change one."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: like(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(like, old, new))
    return new


@pytest.mark.parametrize("name", KINDS)
def test_the_model_keeps_every_field(name):
    raw = stored(name)
    value = KINDS[name].from_json(raw)
    assert like(raw["spec"], value.spec.to_json()) == raw["spec"]
    assert like(raw["status"], value.status.to_json()) == raw["status"]


async def restore(plane, raw):
    body = manifest(raw["apiVersion"], raw["kind"], raw["metadata"]["name"], spec=raw["spec"])
    await plane.apply(body)
    return await plane.patch(body, {"status": raw["status"]}, "status")


async def test_the_crds_accept_and_keep_every_field(plane):
    for raw in map(stored, KINDS):
        kept = await restore(plane, raw)
        for part in ("spec", "status"):
            assert like(raw[part], kept[part]) == raw[part]


async def test_evidence_of_format_1_is_read_whole(plane):
    group, config_map = stored("podgroup-v1alpha1"), stored("evidence-1")
    await plane.apply(
        manifest(
            "v1",
            "ConfigMap",
            config_map["metadata"]["name"],
            labels=config_map["metadata"]["labels"],
            binaryData=config_map["binaryData"],
        )
    )
    (packed,) = config_map["binaryData"].values()
    saved = json.loads(gzip.decompress(base64.b64decode(packed)))
    group["metadata"]["namespace"] = plane.namespace
    value = PodGroup.from_json(group)

    (record,) = await store.load_evidence(plane.client, value)
    assert like(saved, record) == saved
    summary = evidence_bundle.summary(evidence_bundle.assemble(value, [record], {"gitVersion": "v1.34.0"}))
    assert "train-2" in summary and "GPU-node-0-2" in summary


def test_a_fleet_of_version_1_makes_the_same_objects():
    made = list(fleet_objects(parse_fleet(read_documents(HERE / "fleet-1.yaml"))))
    expected = stored("fleet-1-objects")
    assert like(expected, made) == expected
