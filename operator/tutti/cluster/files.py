"""The one reader of users' YAML and JSON files. It reads them as kubectl does, but refuses duplicate keys."""

import codecs
import json
import math
import os
import re
import sys
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import yaml

from tutti.model.raw import Json

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 1_000_000
"""In a YAML file, with each alias counted as the values it stands for."""

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_TAG = "tag:yaml.org,2002:"
_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep"
_NOT_SPACE = re.compile(r"\S")
_COMMON_MISTAKES = {
    r"```": "remove the Markdown fence (```)",
    r"\s*(//|/\*)": "neither YAML nor JSON has // or /* comments",
    r" *\t": "YAML cannot be indented with tabs; use spaces",
    r"[^#\"']*\xa0": "this line has a no-break space (U+00A0); use a plain one",
}

if TYPE_CHECKING:
    _Base = yaml.SafeLoader
else:
    _Base = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class FileError(Exception):
    """A file cannot be read. The message is one line: the file, the line if there is one, and the cause."""


class _Fault(Exception):
    def __init__(self, cause: str, line: int | None = None) -> None:
        self.cause, self.line = cause, line


def file_name(source: str | os.PathLike[str]) -> str:
    """What messages call this source."""
    return "standard input" if os.fspath(source) == "-" else os.fspath(source)


def read_documents(source: str | os.PathLike[str]) -> list[Json]:
    """The objects in a file, or on standard input for `-`, with lists taken apart. There is at least one."""
    try:
        text = _decode(_read(source))
        objects = [each for line, document in _parse(text) for each in _objects(document, line)]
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


def _decode(content: bytes) -> str:
    encoding = next((name for marks, name in _MARKS if content.startswith(marks)), "utf-8")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise _Fault(f"this is not {encoding.upper()} text; save the file as UTF-8", line) from error
    if "\0" in text:
        raise _Fault("this is binary, or UTF-16 without a byte order mark; save the file as UTF-8")
    # Files joined with `cat` keep their marks.
    return re.sub("^\ufeff", "", re.sub("\r\n?", "\n", text), flags=re.MULTILINE)


def _parse(text: str) -> list[tuple[int, object]]:
    """Each document, with the line on which it starts."""
    if not text.lstrip().startswith(("{", "[")):
        return list(_yaml_documents(text))
    try:
        return list(_json_documents(text))
    except json.JSONDecodeError as error:
        try:
            return list(_yaml_documents(text))
        except _Fault as fault:
            if (fault.line or 0) > error.lineno:
                raise
            raise _Fault(f"not valid JSON: {error.msg.removesuffix(' at').lower()}", error.lineno) from error
    except RecursionError:
        raise _Fault(_TOO_DEEP) from None
    except ValueError as error:
        # The JSON parser cannot tell the line of a duplicate key, and the YAML parser can.
        list(_yaml_documents(text.replace("\t", " ")))
        raise _Fault(str(error)) from error


def _json_documents(text: str) -> Iterator[tuple[int, object]]:
    decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=_finite, parse_float=_finite)
    position, counted, line = 0, 0, 1
    while start := _NOT_SPACE.search(text, position):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        document, position = decoder.raw_decode(text, start.start())
        _check_depth(document, line)
        yield line, document


def _unique(pairs: list[tuple[str, object]]) -> Json:
    mapping: Json = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} appears twice")
        mapping[key] = value
    return mapping


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a number that Kubernetes can store")
    return number


def _check_depth(document: object, line: int) -> None:
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        nested = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        if not (level := [child for children in nested for child in children]):
            return
    raise _Fault(_TOO_DEEP, line)


def _yaml_documents(text: str) -> Iterator[tuple[int, object]]:
    try:
        _check_size(text)
        loader = _Loader(text)
        while loader.check_node():
            if node := loader.get_node():
                yield node.start_mark.line + 1, loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(error, text) from error
    except yaml.reader.ReaderError as error:
        code = error.character if isinstance(error.character, int) else ord(error.character)
        line = text.count("\n", 0, max(0, text.find(chr(max(0, code))))) + 1
        raise _Fault(f"YAML does not allow the character U+{code:04X}", line) from error


def _syntax_fault(error: yaml.MarkedYAMLError, text: str) -> _Fault:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    lines = text.split("\n")
    # The parser notices some of these only a few lines later.
    for number in range(min(line, len(lines)), max(0, line - 3), -1):
        for pattern, cause in _COMMON_MISTAKES.items():
            if re.match(pattern, lines[number - 1]):
                return _Fault(cause, number)
    context = f" {error.context}" if error.context else ""
    if error.context_mark and error.context_mark.line + 1 != line:
        context += f" that starts on line {error.context_mark.line + 1}"
    return _Fault(f"not valid YAML: {error.problem}{context}", line)


def _check_size(text: str) -> None:
    """Measure what the aliases expand to before anything is built."""
    total, reach = 0, 0
    sizes: dict[str | None, tuple[int, int]] = {}
    enclosing: list[tuple[str | None, int, int]] = []
    for event in yaml.parse(text, _Base):
        line = event.start_mark.line + 1 if event.start_mark else None
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in sizes:
                raise _Fault(f"the alias *{event.anchor} has no complete anchor before it", line)
            values, height = sizes[event.anchor]
            total, reach = total + values, max(reach, len(enclosing) + height)
        elif isinstance(event, yaml.ScalarEvent):
            # Long text counts for more, so that repeating it cannot fill memory either.
            weight = 1 + len(event.value) // 64
            sizes[event.anchor], total = (weight, 0), total + weight
        elif isinstance(event, yaml.CollectionStartEvent):
            sizes.pop(event.anchor, None)
            enclosing.append((event.anchor, total, reach))
            total, reach = total + 1, len(enclosing)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, outer_reach = enclosing.pop()
            sizes[anchor], reach = (total - before, reach - len(enclosing)), max(reach, outer_reach)
        if reach > MAX_DEPTH:
            raise _Fault(_TOO_DEEP, line)
        if total > MAX_VALUES:
            raise _Fault(f"it has more than {MAX_VALUES:,} values once aliases are expanded", line)


class _Loader(_Base):
    """Builds only what JSON can hold: keys are strings, and so are dates and times such as `12:30`."""

    yaml_constructors: ClassVar[dict[Any, Any]] = {}

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._checked: set[yaml.Node] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # Checked before merging, because a key may override a merged one.
        if node not in self._checked:
            self._checked.add(node)
            seen: dict[str, int] = {}
            for key, _ in node.value:
                line = key.start_mark.line + 1
                if not isinstance(key, yaml.ScalarNode):
                    raise _Fault("a key must be text; is this a template that has not been rendered?", line)
                if key.value in seen and key.tag != f"{_TAG}merge":
                    raise _Fault(
                        f"the key {key.value!r} appears twice, first on line {seen[key.value]}", line
                    )
                seen[key.value] = line
        super().flatten_mapping(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        if not isinstance(node, yaml.MappingNode):
            raise _Fault("this is tagged as a mapping, but is not one", node.start_mark.line + 1)
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep) for key, value in node.value}

    def construct_plain(self, node: yaml.ScalarNode) -> object:
        text, kind = self.construct_scalar(node), node.tag.removeprefix(_TAG)
        if kind not in ("int", "float", "bool", "null") or ":" in text:
            return text
        try:
            value = yaml.SafeLoader.yaml_constructors[node.tag](self, node)
            return _finite(str(value)) if kind == "float" else value
        except (ValueError, LookupError) as error:
            raise _Fault(
                f"cannot read {text[:40]!r} as {kind}; quote it", node.start_mark.line + 1
            ) from error

    def construct_unknown(self, node: yaml.Node) -> object:
        raise _Fault(f"the tag {node.tag.replace(_TAG, '!!')} is not supported", node.start_mark.line + 1)


_Loader.yaml_constructors.update(
    {
        f"{_TAG}{kind}": _Loader.construct_plain
        for kind in ("str", "int", "float", "bool", "null", "timestamp", "value")
    }
    | {f"{_TAG}{kind}": yaml.SafeLoader.yaml_constructors[f"{_TAG}{kind}"] for kind in ("map", "seq")}
    | {None: _Loader.construct_unknown}
)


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
