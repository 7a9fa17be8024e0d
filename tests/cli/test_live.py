"""Commands against a running operator."""

import json
from pathlib import Path

from tests.support.commands import tenant, tutti
from tests.support.objects import dra_nodes, gang_job, job, priority_class, queue
from tests.support.waiting import eventually
from tutti.model import names
from tutti.model.resources import POD_GROUPS


async def test_explain_shows_each_user_what_they_may_see(cluster):
    await cluster.apply(
        *dra_nodes(2, 4), gang_job("other", 2, template="gpu"), job("plain", 2, template="gpu")
    )
    await cluster.until("other", phase="Running")
    await eventually(lambda: len(cluster.recorder.running("plain")) == 2)
    await cluster.apply(gang_job("train", 8, template="gpu"))
    await cluster.until("train", reason="InsufficientCapacity", blockedBy=["other"])

    analysis = (await tutti(cluster, "explain", "train", "-o", "json")).data["analysis"]
    assert {(h["job"].partition("/")[2], h["kind"]) for h in analysis["holders"]} == {
        ("other", "gang"),
        ("plain", "Job"),
    }
    assert [(each["kind"], each["starts"]) for each in analysis["suggestions"]] == [
        (kind, True) for kind in ("JobsEnd", "LowerMinimum", "MoreNodes")
    ]

    reader = await tenant(cluster, "get", "list", resources=["*"], groups=["*"])
    text = (await tutti(cluster, "explain", "train", kubeconfig=reader)).out
    assert "4 of 8" in text and "held by: other." in text and "may not list nodes" in text
    assert "would start" not in text and "plain" not in text
    manifest = Path(__file__).parents[2] / "examples/getting-started/train.yaml"
    assert "--fleet" in (await tutti(cluster, "fit", "-f", manifest, kubeconfig=reader, code=2)).err
    assert "nodes" in (await tutti(cluster, "inventory", kubeconfig=reader, code=2)).err

    # The suggestion is true of the real cluster too.
    minimum = analysis["suggestions"][1]["minMember"]
    await cluster.patch(job("train", 8), {"metadata": {"annotations": {names.MIN_MEMBER: str(minimum)}}})
    await cluster.until("train", phase="Running")
    assert "is Running" in (await tutti(cluster, "explain", "train")).out


async def test_fit_foresees_an_eviction_and_approve_lets_it_happen(cluster):
    ml = queue("ml", evictionMode="Approval", noticeSeconds=0)
    sweep = gang_job("sweep", 2, {"queue": "ml", "preemptible": "true"}, template="gpu")
    urgent = gang_job("urgent", 2, {"queue": "ml", "priority-class": "high"}, template="gpu")
    await cluster.apply(*dra_nodes(1, 2), ml, priority_class("high", 10), sweep)
    await cluster.until("sweep", phase="Running")

    (answer,) = (await tutti(cluster, "fit", "-f", "-", "-o", "json", stdin=json.dumps(urgent), code=1)).data[
        "gangs"
    ]
    assert [each["gang"] for each in answer["evictions"]] == [f"{cluster.namespace}/sweep"]
    assert len(await cluster.items(POD_GROUPS)) == 1

    await cluster.apply(urgent)

    async def proposed():
        return (await cluster.status("sweep")).get("notice")

    await eventually(proposed)
    assert "tutti approve sweep" in (await tutti(cluster, "explain", "sweep")).out
    editor = await tenant(cluster, "get", "list", "patch")
    assert "may not approve" in (await tutti(cluster, "approve", "sweep", kubeconfig=editor, code=2)).err
    assert "Approved" in (await tutti(cluster, "approve", "urgent")).out
    await cluster.until("urgent", phase="Running")
