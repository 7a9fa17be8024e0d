"""Reads what the cluster knows of a gang's current attempt, within a time limit, into one record."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Iterable, Sequence
from typing import TypeVar

from tutti import __version__
from tutti.cluster.client import ApiError, Client
from tutti.model import resources
from tutti.model.gang import Gang
from tutti.model.pods import Pod
from tutti.model.raw import Json, Resource, format_time
from tutti.model.wording import subject

T = TypeVar("T")

FORMAT = 1
READ_SECONDS = 10
MAX_MEMBERS = 2000
MAX_PODS = 64
MAX_CLAIMS = 128
MAX_EVENTS = 400
# No index serves a query for Events, so each one reads all that the namespace has.
EVENT_PAGES = 4
EVENT_QUERIES = 4
_GPU_LABELS = ("nvidia.com/", "amd.com/", "gpu.intel.com/", "node.kubernetes.io/", "topology.kubernetes.io/")


async def read_attempt(client: Client, gang: Gang, claim_names: Iterable[str], settings: Json) -> Json:
    """The record, not yet redacted. Lists begin with what concerns the missing members."""
    members = {pod.uid for pod in (*gang.running, *gang.succeeded)}
    pods = _by_interest(gang.pods, members)
    reader = _Reader(client, gang.group.namespace)
    if len(pods) > MAX_PODS:
        reader.gaps.append(f"Of {len(pods)} pods, only {MAX_PODS} are kept whole, with claims and Events.")
    try:
        async with asyncio.timeout(READ_SECONDS):
            await reader.read(gang, pods[:MAX_PODS], list(claim_names))
    except TimeoutError:
        reader.gaps.append(f"The API server did not give everything within {READ_SECONDS} s.")
    group, owner = gang.group, gang.group.owner
    qos = {raw["metadata"]["uid"]: raw.get("status", {}).get("qosClass") for raw in reader.pods}
    return {
        "format": FORMAT,
        "attempt": gang.status.attempt,
        "savedAt": format_time(time.time()),
        "podGroup": {
            "namespace": group.namespace,
            "name": group.name,
            "uid": group.uid,
            "spec": gang.spec.to_json(),
            "status": gang.status.to_json(),
        },
        "workload": owner
        and {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid},
        "versions": {"kubernetes": reader.version, "tutti": __version__},
        "settings": settings,
        "podCount": len(pods),
        "members": [_member(pod, pod.uid in members, qos.get(pod.uid)) for pod in pods[:MAX_MEMBERS]],
        "pods": reader.pods,
        "claims": reader.claims,
        "devices": [_device(claim, result, reader.published) for claim, result in _results(reader.claims)],
        "nodes": [_node(raw) for raw in reader.nodes],
        "events": reader.events,
        "gaps": list(dict.fromkeys(reader.gaps)),
    }


def _by_interest(pods: Sequence[Pod], members: set[str]) -> list[Pod]:
    """Missing members first, but never so many of one kind that no other kind, or no healthy one, is kept."""
    seen: Counter[tuple[object, ...]] = Counter()

    def rank(pod: Pod) -> tuple[bool, bool, bool]:
        kind = (pod.uid in members, pod.role, pod.phase, pod.gated, _trouble(pod).partition(":")[0])
        seen[kind] += 1
        return seen[kind] > 1, pod.uid in members, pod.gated

    ranked = sorted(pods, key=rank)
    kept = sorted(ranked[:MAX_PODS], key=lambda pod: (pod.uid in members, len(pod.name), pod.name))
    return kept + ranked[MAX_PODS:]


class _Reader:
    """Reads an attempt's objects one kind after another, so that running out of time loses only the rest."""

    def __init__(self, client: Client, namespace: str) -> None:
        self._client, self._namespace = client, namespace
        self.version: str | None = None
        self.pods: list[Json] = []
        self.claims: list[Json] = []
        self.nodes: list[Json] = []
        self.events: list[Json] = []
        self.published: dict[tuple[str, str, str], Json] = {}
        self.gaps: list[str] = []

    async def read(self, gang: Gang, pods: list[Pod], other_claims: list[str]) -> None:
        uids = {pod.uid for pod in pods}
        found = await self._get_all(resources.PODS, [pod.name for pod in pods])
        self.pods = [raw for raw in found if raw["metadata"]["uid"] in uids]
        if len(self.pods) < len(pods):
            self.gaps.append(
                f"{subject(len(pods) - len(self.pods), 'pod', 'were gone')} already or could not be read."
            )
        version = await self._try("the version", self._client.get("/version"))
        self.version = version.get("gitVersion") if version else None
        names = list(
            dict.fromkeys([*(name for raw in self.pods for name in _claim_names(raw)), *other_claims])
        )
        self.claims = await self._get_all(resources.CLAIMS, names[:MAX_CLAIMS])
        nodes = list(dict.fromkeys(pod.node or pod.pinned for pod in pods if pod.node or pod.pinned))
        await asyncio.gather(self._read_devices(nodes), self._try("Events", self._read_events(gang)))
        self.nodes = await self._get_all(resources.NODES, nodes)

    async def _try(self, what: str, reading: Awaitable[T]) -> T | None:
        try:
            return await reading
        except ApiError as error:
            self.gaps.append(f"Could not read {what}: {error.reason or error.message}.")
            return None

    async def _get_all(self, resource: Resource, names: list[str]) -> list[Json]:
        paths = (resource.path(self._namespace, name) for name in names)
        found = await asyncio.gather(*(self._try(resource.plural, self._client.get(path)) for path in paths))
        return [raw for raw in found if raw]

    async def _read_devices(self, nodes: list[str]) -> None:
        wanted = {_device_key(result) for _, result in _results(self.claims)}

        async def read(selector: str) -> None:
            listing = self._client.items(resources.SLICES, fieldSelector=selector)
            slices = await self._try("resourceslices", listing) or []
            for spec in sorted((raw["spec"] for raw in slices), key=lambda s: s["pool"].get("generation", 0)):
                for device in spec.get("devices") or ():
                    if (key := (spec["driver"], spec["pool"]["name"], device["name"])) in wanted:
                        self.published[key] = device

        if wanted:
            await asyncio.gather(*(read(f"spec.nodeName={node}") for node in nodes))
        for driver in sorted({driver for driver, _, _ in wanted - self.published.keys()}):
            await read(f"spec.driver={driver}")

    async def _read_events(self, gang: Gang) -> None:
        uids = [raw["metadata"]["uid"] for raw in (*self.pods, *self.claims)]
        owners = [ref["uid"] for raw in self.pods for ref in raw["metadata"].get("ownerReferences") or ()]
        top = [gang.group.owner.uid] if gang.group.owner else []
        order = {uid: rank for rank, uid in enumerate(dict.fromkeys([gang.uid, *uids, *top, *owners]))}
        found: dict[str, Json] = {}

        async def scan(**selector: str) -> bool:
            pages = 0
            async for page in self._client.pages(resources.EVENTS.path(self._namespace), **selector):
                found.update((e["metadata"]["uid"], e) for e in page.items if _subject(e) in order)
                ranked = sorted(
                    found.values(), key=lambda e: (e.get("type") != "Warning", order[_subject(e)])
                )
                self.events = [_event(raw) for raw in ranked[:MAX_EVENTS]]
                if (pages := pages + 1) >= EVENT_PAGES:
                    return False
            return True

        if not await scan():
            self.gaps.append("The namespace has too many Events to read them all.")
            for uid in list(order)[:EVENT_QUERIES]:
                await scan(fieldSelector=f"involvedObject.uid={uid}")


def _claim_names(pod: Json) -> list[str]:
    status = pod.get("status") or {}
    references = [
        *(pod["spec"].get("resourceClaims") or ()),
        *(status.get("resourceClaimStatuses") or ()),
        status.get("extendedResourceClaimStatus") or {},
    ]
    return [reference["resourceClaimName"] for reference in references if reference.get("resourceClaimName")]


def _results(claims: list[Json]) -> list[tuple[Json, Json]]:
    return [
        (claim, result)
        for claim in claims
        for result in claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results") or ()
    ]


def _device_key(result: Json) -> tuple[str, str, str]:
    return result["driver"], result["pool"], result["device"]


def _device(claim: Json, result: Json, published: dict[tuple[str, str, str], Json]) -> Json:
    device = published.get(_device_key(result), {})
    attributes = {name: next(iter(v.values()), None) for name, v in (device.get("attributes") or {}).items()}
    plain = {name.rpartition("/")[2].lower(): value for name, value in attributes.items()}
    return {
        "driver": result["driver"],
        "pool": result["pool"],
        "device": result["device"],
        "claim": claim["metadata"]["name"],
        "pods": [user["name"] for user in claim["status"].get("reservedFor") or ()],
        "uuid": plain.get("uuid"),
        "driverVersion": plain.get("driverversion"),
        "attributes": attributes,
        "taints": device.get("taints") or [],
    }


def _trouble(pod: Pod) -> str:
    trouble = pod.progress.rejected or pod.progress.waiting or (None if pod.node else pod.refusal)
    if trouble:
        return f"{trouble.reason}: {trouble.message}".removesuffix(": ")
    return f"Exited: with code {pod.progress.exit_codes[0]}" if pod.progress.exit_codes else ""


def _member(pod: Pod, member: bool, qos_class: str | None) -> Json:
    progress = pod.progress
    return {
        "name": pod.name,
        "uid": pod.uid,
        "role": pod.role,
        "node": pod.node or pod.pinned,
        "phase": "Gated" if pod.gated else pod.phase.value,
        "member": member,
        "qosClass": qos_class,
        "boundAt": progress.bound_at and format_time(progress.bound_at),
        "startedAt": progress.started_at and format_time(progress.started_at),
        "reported": progress.reported,
        "trouble": _trouble(pod),
    }


def _node(raw: Json) -> Json:
    """The fields of a node that bear on the attempt. No more, as the namespace's users can read evidence."""
    status, labels = raw.get("status") or {}, raw["metadata"].get("labels") or {}
    info = status.get("nodeInfo") or {}
    return {
        "name": raw["metadata"]["name"],
        "uid": raw["metadata"]["uid"],
        "versions": {key: value for key, value in info.items() if key.endswith(("Version", "osImage"))},
        "labels": {key: value for key, value in labels.items() if key.startswith(_GPU_LABELS)},
        "conditions": {
            condition["type"]: condition["status"] for condition in status.get("conditions") or ()
        },
        "taints": raw.get("spec", {}).get("taints") or [],
    }


def _subject(event: Json) -> str:
    return str(event.get("involvedObject", {}).get("uid"))


def _event(raw: Json) -> Json:
    series, subject = raw.get("series") or {}, raw["involvedObject"]
    return {
        "at": series.get("lastObservedTime") or raw.get("lastTimestamp") or raw.get("eventTime"),
        "type": raw.get("type"),
        "reason": raw.get("reason"),
        "kind": subject.get("kind"),
        "name": subject.get("name"),
        "uid": subject.get("uid"),
        "count": series.get("count") or raw.get("count") or 1,
        "source": raw.get("reportingComponent") or raw.get("source", {}).get("component"),
        "message": raw.get("message", ""),
    }
