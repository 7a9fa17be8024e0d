"""Finds the pods that a workload left behind when it was deleted with `--cascade=orphan`."""

from tutti.cluster import owners
from tutti.cluster.client import Client
from tutti.cluster.informers import Informers
from tutti.cluster.workloads.adapter import Adapter
from tutti.cluster.workloads.catalog import adapter_of_id
from tutti.cluster.workloads.paths import annotations_of
from tutti.model import names
from tutti.model.pods import Pod
from tutti.model.raw import Json, Owner, controller_of

_MOST_READ = 3
"""How many workload-ids are looked into. A gang's name has two only while an earlier workload is deleted."""


async def inherited_id(informers: Informers, adapter: Adapter, raw: Json) -> str:
    """The workload-id of the pods that this new workload will adopt; empty if there are none.

    With another id they would not be members, and its controller would replace them as of an older template.
    """
    metadata = raw["metadata"]
    if (
        names.MIN_MEMBER not in annotations_of(raw)
        or not metadata.get("name")
        or not adapter.adopts_pods(raw)
    ):
        return ""
    namespace, gangs = metadata["namespace"], set(adapter.gang_names(raw))
    if adapter.endings and not any(informers.groups.get(namespace, name) for name in gangs):
        return ""  # Jobs come in bursts, and are spared the search.
    by_id = {
        pod.labels.get(names.WORKLOAD_ID, ""): pod
        for pod in informers.pods.values()
        if pod.namespace == namespace and pod.gang in gangs and not pod.deleting and not pod.finished
    }
    for found in [each for each in by_id if adapter_of_id(each) is adapter][:_MOST_READ]:
        if await _is_orphan(informers.client, by_id[found]):
            return found
    return ""


async def _is_orphan(client: Client, pod: Pod) -> bool:
    """Whether the pod will stay. It is read afresh, as the watch may not show yet that it lost its owner."""
    owner: Owner | None = Owner("v1", "Pod", pod.name, pod.uid)
    for _ in range(owners.LONGEST_CHAIN):
        if owner is None:
            return True
        raw = await owners.fetch(client, pod.namespace, owner)
        if raw is None or "deletionTimestamp" in raw["metadata"]:
            return False
        owner = controller_of(raw["metadata"])
    return False
