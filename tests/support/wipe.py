"""Empties a shared control plane between tests, much faster than deleting namespaces would."""

import asyncio
import time
from contextlib import suppress

from tutti.cluster.client import ApiError
from tutti.model import resources as kinds
from tutti.model.raw import Resource

WORKLOADS = (
    Resource("batch/v1", "CronJob", "cronjobs"),
    Resource("batch/v1", "Job", "jobs"),
    Resource("apps/v1", "Deployment", "deployments"),
    Resource("apps/v1", "ReplicaSet", "replicasets"),
    Resource("apps/v1", "StatefulSet", "statefulsets"),
    Resource("apps/v1", "DaemonSet", "daemonsets"),
)
THE_REST = (
    kinds.PODS,
    kinds.CLAIMS,
    kinds.CLAIM_TEMPLATES,
    kinds.VOLUME_CLAIMS,
    kinds.DISRUPTION_BUDGETS,
    kinds.SLICES,
    kinds.DEVICE_CLASSES,
    *kinds.TAINT_RULE_VERSIONS,
    kinds.NODES,
    kinds.VOLUMES,
    kinds.STORAGE_CLASSES,
    kinds.STORAGE_CAPACITIES,
    kinds.CSI_NODES,
    kinds.CSI_DRIVERS,
    kinds.PRIORITY_CLASSES,
    kinds.RUNTIME_CLASSES,
    kinds.RESOURCE_QUOTAS,
)


async def _items(client, resource):
    try:
        return await client.items(resource)
    except ApiError as error:
        if error.status == 404:
            return []
        raise


async def _custom_kinds(client):
    return [
        Resource(
            f"{spec['group']}/{next(each['name'] for each in spec['versions'] if each['storage'])}",
            spec["names"]["kind"],
            spec["names"]["plural"],
            spec["scope"] == "Namespaced",
        )
        for spec in (crd["spec"] for crd in await client.items(kinds.CRDS))
    ]


async def existing(client):
    """The UIDs of what `wipe` would remove now, for it to keep."""
    every = (*WORKLOADS, *THE_REST, kinds.NAMESPACES)
    lists = await asyncio.gather(*(_items(client, resource) for resource in every))
    return {item["metadata"]["uid"] for items in lists for item in items}


async def _remove(client, resource, metadata):
    path = resource.path(metadata.get("namespace"), metadata["name"])
    # A refusal is retried in the next round, if the object is still there.
    with suppress(ApiError):
        await client.delete(path, gracePeriodSeconds=0)
        if metadata.get("finalizers"):
            await client.patch(path, {"metadata": {"finalizers": None}})


async def _sweep(client, resources, keep):
    lists = await asyncio.gather(*(_items(client, resource) for resource in resources))
    found = [
        (resource, item["metadata"])
        for resource, items in zip(resources, lists, strict=True)
        for item in items
        if item["metadata"]["uid"] not in keep
    ]
    await asyncio.gather(*(_remove(client, *each) for each in found))
    return [f"{resource.kind} {metadata['name']}" for resource, metadata in found]


async def wipe(client, keep):
    """Remove all but `keep`. CRDs, RBAC objects and webhooks stay; namespaces go in the background."""
    owners = (*await _custom_kinds(client), *WORKLOADS)
    deadline = time.monotonic() + 60
    while left := await _sweep(client, owners, keep) + await _sweep(client, THE_REST, keep):
        assert time.monotonic() < deadline, f"could not remove {left[:10]}"
    for item in await client.items(kinds.NAMESPACES):
        if item["metadata"]["uid"] not in keep and "deletionTimestamp" not in item["metadata"]:
            await client.delete(kinds.NAMESPACES.path(None, item["metadata"]["name"]))
