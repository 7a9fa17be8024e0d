"""The life of an installation, from `helm install` to `helm uninstall`."""

import asyncio
import json
import time
from contextlib import suppress
from pathlib import Path

from e2e import manifests
from e2e.manifests import DEVICES, NAMESPACE, training
from e2e.shell import OPERATOR_IMAGE, ROOT, run
from tests.support.objects import JOB_LABEL, queue
from tests.support.waiting import eventually
from tutti.cluster.client import ApiError, Client
from tutti.cluster.lease import LEASE_NAME
from tutti.model import names
from tutti.model.raw import Resource
from tutti.model.resources import CLAIMS, CRDS, LEASES, POD_GROUPS, PODS, QUEUES, SLICES
from tutti.runtime.webhooks import registration
from tutti.sandbox.errors import SandboxError

HOME = "tutti-system"
JOBS = Resource("batch/v1", "Job", "jobs")
PATIENCE = 180


class Scenario:
    def __init__(self, client, programs, kubeconfig, ctr):
        self.client, self.programs, self.kubeconfig, self.ctr = client, programs, kubeconfig, ctr
        self.faults = []
        """They fail the run at its end, so that the later steps are still tried."""

    async def start_the_driver(self):
        await self.apply(*manifests.driver())
        await eventually(lambda: self.client.items(SLICES), timeout=PATIENCE)
        return f"it offers {DEVICES} devices"

    async def install(self):
        await self.helm("install", "--create-namespace", *self.chart())
        await self.client.create(JOBS, _in_namespace(training("too-large", DEVICES + 1, 0)))
        await self.until("too-large", reason="InsufficientCapacity")
        assert [_gated(pod) for pod in await self.pods("too-large")] == [True] * (DEVICES + 1)
        await self.kubectl("delete", "job", "too-large", "--cascade=foreground")
        return "a job submitted the moment Helm returned was accepted and gated"

    async def run_a_gang(self):
        await self.apply(training("train", DEVICES, 5))
        await self.until("train", phase="Running")
        await self.until("train", phase="Succeeded")
        for pod in await self.pods("train"):
            assert pod["metadata"]["annotations"][names.PROGRESS] == "rendezvous"
            assert f"add up to {sum(range(DEVICES))}" in await self.kubectl("logs", pod["metadata"]["name"])
        prepared = await self.prepared("train")
        assert len({line["device"] for line in prepared}) == DEVICES, prepared
        assert all(line["config"] == [manifests.CONFIG] for line in prepared), prepared
        return "its ranks met and reported it; the driver prepared each device with its class's config"

    async def cancel_a_partial_start(self):
        await self.apply(
            training("stuck", DEVICES, 0, stuck_rank=2, grace_period="25s", on_partial_start="Cancel")
        )
        await self.until("stuck", phase="Admitted")
        await self.apply(training("next", DEVICES, 0))
        await self.until("next", reason="InsufficientCapacity")
        await self.until("stuck", phase="Cancelled")
        assert (await self.job("stuck"))["spec"]["suspend"]
        # The kubelet removes a pod's object a moment after the pod has ended.
        assert all(pod["status"]["phase"] in ("Failed", "Succeeded") for pod in await self.pods("stuck"))
        await self.until("next", phase="Succeeded")
        devices = [{line["device"] for line in await self.prepared(job)} for job in ("stuck", "next")]
        assert devices[0] == devices[1] and len(devices[0]) == DEVICES, devices
        return "the next gang ran on the same devices"

    async def kill_the_leader(self):
        await self.apply(training("bystander", 2, 3600))
        await self.until("bystander", phase="Running")

        async def kill(pod):
            container = pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
            await run(*self.ctr, "--namespace", "k8s.io", "tasks", "kill", "--signal", "SIGKILL", container)

        return await self.fail_over("after-kill", kill, 20)

    async def delete_the_leaders_pod(self):
        async def delete(pod):
            await self.client.delete(PODS.path(HOME, pod["metadata"]["name"]))

        return await self.fail_over("after-stop", delete, 5)

    async def upgrade(self):
        before = {pod["metadata"]["uid"] for pod in await self.replicas()}
        path = CRDS.path(name=f"{POD_GROUPS.plural}.{POD_GROUPS.group}")
        await self.client.patch(path, {"spec": {"names": {"shortNames": None}}})
        upgrading = asyncio.create_task(self.helm("upgrade", *self.chart(), "--set", "backstopSeconds=7"))
        submissions, refusals = 0, []
        while not upgrading.done():
            try:
                await self.client.create(JOBS, _in_namespace(training("probe", 1, 0)), dryRun="All")
            except ApiError as error:
                refusals.append(f"refused during the upgrade: {error}")
            submissions += 1
            await asyncio.sleep(0.05)
        await upgrading
        self.faults += refusals
        assert before.isdisjoint(pod["metadata"]["uid"] for pod in await self.replicas())
        assert "gang" in (await self.client.get(path))["spec"]["names"]["shortNames"]
        await self.apply(training("after-upgrade", 2, 0))
        await self.until("after-upgrade", phase="Succeeded")
        return f"new pods and CRDs; {submissions} submissions meanwhile, {len(refusals)} refused"

    async def uninstall(self):
        await self.apply(training("waiting", DEVICES + 1, 0))
        await self.until("waiting", reason="InsufficientCapacity")
        await self.helm("uninstall")
        assert not any(map(_gated, await self.client.items(PODS)))
        for job in await self.client.items(JOBS):
            assert not job["spec"].get("suspend") and names.STOPPED not in job["metadata"].get(
                "annotations", {}
            )
        for kind in registration.KINDS:
            assert not await self.client.get(kind.path(name=registration.NAME))
        assert await self.client.items(POD_GROUPS), "the CRDs and what they hold have to stay"
        assert await eventually(lambda: self.pods("stuck")) and not any(map(_gated, await self.pods("stuck")))

        bystanders = await self.pods("bystander")
        assert [pod["status"]["phase"] for pod in bystanders] == ["Running"] * 2
        assert len({line["claim"] for line in await self.prepared("bystander")}) == 2, (
            "the bystander was restarted"
        )
        await self.kubectl("delete", "jobs", "--all", "--cascade=foreground")

        async def no_claims():
            return not await self.client.items(CLAIMS)

        await eventually(no_claims, timeout=PATIENCE)
        return "nothing gated, suspended or held; a gang that ran throughout was not disturbed"

    async def fail_over(self, gang, end_leader, limit):
        await self.kubectl("rollout", "status", "deployment/tutti", "--namespace", HOME)
        await self.apply(queue(gang, state="Closed"), training(gang, 2, 0, queue=gang))
        await self.until(gang, reason="QueueClosed")
        term = await self.lease()
        leader = await self.client.get(PODS.path(HOME, term["holderIdentity"].partition("@")[0]))
        started = time.monotonic()
        await end_leader(leader)

        async def handed_over():
            return (await self.lease())["acquireTime"] != term["acquireTime"]

        await eventually(handed_over)
        await self.client.patch(QUEUES.path(name=gang), {"spec": {"state": "Open"}})

        async def released():
            return not any(map(_gated, await self.pods(gang)))

        await eventually(released)
        took = time.monotonic() - started
        held = [names.PLACEMENT in claim["metadata"]["annotations"] for claim in await self.claims(gang)]
        assert held == [True] * 2, "the successor admitted the gang without holding its devices"
        await self.until(gang, phase="Succeeded")
        if took > limit:
            self.faults.append(f"{gang} was admitted after {took:.1f} s, not within {limit} s")
        return f"the next gang was admitted {took:.1f} s later"

    def chart(self):
        repository, _, tag = OPERATOR_IMAGE.partition(":")
        values = f"image.repository={repository},image.tag={tag},progress.namespaces={{{NAMESPACE}}}"
        return ROOT / "charts/tutti", "--set", values

    async def helm(self, verb, *args):
        target = ("--kubeconfig", self.kubeconfig, "--namespace", HOME)
        return await run(
            self.programs / "helm", verb, "tutti", *args, "--wait", f"--timeout={PATIENCE}s", *target
        )

    async def kubectl(self, *args):
        cache = self.kubeconfig.with_name("kubectl-cache")
        return await run(
            self.programs / "kubectl", "--kubeconfig", self.kubeconfig, "--cache-dir", cache, *args
        )

    async def apply(self, *objects):
        file = self.kubeconfig.with_name("objects.json")
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        await self.kubectl("create", "-f", file)

    async def lease(self):
        return (await self.client.get(LEASES.path(HOME, LEASE_NAME)))["spec"]

    async def job(self, name):
        return await self.client.get(JOBS.path(NAMESPACE, name))

    async def pods(self, job):
        return await self.client.items(PODS, NAMESPACE, labelSelector=f"{JOB_LABEL}={job}")

    async def claims(self, job):
        claims = await self.client.items(CLAIMS, NAMESPACE)
        return [claim for claim in claims if claim["metadata"]["name"].startswith(f"{job}-")]

    async def replicas(self):
        pods = await self.client.items(PODS, HOME, labelSelector="app.kubernetes.io/component=operator")
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    async def prepared(self, job):
        log = await self.kubectl("logs", "daemonset/driver")
        lines = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
        assert not [line for line in lines if line["did"] == "refuse"], "a device was given twice"
        return [line for line in lines if line["did"] == "prepare" and line["claim"].startswith(f"{job}-")]

    async def until(self, gang, **expected):
        async def matches():
            status = (await self.client.get(POD_GROUPS.path(NAMESPACE, gang)) or {}).get("status") or {}
            assert expected.items() <= status.items(), status
            return True

        await eventually(matches, f"gang {gang} has {expected}", timeout=PATIENCE)

    async def show_state(self):
        with suppress(ApiError, SandboxError):
            print(await self.kubectl("get", "nodes,pods,jobs,gangs", "--all-namespaces"))
            warnings = "--field-selector=type=Warning,reason!=MissingClusterDNS"
            print(await self.kubectl("get", "events", warnings, "--all-namespaces"))
            for pod in await self.client.items(PODS):
                name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
                with suppress(SandboxError):
                    print(f"--- {name}\n{await self.kubectl('logs', name, '-n', namespace, '--tail=25')}")


def _gated(pod):
    return {"name": names.GATE} in pod["spec"].get("schedulingGates", ())


def _in_namespace(body):
    return body | {"metadata": body["metadata"] | {"namespace": NAMESPACE}}


async def play(programs: Path, kubeconfig: Path, ctr: tuple[str, ...]) -> None:
    """`ctr` is the command that reaches the node's containerd."""
    async with await Client.connect(str(kubeconfig)) as client:
        scenario = Scenario(client, programs, kubeconfig, ctr)
        for step in (
            scenario.start_the_driver,
            scenario.install,
            scenario.run_a_gang,
            scenario.cancel_a_partial_start,
            scenario.kill_the_leader,
            scenario.delete_the_leaders_pod,
            scenario.upgrade,
            scenario.uninstall,
        ):
            started, title = time.monotonic(), step.__name__.replace("_", " ")
            try:
                print(f"ok  {title}: {await step()} ({time.monotonic() - started:.0f} s)")
            except Exception:
                print(f"FAILED  {title}")
                await scenario.show_state()
                raise
        assert not scenario.faults, scenario.faults
