"""Evidence of an attempt, kept in a ConfigMap with no owner, so that it outlives the pods and the job."""

import asyncio
import base64
import gzip
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol

import msgspec
import structlog

from tutti.cluster.client import METADATA_ONLY, ApiError, Client
from tutti.cluster.evidence.collect import FORMAT, read_attempt
from tutti.cluster.evidence.redaction import redact
from tutti.model.gang import Gang
from tutti.model.group import PodGroup
from tutti.model.raw import Json, version_of
from tutti.model.resources import CONFIG_MAPS

log = structlog.get_logger()

LABEL = "tutti.dev/evidence-of"
KEY = "evidence.json.gz"
MAX_BYTES = 128 * 1024
MAX_UNPACKED_BYTES = 8 * 1024 * 1024
LATEST_KEPT = 4
"""The first attempt is kept as well: later ones often fail only in its wake."""

LISTS = ("members", "pods", "claims", "devices", "nodes", "events")


class Named(Protocol):
    @property
    def name(self) -> str: ...


async def collect_evidence(client: Client, gang: Gang, claims: Iterable[Named], settings: Json) -> Json:
    """The redacted record of the gang's current attempt. What cannot be read is listed under `gaps`."""
    record = await read_attempt(client, gang, (claim.name for claim in claims), settings)
    public = [gang.group.namespace, *(f"{member['name']} {member['node']}" for member in record["members"])]
    redacted: Json = await asyncio.to_thread(redact, record, public)
    return redacted


async def save_evidence(
    client: Client, gang: Gang, claims: Iterable[Named], settings: Json, *, supersede: bool = False
) -> bool:
    """Store the current attempt's record; over an earlier one only if `supersede`. Returns if one exists.

    Raises `ApiError` only if trying again may help. A lasting refusal, such as a full quota, must not keep
    the gang's devices from being released.
    """
    group, attempt = gang.group, gang.status.attempt
    try:
        stored = await _stored_attempts(client, group)
        if supersede or attempt not in stored:
            packed = await asyncio.to_thread(_pack, await collect_evidence(client, gang, claims, settings))
            if attempt in stored:
                await client.delete(CONFIG_MAPS.path(group.namespace, _name(group.uid, attempt)))
            await _create(client, _config_map(group, attempt, packed))
        for earlier in sorted(stored - {attempt})[1 : -(LATEST_KEPT - 1)]:
            await client.delete(CONFIG_MAPS.path(group.namespace, _name(group.uid, earlier)))
    except ApiError as error:
        if error.transient:
            raise
        log.warning("evidence not saved", gang=group.key, attempt=attempt, cause=error.message)
        return False
    return True


async def load_evidence(
    client: Client, group: PodGroup, unreadable: Callable[[str], None] = lambda _: None
) -> list[Json]:
    """The saved records, oldest first. `unreadable` is told of each ConfigMap that is left out, and why."""
    records = []
    for raw in await client.items(CONFIG_MAPS, group.namespace, labelSelector=f"{LABEL}={group.uid}"):
        try:
            records.append(_unpack(raw))
        except ValueError as error:
            unreadable(f"ConfigMap {raw['metadata']['name']} {error}")
    return sorted(records, key=lambda record: record["attempt"])


async def find_deleted(client: Client, name: str, namespace: str | None) -> PodGroup | None:
    """The latest gang of this name or UID that has evidence, as it was when that was saved."""
    stored = await client.items(CONFIG_MAPS, namespace, labelSelector=LABEL)
    for raw in sorted(stored, key=lambda raw: version_of(raw["metadata"]), reverse=True):
        with suppress(ValueError, KeyError):
            saved = _unpack(raw)["podGroup"]
            if name in (saved["name"], saved["uid"]):
                metadata = raw["metadata"] | {"name": saved["name"], "uid": saved["uid"]}
                return PodGroup.from_json(saved | {"metadata": metadata})
    return None


def _name(uid: str, attempt: object) -> str:
    return f"tutti-evidence-{uid}-{attempt}"


async def _stored_attempts(client: Client, group: PodGroup) -> set[int]:
    selector = {"labelSelector": f"{LABEL}={group.uid}"}
    listing = await client.call(
        "GET", CONFIG_MAPS.path(group.namespace), params=selector, headers=METADATA_ONLY
    )
    suffixes = (
        item["metadata"]["name"].removeprefix(_name(group.uid, "")) for item in listing["items"] or ()
    )
    return {int(suffix) for suffix in suffixes if suffix.isdigit()}


async def _create(client: Client, config_map: Json) -> None:
    try:
        await client.create(CONFIG_MAPS, config_map)
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise


def _config_map(group: PodGroup, attempt: int, packed: bytes) -> Json:
    return {
        "apiVersion": CONFIG_MAPS.api_version,
        "kind": CONFIG_MAPS.kind,
        "metadata": {
            "namespace": group.namespace,
            "name": _name(group.uid, attempt),
            "labels": {LABEL: group.uid},
        },
        "immutable": True,
        "binaryData": {KEY: base64.b64encode(packed).decode()},
    }


def _pack(record: Json) -> bytes:
    """Halve the heaviest list until the record fits. Each list begins with what matters most."""

    def packed(value: object) -> bytes:
        return gzip.compress(msgspec.json.encode(value), compresslevel=5)

    record = dict(record)
    while len(msgspec.json.encode(record)) > MAX_UNPACKED_BYTES or len(data := packed(record)) > MAX_BYTES:
        weights = {key: len(packed(record[key])) for key in LISTS if record[key]}
        if not weights:
            return packed(record)
        key = max(weights, key=lambda key: weights[key])
        record[key] = record[key][: len(record[key]) // 2]
        if (gap := f"The list of {key} was shortened to fit {MAX_BYTES // 1024} KiB.") not in record["gaps"]:
            record["gaps"] = [*record["gaps"], gap]
    return data


class _Header(msgspec.Struct):
    format: int


class _Shape(msgspec.Struct, rename="camel"):
    """The fields that readers rely on. Whoever may write the namespace's ConfigMaps could forge a record."""

    attempt: int
    saved_at: str
    pod_group: Json
    versions: Json
    settings: Json
    pod_count: int
    members: list[Json]
    pods: list[Json]
    claims: list[Json]
    devices: list[Json]
    nodes: list[Json]
    events: list[Json]
    gaps: list[str]


def _unpack(raw: Json) -> Json:
    try:
        packed = base64.b64decode(raw["binaryData"][KEY])
        text = zlib.decompressobj(wbits=31).decompress(packed, MAX_UNPACKED_BYTES)
        if (found := msgspec.json.decode(text, type=_Header).format) != FORMAT:
            raise ValueError(f"has format {found}, and this version of tutti reads format {FORMAT}")
        shape = msgspec.json.decode(text, type=_Shape)
    except (KeyError, RecursionError, zlib.error, msgspec.MsgspecError) as error:
        raise ValueError("is damaged") from error
    uid = raw["metadata"]["labels"][LABEL]
    if shape.pod_group.get("uid") != uid or raw["metadata"]["name"] != _name(uid, shape.attempt):
        raise ValueError("belongs to another gang or attempt")
    record: Json = msgspec.json.decode(text)
    return record
