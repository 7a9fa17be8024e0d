"""`tutti doctor`, on a healthy cluster and on broken ones."""

import asyncio
import json
import signal
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.commands import tenant, tutti
from tests.support.objects import (
    device,
    dra_nodes,
    gang_job,
    node,
    pod,
    priority_class,
    queue,
    resource_slice,
)
from tests.support.waiting import eventually
from tutti.cli.common import Problem
from tutti.cli.doctor import installation
from tutti.cli.doctor.trial import Trial, run_trial
from tutti.model.resources import CRDS, NAMESPACES, POD_GROUPS
from tutti.sandbox.plane import Options

MANIFESTS = Path(__file__).parents[3] / "deploy/tutti.yaml"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(installation, "RENEWAL_SECONDS", 0.3)


def found(said, check, level):
    """The text of such findings. Whatever is not in order must come with a fix."""
    assert all(each["level"] == "ok" or each["fix"] for each in said.data["findings"])
    return " ".join(f["text"] for f in said.data["findings"] if (f["check"], f["level"]) == (check, level))


async def scratch_namespaces_in_use(cluster):
    every = [each["metadata"] for each in await cluster.client.items(NAMESPACES)]
    return [each for each in every if "doctor" in each["name"] and "deletionTimestamp" not in each]


async def test_a_healthy_cluster_passes_and_so_does_the_matrix(cluster):
    await cluster.apply(*dra_nodes(2, 2))
    said = await tutti(cluster, "doctor", "--matrix", "-o", "json")
    assert all(found(said, check, "ok") for check in ("operator", "webhooks", "fence", "priorities"))
    assert "Kubernetes v1." in found(said, "kubernetes", "ok") and "4 devices in 2 pools" in found(
        said, "devices", "ok"
    )
    running = [(case["plain"]["running"], case["tutti"]["running"]) for case in said.data["matrix"]]
    assert running == [(1, 0), (1, 0), (2, 2), (1, 0)]
    assert await scratch_namespaces_in_use(cluster) == []


async def test_a_matrix_that_fails_or_is_interrupted_cleans_up(plane):
    await plane.apply(*dra_nodes(1, 2))
    with pytest.raises(Problem, match="ask for fewer devices"):
        await run_trial(plane.client, Trial(4, 0.1, None, "pause"))
    assert await scratch_namespaces_in_use(plane) == []
    trial = asyncio.create_task(run_trial(plane.client, Trial(4, 10, None, "pause")))
    await eventually(lambda: scratch_namespaces_in_use(plane))
    await asyncio.sleep(0.2)
    trial.cancel()
    await asyncio.wait([trial])
    assert await scratch_namespaces_in_use(plane) == []


async def test_a_matrix_in_a_shells_background_can_be_terminated(cluster):
    await cluster.apply(*dra_nodes(1, 1))
    # Such a process starts with SIGINT ignored.
    script = "import signal, tutti.cli.main as m; signal.signal(signal.SIGINT, signal.SIG_IGN); m.main()"
    command = ["-c", script, "doctor", "--matrix", "--kubeconfig", str(cluster.kubeconfig)]
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stderr=asyncio.subprocess.PIPE)
    try:
        assert b"Running four cases" in await process.stderr.readline()
        process.terminate()
        assert await asyncio.wait_for(process.wait(), 10) == 128 + signal.SIGTERM
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    assert await scratch_namespaces_in_use(cluster) == []


async def test_a_queue_that_keeps_the_matrix_out_is_no_fault_of_tuttis(cluster):
    await cluster.apply(*dra_nodes(1, 2), queue("default", state="Closed"))
    with pytest.raises(Problem, match="QueueClosed"):
        await run_trial(cluster.client, Trial(2, 0.7, None, "pause"))


async def test_what_only_looks_sound_or_risky(plane):
    halves = [
        resource_slice("a", [device("twin")], pool={"name": "a", "generation": 1, "resourceSliceCount": 2})
        | {"metadata": {"name": name}}
        for name in "xy"
    ]
    polite = priority_class("usual", 0, preemptionPolicy="Never", globalDefault=True)
    done = pod("done", schedulerName="gone")
    await plane.apply(*halves, polite, priority_class("low", -1), done)
    await plane.patch(done, {"status": {"phase": "Succeeded"}}, "status")
    said = await tutti(plane, "doctor", "-o", "json", code=1)
    warnings = [found(said, check, "warning") for check in ("devices", "priorities", "schedulers")]
    assert ["twice" in warnings[0], "No node offers" in warnings[0], *warnings[1:]] == [True, True, "", ""]


async def test_risks_in_the_surroundings(plane):
    half = resource_slice("a", 2, pool={"name": "a", "generation": 1, "resourceSliceCount": 2})
    classes = [priority_class("pushy", 10), priority_class("polite", 10, preemptionPolicy="Never")]
    await plane.apply(node("a", gpus=8), half, *classes, pod("p", schedulerName="yunikorn"))
    said = await tutti(plane, "doctor", "--matrix", "-o", "json", code=1)
    assert "not registered" in found(said, "operator", "failed") and found(said, "webhooks", "failed")
    assert "only part" in found(said, "devices", "warning") and "No DeviceClass" in found(
        said, "devices", "failed"
    )
    assert "nvidia.com/gpu: 8" in found(said, "devices", "ok")
    assert found(said, "priorities", "warning").endswith(": pushy")
    assert "yunikorn has 1 pod" in found(said, "schedulers", "warning")
    assert said.data["matrix"] is None

    limited = await tutti(plane, "doctor", "-o", "json", kubeconfig=await tenant(plane, "get", "list"))
    assert "patch podgroups" in found(limited, "your-rights", "warning")
    assert found(limited, "operator", "unknown") and found(limited, "webhooks", "unknown")


async def test_an_installation_that_does_not_run(plane, impatient):
    # With no Service the API server has no address to call, and with no node no replica starts.
    rendered = list(yaml.safe_load_all(MANIFESTS.read_text()))
    (deployment,) = (each for each in rendered if each["kind"] == "Deployment")
    await plane.apply(
        deployment, *(each for each in rendered if each["kind"].endswith("WebhookConfiguration"))
    )

    async def sees_the_webhooks_fail():
        said = await tutti(plane, "doctor", "-o", "json", code=1)
        return said if "cannot reach" in found(said, "webhooks", "failed") else None

    said = await eventually(sees_the_webhooks_fail)
    assert "Nothing renews" in found(said, "operator", "failed") and "0 of 2" in found(
        said, "operator", "failed"
    )
    assert found(said, "fence", "failed") and "operator is version" in found(said, "operator", "ok")
    assert "has all" in found(said, "operator-rights", "ok")

    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    pinning = container | {"args": [*container["args"], "--no-hold-devices"]}
    await plane.patch(deployment, {"spec": {"template": {"spec": {"containers": [pinning]}}}})
    assert "holdDevices" in found(await tutti(plane, "doctor", "-o", "json", code=1), "fence", "note")

    await plane.patch(deployment, {"spec": {"template": {"spec": {"serviceAccountName": "nobody"}}}})
    text = (await tutti(plane, "doctor", code=1)).out
    assert "system:serviceaccount:tutti-system:nobody may not: " in text and "Fix: " in text


async def test_a_cluster_without_dra_and_then_without_the_crds(private):
    bare = await private(Options(dra=False))
    await bare.apply(node("a", gpus=8))
    assert (await tutti(bare, "inventory")).row("nvidia.com/gpu")[1] == "8"
    health = CRDS.path(name="nodehealths.tutti.dev")
    await bare.client.delete(CRDS.path(name="reservations.tutti.dev"))
    await bare.client.delete(CRDS.path(name="prioritygrants.tutti.dev"))
    await bare.client.delete(health)

    async def health_is_gone():
        return not await bare.client.get(health)

    await eventually(health_is_gone)
    said = await tutti(bare, "doctor", "-o", "json", code=1)
    assert "nodehealths.tutti.dev is not installed" in found(said, "crds", "warning")
    assert (
        "would start" in (await tutti(bare, "fit", "-f", "-", stdin=json.dumps(gang_job("a", 2, gpus=1)))).out
    )

    await bare.client.delete(CRDS.path(name="podgroups.tutti.dev"))

    async def gone():
        return not await installation.serves(bare.client, POD_GROUPS) and not await bare.client.get(
            POD_GROUPS.path()
        )

    await eventually(gone)
    for command in (["list"], ["explain", "train"], ["report"]):
        assert "does not have Tutti's CRDs; install" in (await tutti(bare, *command, code=2)).err
    said = await tutti(bare, "doctor", "-o", "json", code=1)
    assert "PodGroup" in found(said, "crds", "failed") and "not served" in found(
        said, "kubernetes", "warning"
    )
