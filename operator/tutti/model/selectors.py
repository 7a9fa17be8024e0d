"""Label selectors, node selectors, taints and tolerations."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from msgspec import Struct

from tutti.model.raw import Json

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def _compares(operator: str, left: str, right: str) -> bool:
    if not (_INTEGER.fullmatch(left) and _INTEGER.fullmatch(right)):
        return False
    return int(left) > int(right) if operator == "Gt" else int(left) < int(right)


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                return _compares(self.operator, value, self.values[0])
        return False

    def to_json(self) -> Json:
        values = {"values": list(self.values)} if self.values else {}
        return {"key": self.key, "operator": self.operator, **values}

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        listed = ", ".join(map(str, self.values[:4])) + (", ..." if len(self.values) > 4 else "")
        return f"{self.key} {self.operator}" + (f" ({listed})" if self.values else "")


def _requirements(raw: Iterable[Json] | None) -> tuple[Requirement, ...]:
    return tuple(
        Requirement(entry.get("key", ""), entry.get("operator", ""), tuple(entry.get("values") or ()))
        for entry in raw or ()
    )


class LabelSelector(Struct, frozen=True, cache_hash=True):
    """A label selector. One with no requirements matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def from_json(cls, raw: Json | None) -> Self:
        """As in Kubernetes, `{}` matches everything and None matches nothing."""
        if raw is None:
            return cls((Requirement("", "In"),))
        equal = cls.of(raw.get("matchLabels") or {}).requirements
        return cls(equal + _requirements(raw.get("matchExpressions")))

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> Self:
        return cls(tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items())))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 - twice as fast as all(), and this is hot
            if not requirement.matches(labels):
                return False
        return True

    def __str__(self) -> str:
        return ", ".join(map(str, self.requirements))


class NodeTerm(NamedTuple):
    labels: tuple[Requirement, ...] = ()
    fields: tuple[Requirement, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return (
            bool(self.labels or self.fields)
            and all(requirement.matches(labels) for requirement in self.labels)
            and all(requirement.matches({"metadata.name": name}) for requirement in self.fields)
        )

    def to_json(self) -> Json:
        parts = {"matchExpressions": self.labels, "matchFields": self.fields}
        return {key: [entry.to_json() for entry in part] for key, part in parts.items() if part}


class NodeSelector(Struct, frozen=True, cache_hash=True):
    """A node selector. A node must match one of its terms."""

    terms: tuple[NodeTerm, ...]

    @classmethod
    def from_json(cls, raw: Json | None) -> Self | None:
        if raw is None:
            return None
        return cls(
            tuple(
                NodeTerm(_requirements(term.get("matchExpressions")), _requirements(term.get("matchFields")))
                for term in raw.get("nodeSelectorTerms") or ()
            )
        )

    @classmethod
    def only(cls, node: str) -> Self:
        return cls((NodeTerm(fields=(Requirement("metadata.name", "In", (node,)),)),))

    @classmethod
    def outside(cls, labels: Iterable[tuple[str, str]]) -> Self:
        """Matches the nodes that lack any of these labels."""
        return cls(tuple(NodeTerm((Requirement(key, "NotIn", (value,)),)) for key, value in labels))

    @property
    def named(self) -> frozenset[str] | None:
        """The only nodes that can match, if every term names them; otherwise None."""
        names: set[str] = set()
        for term in self.terms:
            listed = [field.values for field in term.fields if field.operator == "In"]
            if not listed:
                return None
            names.update(listed[0])
        return frozenset(names)

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(term.matches(name, labels) for term in self.terms)

    def to_json(self) -> Json:
        return {"nodeSelectorTerms": [term.to_json() for term in self.terms]}

    def __str__(self) -> str:
        return " or ".join(", ".join(map(str, term.labels + term.fields)) for term in self.terms[:3])


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{self.value and '=' + self.value}:{self.effect}"


def taints_of(
    raw: Iterable[Json] | None, effects: tuple[str, ...] = ("NoSchedule", "NoExecute")
) -> tuple[Taint, ...]:
    """By default, those taints of a node or device that keep pods off it."""
    return tuple(
        Taint(taint.get("key", ""), taint.get("value", ""), taint["effect"])
        for taint in raw or ()
        if taint.get("effect") in effects
    )


class Toleration(NamedTuple):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        if (self.effect and self.effect != taint.effect) or (self.key and self.key != taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return _compares(self.operator, taint.value, self.value)
        return self.operator == "Exists" or (self.operator == "Equal" and self.value == taint.value)

    def to_json(self) -> Json:
        keys = ("key", "operator", "value", "effect", "tolerationSeconds")
        return {key: value for key, value in zip(keys, self, strict=True) if value not in ("", None)}


def tolerations_of(raw: Iterable[Json] | None) -> tuple[Toleration, ...]:
    return tuple(
        Toleration(
            entry.get("key") or "",
            entry.get("operator") or "Equal",
            entry.get("value") or "",
            entry.get("effect") or "",
            entry.get("tolerationSeconds"),
        )
        for entry in raw or ()
    )


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    """The first taint that none of the tolerations tolerates; None if all are tolerated."""
    for taint in taints:
        if not any(toleration.tolerates(taint) for toleration in tolerations):
            return taint
    return None
