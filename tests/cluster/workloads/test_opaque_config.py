"""Claims whose opaque config is stored with spaces and unsorted keys, which a JSON patch would respell."""

import json

import pytest

from tests.support.objects import DRIVER, claim, claim_template, dra_nodes, gang_job, pod
from tests.support.waiting import eventually
from tutti.cluster.claim_bytes import update_claim
from tutti.cluster.client import ApiError
from tutti.model.resources import CLAIM_TEMPLATES, CLAIMS

CONFIG = [
    {"requests": ["gpu"], "opaque": {"driver": DRIVER, "parameters": {"kind": "<a>", "domainID": "d1"}}}
]


async def create_as_typed(c, resource, body):
    return await c.client.call("POST", resource.path(c.namespace), json.dumps(body, indent=2).encode())


async def test_such_a_claim_is_held_with_its_config(cluster):
    c = cluster
    await create_as_typed(c, CLAIM_TEMPLATES, claim_template("configured", config=CONFIG))
    await c.apply(*dra_nodes(1, 2), gang_job("train", 2, template="configured"))
    await c.until("train", phase="Running")
    configs = [each["status"]["allocation"]["devices"]["config"] for each in await c.items(CLAIMS)]
    assert [config[0]["opaque"] for config in configs] == [CONFIG[0]["opaque"]] * 2


async def test_a_gang_can_share_such_a_claim_that_the_scheduler_allocated(cluster):
    c = cluster
    shared = await create_as_typed(c, CLAIMS, claim("shared", config=CONFIG))
    await c.apply(*dra_nodes(1, 1), pod("first", claim="shared"))
    await eventually(lambda: c.recorder.running("first"))
    await c.apply(gang_job("train", 2, claim="shared"))
    await c.until("train", phase="Running")
    assert len((await c.get(shared))["status"]["reservedFor"]) == 3


async def test_an_update_changes_only_what_is_asked_and_only_that_version(cluster):
    c, body = cluster, claim("a", config=CONFIG)
    body["metadata"] |= {"annotations": {"kept": "é" * 200, "dropped": "1"}, "finalizers": ["example.com/a"]}
    made = await create_as_typed(c, CLAIMS, body)
    guard = {key: made["metadata"][key] for key in ("uid", "resourceVersion")}
    change = guard | {"finalizers": [], "annotations": {"dropped": None, "added": "2"}}
    metadata = (await update_claim(c.client, await c.path(made), change))["metadata"]
    assert metadata["annotations"] == {"kept": "é" * 200, "added": "2"} and "finalizers" not in metadata
    with pytest.raises(ApiError) as refusal:
        await update_claim(c.client, await c.path(made), change)
    assert refusal.value.status == 409
