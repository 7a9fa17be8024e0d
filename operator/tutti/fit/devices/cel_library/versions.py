"""Semantic versions."""

import re
from typing import Any

from tutti.fit.devices.cel_library.values import (
    BOOL,
    DYN,
    INT,
    MAP,
    STRING,
    Custom,
    Table,
    custom,
    succeeds,
    text_of,
)

_NUMBER = r"(?:0|[1-9][0-9]*)"
_TAG = rf"(?:[0-9]*[A-Za-z-][0-9A-Za-z-]*|{_NUMBER})"
_BUILD = r"[0-9A-Za-z-]+"
_SEMVER = re.compile(
    rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_TAG}(?:\.{_TAG})*+)?(?:\+{_BUILD}(?:\.{_BUILD})*+)?"
)
_SHORT = re.compile(r"v?([0-9]+)(?:\.([0-9]+)(?:\.([0-9]+)([-+].*)?)?)?")


def semver(text: str, normalize: bool = False) -> Custom:
    if normalize and (short := _SHORT.fullmatch(text)):
        text = ".".join(str(int(part or 0)) for part in short.groups()[:3]) + (short[4] or "")
    if not _SEMVER.fullmatch(text):
        raise ValueError(f"{text!r} is not a semantic version")
    return custom("version", text.partition("+")[0])


def precedence(version: Custom) -> tuple[Any, ...]:
    numbers, _, tags = text_of(version, "version").partition("-")
    ranks = [(0, int(tag), "") if tag.isdigit() else (1, 0, tag) for tag in tags.split(".")]
    return *map(int, numbers.split(".")), not tags, ranks


FUNCTIONS: Table = [
    *(("semver", takes, DYN, semver) for takes in ([STRING], [STRING, BOOL])),
    *(("isSemver", takes, BOOL, succeeds(semver)) for takes in ([STRING], [STRING, BOOL])),
    (".major", [MAP], INT, lambda version: precedence(version)[0]),
    (".minor", [MAP], INT, lambda version: precedence(version)[1]),
    (".patch", [MAP], INT, lambda version: precedence(version)[2]),
]
