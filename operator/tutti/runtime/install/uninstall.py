"""Takes Tutti out of the path of every job, so that removing it leaves nothing waiting for it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from tutti.cluster.client import STRATEGIC, ApiError, Client
from tutti.cluster.informers import Informers
from tutti.cluster.lease import Lease
from tutti.cluster.owners import resume_all
from tutti.cluster.workloads.paths import annotations_of
from tutti.model import names
from tutti.model.claims import Claim
from tutti.model.group import PodGroup
from tutti.model.node_health import NodeState
from tutti.model.pods import Pod
from tutti.model.priority_grant import PriorityGrant
from tutti.model.resources import CLAIMS, NODE_HEALTHS, POD_GROUPS, PODS, PRIORITY_GRANTS, RESERVATIONS
from tutti.policy.lifecycle.usage import counted_up_to
from tutti.runtime.install.permissions import DEPLOYMENTS
from tutti.runtime.protocol.holds import undo_holds
from tutti.runtime.provisioning.reconciler import remove_all_orders
from tutti.runtime.startup import LOCAL_NAMESPACE
from tutti.runtime.webhooks import readiness, registration

LEADER_SECONDS = 45
UNLOAD_SECONDS = 15
# A pod that passed the webhook just before its removal is stored a moment later.
QUIET_SECONDS = 1


class CannotUninstall(Exception):
    """Uninstalling cannot go on. The message says why, and what to do."""


async def uninstall(client: Client, namespace: str | None, say: Callable[[str], None]) -> None:
    """Stop the operator and free every job. Safe to repeat after a failure.

    `namespace` counts only if the webhooks, which name it, are gone already.
    """
    namespace = await registration.home(client) or namespace or LOCAL_NAMESPACE
    await _unless_absent(_remove_placeholders(client, namespace))
    scale = DEPLOYMENTS.path(namespace, registration.NAME, "scale")
    await _unless_absent(client.patch(scale, {"spec": {"replicas": 0}}))
    # The leader must be gone first: it would hold devices with no fence, and stop what has been resumed.
    lease = Lease(client, namespace, "uninstall")
    try:
        await asyncio.wait_for(lease.acquire(), LEADER_SECONDS)
    except TimeoutError:
        cause = lease.problem or f"{lease.holder} still leads"
        raise CannotUninstall(f"the operator did not stop: {cause}; stop it, and try again") from None
    say("Stopped the operator.")
    try:
        await _remove_webhooks(client, namespace)
        say("Removed the webhooks.")
        await remove_all_orders(client, namespace)
        try:
            say(f"Gated pods released, with all that was held for them: {await _ungate_pods(client)}.")
        finally:
            await resume_all(client)
            say("Resumed the workloads that Tutti had stopped.")
        await _unless_absent(_stop_counting(client))
        await _unless_absent(_stop_spending(client))
        await _unless_absent(_reset_node_states(client))
        await _unless_absent(_clear_reservation_statuses(client))
    finally:
        await lease.release()


async def installed_without_helm(client: Client, namespace: str) -> bool:
    """Whether the chart was rendered and applied. `helm template --dry-run=server` includes its hooks."""
    deployment = await client.get(DEPLOYMENTS.path(namespace, registration.NAME))
    return deployment is not None and "meta.helm.sh/release-name" not in annotations_of(deployment)


async def _remove_placeholders(client: Client, namespace: str) -> None:
    """Delete the placeholder claims. Raises CannotUninstall if one still guards a device that is in use.

    Deleting that one would let the device be given twice, and nobody would be left to delete it later.
    """
    for placeholder in map(Claim.from_json, await client.items(CLAIMS, namespace)):
        if guarded := placeholder.annotations.get(names.PLACEHOLDER_FOR):
            its_namespace, name, uid = guarded.split("/")
            raw = await client.get(CLAIMS.path(its_namespace, name))
            if raw and raw["metadata"]["uid"] == uid and Claim.from_json(raw).allocation:
                raise CannotUninstall(
                    f"the claim {namespace}/{placeholder.name} keeps kube-scheduler off a device that "
                    f"{its_namespace}/{name} uses; wait for that to end, or delete the first claim and "
                    "restart kube-scheduler"
                )
            await client.delete(CLAIMS.path(namespace, placeholder.name), placeholder.uid)


async def _remove_webhooks(client: Client, namespace: str) -> None:
    for kind in registration.KINDS:
        await client.delete(kind.path(name=registration.NAME))
    with suppress(TimeoutError):
        async with asyncio.timeout(UNLOAD_SECONDS):
            while await readiness.webhook_problem(client, namespace) != readiness.NOT_LOADED:
                await asyncio.sleep(0.2)


async def _stop_counting(client: Client) -> None:
    """Close each gang's account of GPU time, which a report would otherwise continue for ever."""
    for group in map(PodGroup.from_json, await client.items(POD_GROUPS)):
        if group.status.usage.gpus or group.status.provisioning:
            usage = counted_up_to(group.status, time.time()).usage.to_json() | {"gpus": 0}
            path = POD_GROUPS.path(group.namespace, group.name, "status")
            await _unless_absent(client.patch(path, {"status": {"usage": usage, "provisioning": None}}))


async def _stop_spending(client: Client) -> None:
    """Close each grant's count too, which a later leader would otherwise continue over the time between."""
    for stored in map(PriorityGrant.from_json, await client.items(PRIORITY_GRANTS)):
        if stored.status.gpus:
            grant = stored.as_of(now := time.time())
            status = (grant.with_gpus(0, now) if grant.active else grant).status.to_json()
            await _unless_absent(
                client.patch(PRIORITY_GRANTS.path(None, grant.name, "status"), {"status": status})
            )


async def _reset_node_states(client: Client) -> None:
    """Commands would otherwise take a node for faulty for ever. The strikes stay for a later leader."""
    for raw in await client.items(NODE_HEALTHS):
        path = NODE_HEALTHS.path(name=raw["metadata"]["name"])
        await _unless_absent(client.patch(path, {"status": {"state": NodeState.HEALTHY, "message": ""}}))


async def _clear_reservation_statuses(client: Client) -> None:
    """They would otherwise go on saying that nodes will be clear, which nobody sees to any more."""
    for raw in await client.items(RESERVATIONS):
        path = RESERVATIONS.path(None, raw["metadata"]["name"], "status")
        await _unless_absent(client.patch(path, {"status": None}))


async def _ungate_pods(client: Client) -> int:
    """Undo the holds of all gated pods and ungate them. Returns how many there were."""
    informers, quiet = Informers(client), False
    ungated: set[str] = set()
    while True:
        await informers.pods.load(client)
        await _unless_absent(informers.claims.load(client))
        pods = [pod for pod in informers.pods.values() if not pod.deleting]
        gated = [pod for pod in pods if pod.gated]
        if quiet and not gated:
            return len(ungated)
        await undo_holds(informers, gated)
        touched = [pod for pod in pods if pod.gated or pod.progress.evict_at]
        await asyncio.gather(*(_unless_absent(_ungate(client, pod)) for pod in touched))
        ungated |= {pod.uid for pod in gated}
        if quiet := not gated:
            await asyncio.sleep(QUIET_SECONDS)


async def _ungate(client: Client, pod: Pod) -> None:
    """Lift Tutti's gate alone, and withdraw an eviction notice that nobody will carry out."""
    patch = {"metadata": {"annotations": {names.EVICT_AT: None}}}
    gates = {"spec": {"schedulingGates": [{"name": names.GATE, "$patch": "delete"}]}} if pod.gated else {}
    await client.patch(PODS.path(pod.namespace, pod.name), patch | gates, STRATEGIC)


async def _unless_absent(request: Awaitable[object]) -> None:
    try:
        await request
    except ApiError as error:
        if error.status != 404:
            raise
