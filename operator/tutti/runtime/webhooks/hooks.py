"""The types of an admission webhook: when the API server calls it, and the answers that it can give."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from tutti.model.raw import Json


class Refusal(Exception):
    """Raised by a review to deny the request. The message goes to whoever sent it."""

    def __init__(self, message: str, code: int = 422) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Allowed:
    """A review's answer that lets the request through."""

    patch: list[Json] = field(default_factory=list)
    """JSON Patch operations."""
    warnings: list[str] = field(default_factory=list)


Review = Callable[[Json], Awaitable[Allowed]]
"""Answers an AdmissionReview's `request`, or raises `Refusal`."""


@dataclass(frozen=True)
class Hook:
    """A webhook's registration, as plain data, so that a local run and the Helm chart share it."""

    name: str
    """Served at `/<name>`, and registered as `<name>.tutti.dev`."""
    mutating: bool
    settings: Json
    """Fields of the API's webhook type: rules, selectors, matchConditions, failurePolicy, sideEffects..."""
    leader_only: bool = False
    """A replica that does not lead passes the request on to the one that does."""
