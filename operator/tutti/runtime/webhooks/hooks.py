"""What an admission webhook is to Tutti: when the API server calls it, and what answers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from tutti.model.raw import Json


class Refusal(Exception):
    """Raised by a review to deny the request. The message goes to whoever sent it."""

    def __init__(self, message: str, code: int = 422) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Consent:
    patch: list[Json] = field(default_factory=list)
    """JSON Patch operations."""
    warnings: list[str] = field(default_factory=list)


Review = Callable[[Json], Awaitable[Consent]]
"""Takes an AdmissionReview's `request`."""


@dataclass(frozen=True)
class Hook:
    """Plain data, so that a local run and the Helm chart register the same webhooks."""

    name: str
    """Served at `/<name>`, and registered as `<name>.tutti.dev`."""
    mutating: bool
    settings: Json
    """Fields of the API's webhook type: rules, selectors, matchConditions, failurePolicy, sideEffects..."""
    leader_only: bool = False
    """A replica that does not lead passes the request on to the one that does."""
