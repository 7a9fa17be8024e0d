"""Switching between admitting and observing with Helm, whose hook Jobs the test runs as a node would."""

import asyncio

from tests.support.cluster import ROOT, Stage
from tests.support.commands import tutti
from tests.support.installation import Installation, Replica, helm
from tests.support.objects import dra_nodes, gang_job
from tests.support.operator import HOME
from tests.support.waiting import eventually
from tutti.model.resources import PODS
from tutti.runtime.install.permissions import DEPLOYMENTS
from tutti.runtime.webhooks import registration
from tutti.sandbox.core import Sandbox

CHART = (ROOT / "charts/tutti", "--reuse-values")


async def helm_with_hook(cluster, hook, verb, *args):
    """Returns the results of Helm and of its hook."""
    command = asyncio.create_task(
        cluster.run(cluster.bin / "helm", verb, "tutti", *args, "--namespace", HOME)
    )
    (pod,) = await eventually(lambda: cluster.client.items(PODS, HOME, labelSelector=f"job-name={hook}"))
    account = await cluster.sandbox.service_account_kubeconfig(HOME, pod["spec"]["serviceAccountName"])
    ran = await cluster.tutti(*pod["spec"]["containers"][0]["args"], kubeconfig=account)
    if ran.returncode:
        await cluster.client.patch(
            f"/apis/batch/v1/namespaces/{HOME}/jobs/{hook}", {"spec": {"backoffLimit": 0}}
        )
    ended = {"status": {"phase": "Failed" if ran.returncode else "Succeeded"}}
    await cluster.client.patch(PODS.path(HOME, pod["metadata"]["name"], "status"), ended)
    return await command, ran


async def test_a_switch_to_observing_leaves_nothing_waiting_and_a_rollback_cannot_skip_that():
    async with (
        Sandbox() as sandbox,
        Installation.open(sandbox) as installation,
        Stage(sandbox, installation).test(operator=True) as cluster,
    ):
        await cluster.apply(*dra_nodes(1, 3), gang_job("runs", 1, template="gpu"))
        await cluster.until("runs", phase="Running")
        await cluster.apply(gang_job("train", 3, {"grace-period": "1s"}, template="gpu"))
        await cluster.until("train", reason="InsufficientCapacity")
        await installation.stop()

        switched, ran = await helm_with_hook(
            cluster, "tutti-uninstall", "upgrade", *CHART, "--set=mode=observe"
        )
        assert (ran.returncode, switched.returncode) == (0, 0), ran.stderr + switched.stderr
        assert not cluster.recorder.gated() and not await registration.home(cluster.client)
        usage = (await cluster.status("runs"))["usage"]
        assert usage["allocatedGpuSeconds"] and not usage["gpus"]
        (deployment,) = await cluster.client.items(DEPLOYMENTS, HOME)
        assert deployment["spec"]["replicas"] == 2

        observer = Replica(sandbox.workspace, installation.replicas[0].kubeconfig, "observer")
        arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        observer.launch(*(each for each in arguments[1:] if "POD_IP" not in each))
        await observer.program.wait_until(observer.ready)
        await eventually(lambda: observer.metric("tutti_gang_stranded", gang="train"))

        async def recorded():
            return "would have kept it waiting" in (await tutti(cluster, "history", "train")).out

        await eventually(recorded)
        assert (await tutti(cluster, "report", "-o", "json")).data["total"]["strandedGpuHours"] > 0
        assert "forbidden" not in observer.log()
        assert await observer.stop() == 0

        await helm(sandbox, "upgrade", *CHART, "--set=mode=admit")
        (deployment,) = await cluster.client.items(DEPLOYMENTS, HOME)
        assert (deployment["metadata"]["name"], deployment["spec"]["replicas"]) == ("tutti", 2)
        rolled_back, ran = await helm_with_hook(cluster, "tutti-check-rollback", "rollback", "2")
        assert rolled_back.returncode and "--set mode=observe" in ran.stderr
        assert await registration.home(cluster.client) == HOME
