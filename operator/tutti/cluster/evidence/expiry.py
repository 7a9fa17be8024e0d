"""Deletes the evidence of a gang some time after its PodGroup has gone."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection

import structlog

from tutti.cluster.client import METADATA_ONLY, ApiError, Client
from tutti.cluster.evidence.store import LABEL
from tutti.cluster.informer import Informer
from tutti.model.group import PodGroup
from tutti.model.raw import Json, format_time, parse_time
from tutti.model.resources import CONFIG_MAPS

log = structlog.get_logger()

KEPT_SECONDS = 7 * 86400
MAX_KEPT = 50
"""ConfigMaps of deleted gangs in one namespace, where they count towards a ResourceQuota."""
SWEEP_SECONDS = 600
EXPIRES = "tutti.dev/expires"


async def expire_evidence(client: Client, groups: Informer[PodGroup]) -> None:
    while True:
        try:
            listing = await client.call(
                "GET", CONFIG_MAPS.path(), params={"labelSelector": LABEL}, headers=METADATA_ONLY
            )
            stored = [item["metadata"] for item in listing["items"] or ()]
            await sweep(client, stored, {group.uid for group in groups.values()}, time.time())
        except ApiError as error:
            log.warning("evidence not expired", cause=error.message)
        await asyncio.sleep(SWEEP_SECONDS)


async def sweep(client: Client, stored: list[Json], gangs: Collection[str], now: float) -> None:
    """`stored` is the metadata of all evidence, and `gangs` are the UIDs of the PodGroups that exist."""
    orphans = defaultdict(list)
    for metadata in stored:
        if metadata["labels"][LABEL] not in gangs:
            orphans[metadata["namespace"]].append(metadata)
        elif metadata.get("ownerReferences"):
            # Release 0.1 left evidence to the garbage collector.
            await _change(client, metadata, {"ownerReferences": None})
    for found in orphans.values():
        newest_first = sorted(found, key=lambda metadata: metadata["creationTimestamp"], reverse=True)
        for rank, metadata in enumerate(newest_first):
            expires = _expiry_of(metadata)
            if rank >= MAX_KEPT or (expires is not None and expires <= now):
                await _change(client, metadata, None)
            elif expires is None:
                await _change(client, metadata, {"annotations": {EXPIRES: format_time(now + KEPT_SECONDS)}})


def _expiry_of(metadata: Json) -> float | None:
    try:
        return parse_time(metadata["annotations"][EXPIRES])
    except (KeyError, ValueError, OverflowError):
        return None


async def _change(client: Client, metadata: Json, patch: Json | None) -> None:
    """Patch the metadata, or with None delete the ConfigMap. A refusal does not hold up the rest."""
    path = CONFIG_MAPS.path(metadata["namespace"], metadata["name"])
    try:
        await (client.patch(path, {"metadata": patch}) if patch else client.delete(path, metadata["uid"]))
    except ApiError as error:
        if error.transient:
            raise
