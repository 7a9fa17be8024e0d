"""The one reader of users' YAML and JSON files. libyaml decodes and parses both; Tutti adds the limits."""

import codecs
import json
import math
import os
import re
import sys
from collections.abc import Iterator
from typing import Any, ClassVar

import yaml

from tutti.model.raw import Json

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 1_000_000
"""Each alias counts as the values that it stands for."""

_TAG = "tag:yaml.org,2002:"
# JSON's numbers that YAML 1.1 would take for text.
_JSON_FLOAT = re.compile(r"-?[0-9.]+[eE][-+]?[0-9]+|NaN|-?Infinity")
_ESCAPES = re.compile(rb"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
_COMMON_MISTAKES = {
    rb"[^#\"']*```": "remove the Markdown fence (```)",
    rb"\s*(//|/\*)": "neither YAML nor JSON has // or /* comments",
    rb"[^#\"']*\xc2\xa0": "this line has a no-break space (U+00A0); use a plain one",
    rb".*\\u[dD][89abAB]": "write this character as it is, and not as a pair of \\u escapes",
}
_PROBLEMS = {
    "did not find expected <document start>": "put --- between objects, or put them in one list (jq -s)",
    "found character that cannot start any token": "a tab cannot indent YAML, nor @, % or ` begin a value",
}


class FileError(Exception):
    """A file cannot be read. The message is one line: the file, the line if there is one, and the cause."""


class _Fault(Exception):
    def __init__(self, cause: str, line: int | None = None) -> None:
        self.cause, self.line = cause, line


def file_name(source: str | os.PathLike[str]) -> str:
    """The name that messages give this source."""
    return "standard input" if os.fspath(source) == "-" else os.fspath(source)


def read_documents(source: str | os.PathLike[str]) -> list[Json]:
    """The objects in a file, or on standard input for `-`, with lists taken apart. There is at least one."""
    try:
        objects = [each for line, document in _parse(_read(source)) for each in _objects(document, line)]
        if not objects:
            raise _Fault("it holds no object")
        return objects
    except _Fault as fault:
        place = file_name(source) + (f", line {fault.line}" if fault.line else "")
        message = "".join(each if each.isprintable() else " " for each in f"{place}: {fault.cause[:300]}")
        raise FileError(message) from None


def _read(source: str | os.PathLike[str]) -> bytes:
    try:
        if os.fspath(source) == "-":
            content = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with open(source, "rb") as file:
                content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise _Fault(f"cannot read it: {(error.strerror or str(error)).lower()}") from error
    if len(content) > MAX_BYTES:
        raise _Fault(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
    return content


def _parse(content: bytes) -> list[tuple[int, object]]:
    """Each document, with the line on which it starts."""
    # libyaml would count such a mark as indentation, and silently nest what follows.
    if mark := re.search(rb"\n\xef\xbb\xbf(?!#)", content):
        cause = "a byte order mark stands inside the file, as after joining files; remove it"
        raise _Fault(cause, content.count(b"\n", 0, mark.end()) + 1)
    # The two things that JSON allows and YAML does not: objects in a row, as jq prints them, and an emoji
    # spelled as two escapes.
    if content.lstrip(codecs.BOM_UTF8 + b" \r\n").startswith((b"{", b"[")):
        content = re.sub(rb"(?<=[}\]])\s*\n(?=[{\[])", rb"\g<0>--- ", content)
        content = _ESCAPES.sub(lambda m: json.loads(b'"%s"' % m[1]).encode() if m[1] else m[0], content)
    try:
        return list(yaml.load_all(content, _Loader))
    except yaml.reader.ReaderError as error:
        cause = f"this is not UTF-8 text, or not printable ({error.reason}); save the file as UTF-8"
        raise _Fault(cause, content.count(b"\n", 0, error.position) + 1) from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        lines = content.splitlines()
        # The parser notices some of these only a few lines later.
        for number in range(min(line, len(lines)), max(0, line - 3), -1):
            for pattern, cause in _COMMON_MISTAKES.items():
                if re.match(pattern, lines[number - 1]):
                    raise _Fault(cause, number) from error
        cause = _PROBLEMS.get(error.problem or "") or f"{error.problem} {error.context or ''}".strip()
        if error.context_mark and error.context_mark.line + 1 != line:
            cause += f" that starts on line {error.context_mark.line + 1}"
        raise _Fault(f"not valid YAML or JSON: {cause}", line) from error


class _Loader(yaml.composer.Composer, yaml.CSafeLoader):
    """Builds only what JSON can hold, within the limits. Keys, dates and times such as `12:30` are text.

    The composer is PyYAML's Python one, so that a limit is met before any alias is expanded, and before
    deep nesting can overflow the C stack.
    """

    def __init__(self, content: bytes) -> None:
        yaml.CSafeLoader.__init__(self, content)
        yaml.composer.Composer.__init__(self)
        self._values = self._depth = self._deepest = 0
        self._anchored: dict[str, tuple[int, int]] = {}
        self._in_braces = False

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event: Any = self.peek_event()
        line, is_alias = event.start_mark.line + 1, isinstance(event, yaml.AliasEvent)
        if parent is None:
            self._anchored, self._in_braces = {}, getattr(event, "flow_style", False)
        if is_alias and event.anchor not in self._anchored:
            raise _Fault(f"the alias *{event.anchor} has no complete anchor before it", line)
        # Long text counts for more, so that repeating it cannot fill memory either.
        weight = 1 + len(getattr(event, "value", "")) // 64
        values, height = self._anchored[event.anchor] if is_alias else (weight, 0)
        values_before, deepest_before = self._values, self._deepest
        self._values, self._deepest = self._values + values, self._depth + height
        if self._deepest > MAX_DEPTH:
            raise _Fault(f"values are nested more than {MAX_DEPTH} deep", line)
        if self._values > MAX_VALUES:
            raise _Fault(f"it has more than {MAX_VALUES:,} values once aliases are expanded", line)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor:
            self._anchored[event.anchor] = self._values - values_before, self._deepest - self._depth
        self._deepest = max(self._deepest, deepest_before)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: dict[str, int] = {}
        for key, _ in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise _Fault("a key must be text; is this a template that has not been rendered?", line)
            if key.value in seen:
                raise _Fault(f"the key {key.value!r} appears twice, first on line {seen[key.value]}", line)
            if key.tag != f"{_TAG}merge":
                key.tag, seen[key.value] = f"{_TAG}str", line
        return node

    def construct_document(self, node: yaml.Node) -> tuple[int, object]:
        return node.start_mark.line + 1, super().construct_document(node)

    def _construct_scalar(self, node: yaml.ScalarNode) -> object:
        text, kind = self.construct_scalar(node), node.tag.removeprefix(_TAG)
        if self._in_braces and not node.style and _JSON_FLOAT.fullmatch(text):
            kind = "float"
        if kind not in ("int", "float", "bool", "null") or ":" in text:
            return text
        try:
            value = yaml.SafeLoader.yaml_constructors[_TAG + kind](self, node)
            if kind != "float" or math.isfinite(value):
                return value
        except (ValueError, LookupError):
            pass
        raise _Fault(f"cannot read {text[:40]!r} as {kind}; quote it", node.start_mark.line + 1)

    def _refuse_tag(self, node: yaml.Node) -> object:
        raise _Fault(f"the tag {node.tag.replace(_TAG, '!!')} is not supported", node.start_mark.line + 1)

    yaml_constructors: ClassVar[dict[Any, Any]] = {
        **dict.fromkeys(
            (_TAG + kind for kind in ("str", "int", "float", "bool", "null", "timestamp", "value")),
            _construct_scalar,
        ),
        f"{_TAG}map": yaml.SafeLoader.construct_yaml_map,
        f"{_TAG}seq": yaml.SafeLoader.construct_yaml_seq,
        None: _refuse_tag,
    }


def _objects(document: object, line: int) -> Iterator[Json]:
    if isinstance(document, list):
        for item in document:
            yield from _objects(item, line)
    elif isinstance(document, dict):
        kind, items = document.get("kind"), document.get("items") or []
        if kind != "List" and not (str(kind).endswith("List") and "items" in document):
            yield document
            return
        if not isinstance(items, list):
            raise _Fault(f"the items of a {kind} must be a list", line)
        # The API server's own lists, such as JobList, leave the kind off their items.
        implied = {} if kind == "List" else {"apiVersion": document.get("apiVersion"), "kind": str(kind)[:-4]}
        yield from (implied | each for each in _objects(items, line))
    elif document is not None:
        raise _Fault(f"expected an object with keys, but found {str(document)[:40]!r}", line)
