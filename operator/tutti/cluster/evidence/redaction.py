"""Takes environment values, and what looks like a credential, out of objects that are kept as evidence."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

REDACTED = "<redacted>"
MAX_TEXT = 4096
# Shorter values, such as 1 or INFO, occur in ordinary text by chance.
SHORTEST_SEARCHED = 6

_FREE_TEXT = frozenset(
    {"annotations", "args", "command", "detail", "message", "note", "parameters", "trouble"}
)
_NAME_VALUE_LISTS = frozenset({"env", "httpHeaders"})
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_EMBEDS_ENVIRONMENT = re.compile(r"""(?i)\benv\w{0,40}\\*["']?\s?:""")
_VALUE = r"""(?:"[^"]*"|'[^']*'|[^\s;&|]+)"""
_CREDENTIAL = r"[\w-]{0,40}(?i:token|secret|passw(?:or)?d|api[-_]?key|access[-_]?key|credentials?)"
_ASSIGNMENT = re.compile(
    rf"(?<![\w-])([A-Z_][A-Z0-9_]*=|export \w+=|{_CREDENTIAL}=|--{_CREDENTIAL} +){_VALUE}"
)
_CREDENTIAL_FLAG = re.compile(f"--{_CREDENTIAL}")
_URL_PASSWORD = re.compile(r"(?<=://)[^/@\s]+(?=@)")


def redact(document: Any, public: Iterable[str] = ()) -> Any:
    """A copy without environment values, also where an annotation, an argument or a message repeats one.

    A value that is part of a `public` text, such as a pod's name, stays readable in messages.
    """
    known = "\n".join(public)
    values = {v for v in set(_environment(document)) if len(v) >= SHORTEST_SEARCHED and v not in known}
    return _Redactor(sorted(values, key=len, reverse=True)).copy(document)


def _environment(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _environment(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key == "env" and isinstance(item, list):
                yield from (str(e["value"]).strip() for e in item if isinstance(e, dict) and "value" in e)
            elif isinstance(item, list | dict):
                yield from _environment(item)


class _Redactor:
    def __init__(self, secrets: list[str]) -> None:
        self._secrets = secrets
        self._scrubbed: dict[str, str] = {}

    def copy(self, value: Any, key: str = "", free: bool = False) -> Any:
        free = free or key in _FREE_TEXT
        if isinstance(value, str):
            return self._scrub(value) if free else value
        if isinstance(value, list):
            return self._copy_list(value, key, free)
        if not isinstance(value, dict):
            return value
        if key == "annotations":
            value = {name: REDACTED if _is_copy(name, text) else text for name, text in value.items()}
        return {name: self.copy(item, name, free) for name, item in value.items() if name != "managedFields"}

    def _copy_list(self, items: list[Any], key: str, free: bool) -> list[Any]:
        if key in _NAME_VALUE_LISTS:
            return [{**e, "value": REDACTED} if isinstance(e, dict) and "value" in e else e for e in items]
        return [
            REDACTED
            if free and isinstance(before, str) and _CREDENTIAL_FLAG.fullmatch(before)
            else self.copy(item, free=free)
            for before, item in zip([None, *items], items, strict=False)
        ]

    def _scrub(self, original: str) -> str:
        if original not in self._scrubbed:
            text = original
            for secret in self._secrets:
                text = text.replace(secret, REDACTED)
            # Cut only after the patterns have run, which must see the end of what they begin to match.
            text = _URL_PASSWORD.sub(REDACTED, _ASSIGNMENT.sub(rf"\1{REDACTED}", text[: 4 * MAX_TEXT]))
            self._scrubbed[original] = text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + "…"
        return self._scrubbed[original]


def _is_copy(name: str, text: object) -> bool:
    """Whether an annotation is a copy of a manifest, which may hold values that no container has any more."""
    return name == _LAST_APPLIED or "last-applied" in name or bool(_EMBEDS_ENVIRONMENT.search(str(text)))
