"""The kinds in which history is stored and asked for, and the packing of records into them."""

import base64
import lzma
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

import msgspec
from pydantic import Field

from tutti.model.history.records import R, Record
from tutti.model.schema import ApiType, Message, Time

FORMAT = 1
MAX_PACKED_BYTES = 700_000
"""Of one object, well below etcd's limit on a request."""
_MAX_UNPACKED_BYTES = 64 * 1024 * 1024

MAX_RECORDS = 250_000
"""Of one answer, which passes through the operator's memory and through etcd."""
ANSWER_SECONDS = 30
EVERY_NAMESPACE = "kube-system"
"""No gang runs in this namespace, and a HistoryQuery there may ask about all others."""

_Name = Annotated[str, Field(max_length=253)]


class HistoryBatchSpec(ApiType):
    format: int = FORMAT
    """The version of the packing and of the records."""
    usage: str = ""
    """Usage records: JSON, compressed with xz, in base64."""
    decisions: str = ""
    """Decision records, likewise."""


class Subject(StrEnum):
    USAGE = "Usage"
    DECISIONS = "Decisions"


class HistoryQuerySpec(ApiType):
    subject: Subject
    """Usage or Decisions."""
    since: Time | None = None
    """The start of the period."""
    until: Time | None = None
    """The end of the period."""
    namespace: _Name | None = None
    """Only in kube-system: the namespace to ask about, or else all. Any other query is about its own."""
    queue: _Name | None = None
    """Only this queue."""
    gang: _Name | None = None
    """Only gangs of this name."""
    summary: bool = False
    """All but the largest gangs may be rolled up."""


class HistoryQueryStatus(ApiType):
    page: int = 0
    """Which page of the answer this is, from 1. Each replaces the one before."""
    pages: int = 0
    """How many pages the answer has. After the last, the query is deleted."""
    records: str = ""
    """This page's records, packed as in a HistoryBatch."""
    gaps: tuple[Message, ...] = ()
    """What could not be read."""


def pack(records: Sequence[Record]) -> str:
    """Sorted, a gang's records are neighbours, which compresses well."""
    text = msgspec.json.encode(sorted(records, key=lambda record: (record.namespace, record.key)))
    return base64.b64encode(lzma.compress(text, preset=1)).decode() if records else ""


def unpack(packed: str, kind: type[R]) -> list[R]:
    """Raises ValueError if the text is damaged."""
    if not packed:
        return []
    decompressor = lzma.LZMADecompressor()
    try:
        text = decompressor.decompress(base64.b64decode(packed), _MAX_UNPACKED_BYTES)
        if not decompressor.eof:
            raise ValueError("it is cut short")
        records: list[R] = msgspec.json.decode(text, type=list[kind])  # type: ignore[valid-type]
    except (lzma.LZMAError, msgspec.MsgspecError) as error:
        raise ValueError(str(error)) from error
    return records
