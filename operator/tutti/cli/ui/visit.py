"""What a view is given, and what it returns."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

from aiohttp import web

from tutti.cli.common import Problem
from tutti.cli.ui.answers import Answers
from tutti.cli.ui.state import ClusterState
from tutti.cluster.client import Client

ROWS = 200
"""How many rows a table has, until the reader asks for more."""


class NotFound(Problem):
    """The address names something that does not exist."""


@dataclass(frozen=True)
class Site:
    """What all requests share."""

    client: Client
    state: ClusterState
    root: str
    """The path that every address begins with."""
    rates: Sequence[str]
    answers: Answers = field(default_factory=Answers)


@dataclass(frozen=True)
class Page:
    template: str
    title: str
    values: Mapping[str, object]


class Visit:
    """One request: its filters, and links from it."""

    def __init__(self, site: Site, request: web.Request) -> None:
        self.site, self.names, self.now = site, request.match_info, time.time()
        self._path = request.rel_url.raw_path
        self._query = {key: value.strip() for key, value in request.query.items()}
        self._words = self.get("q").casefold().split()

    def get(self, name: str, default: str = "") -> str:
        return self._query.get(name, default)

    def allows(self, name: str, *values: str) -> bool:
        """Whether the filter of this name is unset, or is one of the values."""
        return self.get(name) in ("", *values)

    def finds(self, *texts: str | None) -> bool:
        """Whether each word of the search is in one of the texts."""
        whole = " ".join(filter(None, texts)).casefold() if self._words else ""
        return all(word in whole for word in self._words)

    @property
    def filtered(self) -> bool:
        return any(self._query.values())

    @property
    def rows(self) -> int:
        asked = self.get("rows")
        return max(1, int(asked)) if asked.isdecimal() and len(asked) < 7 else ROWS

    def link(self, *path: str, **query: object) -> str:
        return self.site.root + "/".join(quote(part, safe="") for part in path) + _encoded(query)

    def gang_link(self, key: str, *more: str) -> str:
        """`key` is the gang's namespace and name, with a slash between."""
        return self.link("gangs", *key.split("/", 1), *more)

    def changed(self, changes: Mapping[str, object], path: str = "") -> str:
        """This address with some filters changed, or another view's with the same filters."""
        return (self.site.root + path if path else self._path) + _encoded({**self._query, **changes})

    @property
    def unfiltered(self) -> str:
        return self._path


def _encoded(query: Mapping[str, object]) -> str:
    text = urlencode({key: value for key, value in query.items() if value != ""})
    return text and "?" + text
