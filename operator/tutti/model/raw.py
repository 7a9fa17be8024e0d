"""What all raw Kubernetes objects have in common: where they live, who owns them, and their timestamps."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any
from urllib.parse import quote

Json = dict[str, Any]

NO_FIELD_MANAGERS: Json = {"managedFields": [{}]}
"""The metadata patch that clears an object's field managers; an empty list would be ignored."""

_LAST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True, slots=True)
class Resource:
    """One kind of object in the Kubernetes API."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @property
    def root(self) -> str:
        return "/api/v1" if self.api_version == "v1" else f"/apis/{self.api_version}"

    def path(self, namespace: str | None = None, name: str | None = None, subresource: str = "") -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and self.namespaced else ""
        named = f"/{quote(name, safe='')}" if name else ""
        return f"{self.root}{scope}/{self.plural}{named}{subresource and '/' + subresource}"


@dataclass(frozen=True, slots=True)
class Owner:
    """A controller owner reference."""

    api_version: str
    kind: str
    name: str
    uid: str


def controller_of(metadata: Json) -> Owner | None:
    for reference in metadata.get("ownerReferences") or ():
        if reference.get("controller"):
            return Owner(reference["apiVersion"], reference["kind"], reference["name"], reference["uid"])
    return None


def needs_no_field_managers(metadata: Json) -> bool:
    """Whether the object has field managers to spare: a controller made it, and nobody applied to it.

    The API server tracks none on an object that has none, which makes each write to it cheaper.
    """
    managers = metadata.get("managedFields") or ()
    applied = any(each.get("operation") == "Apply" and not each.get("subresource") for each in managers)
    return bool(managers) and not applied and controller_of(metadata) is not None


def version_of(metadata: Json) -> int:
    """The resource version as a number, which orders the states of one kind; 0 if never stored."""
    return int(metadata.get("resourceVersion") or 0)


@lru_cache(maxsize=4096)
def parse_time(text: str) -> float:
    """An RFC 3339 time as seconds since the epoch. Raises ValueError if it is not one."""
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def format_time(seconds: float, *, precise: bool = False) -> str:
    """RFC 3339 in UTC, to the second, or to the microsecond (Kubernetes' MicroTime) if `precise`."""
    text = datetime.fromtimestamp(min(seconds, _LAST_TIME), UTC).isoformat(
        timespec="microseconds" if precise else "seconds"
    )
    return text.removesuffix("+00:00") + "Z"
