"""A simulated autoscaler for the pools of a fleet that have `autoscaling`.

Twice a second it adds nodes for ProvisioningRequests, all that one needs or none, and for pods that
kube-scheduler has found unschedulable. It removes nodes that have been empty, and booked by no request, for
long enough. It drains none. Its conditions and Events have Cluster Autoscaler's names.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from tutti.cluster.client import ApiError, Client
from tutti.cluster.informers import Informers
from tutti.model.fleet import Fleet
from tutti.model.fleet.objects import node_objects
from tutti.model.needs import is_extended
from tutti.model.pods import Pod
from tutti.model.provisioning.api import ATOMIC_CLASS
from tutti.model.raw import Json, format_time
from tutti.model.resources import CRDS, EVENTS, NODES, POD_TEMPLATES, PROVISIONING_REQUESTS, SLICES
from tutti.sandbox.core import Sandbox
from tutti.sandbox.scale_up import NewNode, ScaleUp

_ROUND_SECONDS = 0.5
_ANY_OBJECT = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
REQUEST_CRD: Json = {
    "apiVersion": CRDS.api_version,
    "kind": CRDS.kind,
    "metadata": {"name": f"{PROVISIONING_REQUESTS.plural}.{PROVISIONING_REQUESTS.group}"},
    "spec": {
        "group": PROVISIONING_REQUESTS.group,
        "scope": "Namespaced",
        "names": {"kind": PROVISIONING_REQUESTS.kind, "plural": PROVISIONING_REQUESTS.plural},
        "versions": [
            {
                "name": PROVISIONING_REQUESTS.version,
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": _ANY_OBJECT,
            }
        ],
    },
}
"""A definition that checks nothing, for a cluster that lacks the real one."""


@asynccontextmanager
async def autoscaling(sandbox: Sandbox, fleet: Fleet) -> AsyncIterator[None]:
    """Run the autoscaler within the block, if the fleet needs one. The cluster must have `REQUEST_CRD`."""
    if not fleet.scales:
        yield
        return
    async with await Client.connect(str(sandbox.kubeconfig)) as client:
        task = asyncio.create_task(_Autoscaler(sandbox, client, fleet).run())
        try:
            yield
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


class _Autoscaler:
    def __init__(self, sandbox: Sandbox, client: Client, fleet: Fleet) -> None:
        self._sandbox, self._client, self._informers = sandbox, client, Informers(client)
        self._pools = [pool for pool in fleet.pools if pool.autoscaling]
        self._coming: dict[str, tuple[NewNode, float]] = {}
        """By name: the nodes that are not whole yet, each with the time at which it was ordered."""
        self._idle_since: dict[str, float] = {}
        self._told: dict[str, str] = {}
        """By pod UID: the reason of the last Event."""

    async def run(self) -> None:
        self._informers.start()
        try:
            await self._informers.synced()
            while True:
                with suppress(ApiError):
                    await self._deliver()
                    await self._scale_down(await self._scale_up())
                await asyncio.sleep(_ROUND_SECONDS)
        finally:
            await self._informers.close()

    async def _scale_up(self) -> set[str]:
        """Returns the nodes that requests and pending pods need."""
        requests = await self._client.items(PROVISIONING_REQUESTS)
        requests = [each for each in requests if each["spec"].get("provisioningClassName") == ATOMIC_CLASS]
        members = [await self._pods_of(request) for request in requests]
        pending = [
            p for p in self._informers.pods.values() if p.refusal and not (p.node or p.deleting or p.finished)
        ]
        self._told = {pod.uid: self._told.get(pod.uid, "") for pod in pending}
        if not requests and not pending:
            return set()
        coming = [node for node, _ in self._coming.values()]
        plan = ScaleUp(self._informers.values(), self._pools, coming, self._sandbox.node_features)
        # A request that was provisioned only books its room, before any other is looked at.
        booked = [_is_provisioned(request) for request in requests]
        for pods in (pods for pods, is_booked in zip(members, booked, strict=True) if is_booked):
            for pod in pods:
                plan.place_all([pod], grow=False)
        answers = [
            (request, plan.place_all(pods))
            for request, pods, is_booked in zip(requests, members, booked, strict=True)
            if not is_booked
        ]
        helped = [(pod, plan.place_all([pod])) for pod in pending]
        self._coming |= {node.name: (node, time.monotonic()) for node in plan.added}
        for request, provisioned in answers:
            await self._answer(request, provisioned)
        for pod, is_helped in helped:
            await self._tell(pod, is_helped)
        return plan.needed

    async def _pods_of(self, request: Json) -> list[Pod]:
        metadata, pods = request["metadata"], []
        for pod_set in request["spec"].get("podSets") or ():
            path = POD_TEMPLATES.path(metadata["namespace"], pod_set["podTemplateRef"]["name"])
            template = (await self._client.get(path) or {}).get("template") or {}
            for index in range(pod_set["count"] if template else 0):
                name = f"{pod_set['podTemplateRef']['name']}-{index}"
                own = {"namespace": metadata["namespace"], "name": name, "uid": f"{metadata['uid']}/{name}"}
                pods.append(Pod.from_json(template | {"metadata": template.get("metadata", {}) | own}))
        return pods

    async def _answer(self, request: Json, provisioned: bool) -> None:
        if not provisioned and request.get("status"):
            return
        condition = {
            "type": "Provisioned",
            "status": str(provisioned),
            "reason": "CapacityIsProvisioned" if provisioned else "CapacityIsNotFound",
            "message": "The nodes are on their way" if provisioned else "No pool can grow by enough",
            "lastTransitionTime": format_time(time.time()),
        }
        path = PROVISIONING_REQUESTS.path(
            request["metadata"]["namespace"], request["metadata"]["name"], "status"
        )
        await self._client.patch(path, {"status": {"conditions": [condition]}})

    async def _tell(self, pod: Pod, helped: bool) -> None:
        reason = "TriggeredScaleUp" if helped else "NotTriggerScaleUp"
        if self._told[pod.uid] == reason:
            return
        self._told[pod.uid], now = reason, format_time(time.time())
        about = {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
        event = {
            "metadata": {"namespace": pod.namespace, "name": f"{pod.uid}.{time.time_ns():x}"},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **about},
            "source": {"component": "cluster-autoscaler"},
            "type": "Normal",
            "reason": reason,
            "message": "A node is on its way" if helped else "No pool that would serve the pod can grow",
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        await self._client.create(EVENTS, event)

    async def _deliver(self) -> None:
        """Create each node whose delay has passed, and publish its devices after the driver's."""
        for name, (new, ordered_at) in list(self._coming.items()):
            assert new.pool.autoscaling is not None
            age = time.monotonic() - ordered_at - new.pool.autoscaling.delay
            node, *slices = node_objects(new.pool, new.number, self._sandbox.node_features)
            if age >= new.pool.autoscaling.driver_delay:
                await self._sandbox.apply(node, *slices)
                await self._informers.nodes.confirm_one(self._client, "", name)
                for each in slices:
                    await self._informers.slices.confirm_one(self._client, "", each["metadata"]["name"])
                del self._coming[name]
            elif age >= 0 and self._informers.nodes.get("", name) is None:
                own = {key: n for key, n in node["status"]["allocatable"].items() if not is_extended(key)}
                await self._sandbox.apply(
                    node | {"status": node["status"] | {"capacity": own, "allocatable": own}}
                )

    async def _scale_down(self, needed: set[str]) -> None:
        now, in_use = time.monotonic(), {*needed, *self._coming}
        in_use |= {pod.occupies for pod in self._informers.pods.values() if not pod.daemon}
        names = (node.name for node in self._informers.nodes.values())
        self._idle_since = {name: self._idle_since.get(name, now) for name in names if name not in in_use}
        for pool in self._pools:
            assert pool.autoscaling is not None
            places = (NewNode(pool, number).name for number in reversed(range(pool.max_nodes)))
            present = [name for name in places if self._informers.nodes.get("", name)]
            due = [
                n
                for n in present
                if self._idle_since.get(n, now + 1) <= now - pool.autoscaling.scale_down_after
            ]
            for name in due[: max(0, len(present) - pool.autoscaling.min_nodes)]:
                await self._client.call(
                    "DELETE", SLICES.path(), params={"fieldSelector": f"spec.nodeName={name}"}
                )
                await self._client.delete(NODES.path(None, name))
                await self._informers.nodes.confirm_one(self._client, "", name)


def _is_provisioned(request: Json) -> bool:
    conditions = (request.get("status") or {}).get("conditions") or ()
    return any((each["type"], each["status"]) == ("Provisioned", "True") for each in conditions)
