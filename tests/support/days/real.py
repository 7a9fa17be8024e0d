"""A seeded day on a real control plane. The proxy shows which pods the operator stops."""

import asyncio
import math
import re
import time

from kubernetes.utils import parse_quantity

from tests.support import objects
from tests.support.days import script
from tests.support.days.checks import Checks, SeenGang, SeenPod
from tests.support.invariants import holds
from tests.support.quotas import DEVICES, GPUS
from tests.support.traffic import insisting
from tests.support.waiting import eventually
from tutti.cluster.client import ApiError
from tutti.model import names
from tutti.model.resources import POD_GROUPS, PODS
from tutti.sandbox.follow import Follower

TERMINATION_SECONDS = 2
WORKLOADS = ("jobs", "statefulsets", "deployments")


class RealDay:
    def __init__(self, cluster, seed, pace):
        """Odd seeds have DRA. Actions come `pace` seconds apart, and Tutti gets ten times that to act."""
        self.cluster, self.seed, self.dra, self._pace = cluster, seed, bool(seed % 2), pace
        self.checks = Checks(10 * pace)
        self._asked, self._made, self._ends_at, self._suspended = {}, {}, {}, set()
        self._evicted_for, self._deleted_at = {}, {}
        self._pods = Follower(cluster.client, PODS, lambda *_: self._observe())
        self._groups = Follower(cluster.client, POD_GROUPS, lambda *_: None)
        self._began, self._namespaces, self._outage = time.monotonic(), {}, asyncio.Lock()

    @property
    def now(self):
        return time.monotonic() - self._began

    @property
    def unfinished(self):
        return {gang.asked.name: gang.message for gang in self._gangs()}

    async def play(self, seconds):
        """Actions come for so long, and then the rest may finish. The first violation ends the day."""
        cluster = self.cluster
        self._namespaces = {True: cluster.namespace, False: await cluster.new_namespace()}
        for namespace in self._namespaces.values():
            await cluster.sandbox.apply(*script.cluster_objects(self.dra, 2), namespace=namespace)
        cluster.proxy.intercept, cluster.kubelet.hold_termination = self._note_write, self._is_terminating
        self._began = time.monotonic()
        async with asyncio.TaskGroup() as self._tasks:
            endless = [self._pods.run(), self._groups.run(), self._end_trainings()]
            endless = [self._tasks.create_task(each) for each in endless]
            for at, action in script.script(self.seed, seconds, self._pace):
                await asyncio.sleep(at - self.now)
                if self.checks.violations:
                    break
                await self._act(action)
            deadline = self.now + 60 * self._pace + seconds
            while self._asked and self.now < deadline and not self.checks.violations:
                await asyncio.sleep(0.5)
            for task in endless:
                task.cancel()
        if not self._asked:
            await eventually(lambda: not (holds(cluster.recorder) or cluster.recorder.devices_held()))
        return self

    async def _act(self, action):
        cluster = self.cluster
        match action:
            case script.Service() if action.name in self._asked:
                spec = self._workload(action)["spec"]
                if action.size == self._asked[action.name].size:
                    del spec["replicas"]
                await insisting(lambda: cluster.patch(self._made[action.name], {"spec": spec}))
                self._asked[action.name] = action
            case script.Gang():
                self._made[action.name] = made = self._workload(action)
                await insisting(lambda: cluster.apply(made))
                self._asked[action.name] = action
            case script.Pod():
                namespace = self._namespaces[action.limited]
                self._made[action.name] = objects.pod(
                    action.name, namespace=namespace, **action.spec(self.dra)
                )
                try:
                    await cluster.apply(self._made[action.name])
                except ApiError as error:
                    assert "quota" in error.message, error
            case script.Deletion(name):
                await self._delete(name)
            case script.Quota(gpus):
                hard = {DEVICES if self.dra else GPUS: str(gpus)}
                await cluster.apply(objects.manifest("v1", "ResourceQuota", "team", spec={"hard": hard}))
                self.checks.quota = gpus
            case script.DefaultCpus(cpus):
                await cluster.apply(script.limit_range(cpus))
                self.checks.default_cpus = cpus
            case script.Stall(resource, seconds):
                self._tasks.create_task(self._stall(resource, seconds))
            case script.Outage(seconds):
                self._tasks.create_task(self._go_down(seconds))

    async def _delete(self, name):
        self._asked.pop(name, None)
        await insisting(lambda: self.cluster.delete(self._made[name]))

    async def _stall(self, resource, seconds):
        self.checks.excuse(self.now, seconds)
        self.cluster.proxy.stalled.add(resource)
        await asyncio.sleep(seconds)
        self.cluster.proxy.stalled.discard(resource)

    async def _go_down(self, seconds):
        async with self._outage:
            self.cluster.operator.kill()
            await asyncio.sleep(seconds)
            await self.cluster.operator.start()

    async def _end_trainings(self):
        """A training job is deleted once it has been whole for its time."""
        while True:
            await asyncio.sleep(0.25)
            if self._outage.locked():
                self.checks.excuse(self.now, 1)
                self.checks.fence_is_down(self.now, 1 * self.dra)
            self._observe()
            for gang in [each for each in self._asked.values() if isinstance(each, script.Training)]:
                if len(self.cluster.recorder.running(gang.name)) < gang.minimum:
                    self._ends_at[gang.name] = math.inf
                else:
                    self._ends_at[gang.name] = min(
                        self._ends_at.get(gang.name, math.inf), self.now + gang.runs
                    )
                if self._ends_at[gang.name] < self.now:
                    await self._delete(gang.name)

    def _is_terminating(self, pod):
        return self.now < self._deleted_at.setdefault(pod["metadata"]["uid"], self.now) + TERMINATION_SECONDS

    def _workload(self, gang):
        """A Job; a StatefulSet if its pods are ordered; a Deployment for a service."""
        settings = {"queue": gang.queue, "grace-period": "10s", "backoff": "1s", "max-retries": 100}
        settings |= {"preemptible": "true"} if gang.preemptible else {}
        settings |= {"min-member": gang.minimum} if gang.minimum < gang.size else {}
        if isinstance(gang, script.Training) and gang.estimate:
            settings["expected-duration"] = f"{gang.estimate:.0f}s"
        made = objects.gang_job(
            gang.name,
            gang.size,
            settings,
            namespace=self._namespaces[gang.limited],
            job_spec={"backoffLimit": 1000},
            **gang.spec(self.dra),
        )
        if isinstance(gang, script.Training) and not gang.ordered:
            return made
        template, selector = made["spec"]["template"], {"matchLabels": {objects.JOB_LABEL: gang.name}}
        template["spec"]["restartPolicy"] = "Always"
        spec = {"replicas": gang.size, "selector": selector, "template": template}
        if gang.ordered:
            return made | {"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": spec}
        template["spec"]["containers"][0]["image"] = f"server:{gang.revision}"
        spec["strategy"] = {
            "rollingUpdate": {"maxSurge": int(gang.surge), "maxUnavailable": int(not gang.surge)}
        }
        return made | {"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec}

    async def _note_write(self, write):
        pods, answer = list(self._pods.objects.values()), await write.send()
        if answer.status >= 300:
            return answer
        body = write.body if isinstance(write.body, dict) else {}
        status, spec = body.get("status") or {}, body.get("spec") or {}
        if write.resource == "podgroups/status":
            notice = status.get("notice") or {}
            is_evicted = notice and notice["id"] == status.get("handledEviction")
            self._evicted_for[write.name] = notice["forGang"].partition("/")[2] if is_evicted else None
        elif write.resource == "pods/status" and (named := re.search(r"for gang \S+/([\w-]+)", str(status))):
            self._evicted_for[write.name] = named[1]
        elif write.resource == "pods" and write.method == "DELETE":
            for pod in (pod for pod in pods if pod["metadata"]["name"] == write.name):
                self._stopped([pod], _gang_of(pod) or write.name)
        elif write.resource in WORKLOADS and (spec.get("suspend") or spec.get("replicas") == 0):
            self._suspended.add(write.name)
            self._stopped([pod for pod in pods if _gang_of(pod) == write.name], write.name)
        elif write.resource in WORKLOADS and spec.keys() & {"suspend", "replicas"}:
            self._suspended.discard(write.name)
        return answer

    def _stopped(self, pods, name):
        self.checks.stopped([self._seen(pod) for pod in pods], self._evicted_for.get(name))

    def _gangs(self):
        statuses = {
            group["metadata"]["name"]: group.get("status", {}) for group in self._groups.objects.values()
        }
        return [
            SeenGang(asked, name in self._suspended, status.get("reason"), status.get("message", ""))
            for name, asked in self._asked.items()
            for status in [statuses.get(name, {})]
        ]

    def _observe(self):
        pods = (
            pod for pod in self._pods.objects.values() if pod["status"]["phase"] in ("Pending", "Running")
        )
        self.checks.observe(self.now, [self._seen(pod) for pod in pods], self._gangs())

    def _seen(self, pod):
        metadata, spec, status = pod["metadata"], pod["spec"], pod["status"]
        requests = spec["containers"][0]["resources"].get("requests", {})
        templates = [claim["resourceClaimTemplateName"] for claim in spec.get("resourceClaims", ())]
        reasons = {condition.get("reason") for condition in status.get("conditions", ())}
        return SeenPod(
            metadata["uid"],
            metadata["name"],
            _gang_of(pod),
            metadata["namespace"] == self._namespaces[True],
            int(requests.get(objects.GPU, 0)) + sum(int(name.removeprefix("gpu")) for name in templates),
            float(parse_quantity(requests.get("cpu", 0))),
            spec["priority"],
            spec.get("nodeName", ""),
            status.get("nominatedNodeName", ""),
            bool(spec.get("schedulingGates"))
            and len(status.get("resourceClaimStatuses", ())) == len(templates),
            "deletionTimestamp" in metadata,
            "PreemptionByScheduler" in reasons or ("Unschedulable" in reasons and self._is_outranked(pod)),
        )

    def _is_outranked(self, pod):
        """Whether an ordinary pod of higher priority has the node that this member is pinned to."""
        node = pod["metadata"].get("annotations", {}).get(names.NODE)
        return bool(node) and any(
            node in (other["spec"].get("nodeName"), other["status"].get("nominatedNodeName"))
            for other in self._pods.objects.values()
            if not _gang_of(other) and other["spec"]["priority"] > pod["spec"]["priority"]
        )


def _gang_of(pod):
    return pod["metadata"]["labels"].get(names.POD_GROUP, "")
