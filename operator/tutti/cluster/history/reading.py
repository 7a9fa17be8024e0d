"""Reads history with a user's own rights: from the batches, or else by asking the operator."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from tutti.cluster.client import ApiError, Client
from tutti.cluster.history.batches import BatchStore, InPostgres
from tutti.cluster.history.store import StoreError
from tutti.model.history.api import (
    ANSWER_SECONDS,
    EVERY_NAMESPACE,
    HistoryQuerySpec,
    HistoryQueryStatus,
    Subject,
    unpack,
)
from tutti.model.history.records import Found, R, Selection, UsageRecord
from tutti.model.raw import Json
from tutti.model.resources import HISTORY_QUERIES


async def read(
    client: Client, kind: type[R], selection: Selection, live: Sequence[R], *, summary: bool = False
) -> Found[R]:
    """`live` are the records of the PodGroups that exist. If history cannot be read, they are the result."""
    try:
        try:
            return await BatchStore(client).find(kind, selection, live)
        except (InPostgres, ApiError) as error:
            if isinstance(error, ApiError) and error.status != 403:
                raise
        found = await _ask(client, kind, selection, summary)
        if found.records or not found.gaps:
            return found
        cause = " ".join(found.gaps)
    except ApiError as error:
        causes = {403: "You may not create HistoryQueries here.", 404: "The CRDs of history are missing."}
        cause = causes.get(error.status, f"History cannot be read: {error.message}.")
    except StoreError as error:
        cause = f"History cannot be read: {error}."
    return Found(list(filter(selection.includes, live)), [f"{cause} Deleted gangs are left out."])


async def _ask(client: Client, kind: type[R], selection: Selection, summary: bool) -> Found[R]:
    spec = HistoryQuerySpec(
        subject=Subject.USAGE if kind is UsageRecord else Subject.DECISIONS,
        since=selection.since,
        until=None if selection.until == math.inf else selection.until,
        namespace=selection.namespace,
        queue=selection.queue,
        gang=selection.gang,
        summary=summary,
    )
    try:
        # From there an administrator can also ask about a namespace that has been deleted.
        query = await _create(client, EVERY_NAMESPACE, spec)
    except ApiError as error:
        if error.status != 403 or selection.namespace is None:
            raise
        query = await _create(client, selection.namespace, spec)
    try:
        return await _follow(client, query["metadata"], kind)
    except (TimeoutError, StoreError):
        with suppress(ApiError):
            await client.delete(
                HISTORY_QUERIES.path(query["metadata"]["namespace"], query["metadata"]["name"])
            )
        raise StoreError("the operator does not answer") from None


async def _create(client: Client, namespace: str, spec: HistoryQuerySpec) -> Json:
    query = {
        "apiVersion": HISTORY_QUERIES.api_version,
        "kind": HISTORY_QUERIES.kind,
        "metadata": {"namespace": namespace, "generateName": "query-"},
        "spec": spec.to_json(),
    }
    return await client.create(HISTORY_QUERIES, query)


async def _follow(client: Client, query: Json, kind: type[R]) -> Found[R]:
    """A watch shows every version of the query, and so every page of its answer."""
    params = {
        "watch": "true",
        "fieldSelector": f"metadata.name={query['name']}",
        "resourceVersion": query["resourceVersion"],
    }
    pages: dict[int, list[R]] = {}
    path, unread = HISTORY_QUERIES.path(query["namespace"]), b""
    async with client.open("GET", path, params=params, seconds=10 * ANSWER_SECONDS) as response:
        while chunk := await asyncio.wait_for(response.content.readany(), ANSWER_SECONDS):
            *lines, unread = (unread + chunk).split(b"\n")
            for event in map(msgspec.json.decode, lines):
                if event["type"] != "MODIFIED":
                    raise StoreError(event["type"])
                status = HistoryQueryStatus.model_validate(event["object"].get("status") or {})
                if status.page:
                    pages[status.page] = unpack(status.records, kind)
                    if len(pages) == status.pages:
                        return Found([each for page in pages.values() for each in page], list(status.gaps))
    raise StoreError("the watch ended")
