"""Answers each HistoryQuery with the history of the namespace that it was created in."""

import asyncio
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import structlog

from tutti.cluster.client import ApiError, Client
from tutti.cluster.history.store import StoreError
from tutti.cluster.informer import Informer
from tutti.model.history.api import (
    ANSWER_SECONDS,
    EVERY_NAMESPACE,
    MAX_PACKED_BYTES,
    MAX_RECORDS,
    HistoryQuerySpec,
    HistoryQueryStatus,
    Subject,
    pack,
)
from tutti.model.history.records import DecisionRecord, Found, Record, Selection, UsageRecord
from tutti.model.raw import Json, parse_time
from tutti.model.resources import HISTORY_QUERIES, NAMESPACES
from tutti.runtime.history.recorder import Recorder

log = structlog.get_logger()

_PAGE_RECORDS = 10_000
_MAX_GAPS = 20


@dataclass(frozen=True)
class _Query:
    namespace: str
    name: str
    uid: str
    created: float
    spec: HistoryQuerySpec

    @classmethod
    def from_json(cls, raw: Json) -> "_Query":
        about = raw["metadata"]
        spec = HistoryQuerySpec.model_validate(raw["spec"])
        return cls(
            about["namespace"], about["name"], about["uid"], parse_time(about["creationTimestamp"]), spec
        )


class Queries:
    """One query at a time, and the namespaces in turn, so that no tenant takes the operator for itself."""

    def __init__(self, client: Client, recorder: Recorder) -> None:
        self._client, self._recorder = client, recorder
        self._waiting: dict[str, list[_Query]] = {}
        self._arrived = asyncio.Event()

    async def run(self) -> None:
        informer = Informer(HISTORY_QUERIES, _Query.from_json)
        informer.listeners.append(self._on_change)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(informer.run(self._client))
            while await self._arrived.wait():
                namespace = next(iter(self._waiting))
                query, *rest = self._waiting.pop(namespace)
                if rest:
                    self._waiting[namespace] = rest
                elif not self._waiting:
                    self._arrived.clear()
                await self._handle(query)

    def _on_change(self, old: _Query | None, new: _Query | None) -> None:
        if new and (not old or old.uid != new.uid):
            self._waiting.setdefault(new.namespace, []).append(new)
            self._arrived.set()

    async def _handle(self, query: _Query) -> None:
        began = time.monotonic()
        try:
            if time.time() < query.created + ANSWER_SECONDS:
                await self._answer(query)
        except ApiError as error:
            log.warning("history query not answered", namespace=query.namespace, cause=error.message)
        except Exception:
            log.exception("history query not answered", namespace=query.namespace)
        with suppress(ApiError):
            await self._client.delete(HISTORY_QUERIES.path(query.namespace, query.name), query.uid)
        # Queries get at most half of the time.
        await asyncio.sleep(time.monotonic() - began)

    async def _answer(self, query: _Query) -> None:
        try:
            found = await self._find(query)
        except (StoreError, ApiError) as error:
            # The cause may name a host or a user, which is not for tenants.
            log.warning("history cannot be read", cause=str(error))
            found = Found([], ["The operator cannot read its history; its log says why."])
        if len(found.records) > MAX_RECORDS:
            found = Found([], [f"There are more than {MAX_RECORDS:,} records; ask for a shorter period."])
        pages = await asyncio.to_thread(lambda: list(_pages(found.records)))
        path = HISTORY_QUERIES.path(query.namespace, query.name, "status")
        for number, page in enumerate(pages, 1):
            gaps = tuple(found.gaps[:_MAX_GAPS])
            status = HistoryQueryStatus(page=number, pages=len(pages), records=page, gaps=gaps)
            await self._client.patch(path, {"metadata": {"uid": query.uid}, "status": status.to_json()})

    async def _find(self, query: _Query) -> Found[Any]:
        spec, born = query.spec, 0.0
        namespace = spec.namespace if query.namespace == EVERY_NAMESPACE else query.namespace
        if query.namespace != EVERY_NAMESPACE:
            # An earlier namespace of this name may have been somebody else's.
            raw = await self._client.call("GET", NAMESPACES.path(name=query.namespace))
            born = parse_time(raw["metadata"]["creationTimestamp"])
        until = math.inf if spec.until is None else spec.until
        selection = Selection(spec.since or 0, until, namespace, spec.queue, spec.gang, born)
        store, newer = self._recorder.store, await self._recorder.unwritten()
        if spec.subject is Subject.DECISIONS:
            return await store.decisions(
                selection, [each for each in newer if isinstance(each, DecisionRecord)]
            )
        usage = [each for each in newer if isinstance(each, UsageRecord)]
        return await store.usage(selection, usage, summary=spec.summary)


def _pages(records: Sequence[Record]) -> Iterator[str]:
    if len(records) <= _PAGE_RECORDS and len(packed := pack(records)) <= MAX_PACKED_BYTES:
        yield packed
    else:
        yield from _pages(records[: len(records) // 2])
        yield from _pages(records[len(records) // 2 :])
