"""The decorators that register a handler with Kopf, and the values that a handler is given."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import kopf
import structlog

from tutti.cluster.client import Client
from tutti.cluster.informers import Informers
from tutti.model.raw import Json, Resource, version_of
from tutti.runtime.webhooks.hooks import Hook

log = structlog.get_logger()

# Not Kopf's default registry, which would log in by itself.
registry = kopf.OperatorRegistry()
hooks: list[Hook] = []
"""The webhooks that Kopf answers."""
field_selectors: dict[Resource, set[str]] = {}
"""For each kind, the selector of each of its reconcilers."""


@dataclass(frozen=True)
class Context:
    """What a handler may use of its replica."""

    informers: Informers
    """Reconcilers write through `informers.client`, which refuses writes unless this replica leads."""
    client: Client
    """For webhooks: its requests do not queue behind the leader's."""
    leading: asyncio.Event
    crds_changed: Callable[[], None]


@dataclass(frozen=True, slots=True)
class Request:
    """The object to reconcile, and the resourceVersion of the event that asked for it."""

    namespace: str
    name: str
    uid: str
    version: int


Reconciler = Callable[[Context, Request], Awaitable[float | None]]
AdmissionHandler = Callable[..., Awaitable[None]]


def reconciler(resource: Resource, *, field_selector: str = "") -> Callable[[Reconciler], Reconciler]:
    """Reconcile each object of a kind on the leader.

    The function returns the seconds until it is due again, or None if it is done until the next event.
    Raising `kopf.TemporaryError` retries it with backoff. `field_selector` only saves work: the function may
    be called for other objects too.
    """

    def register(reconcile: Reconciler) -> Reconciler:
        handler_id = f"{reconcile.__module__}.{reconcile.__name__}"
        field_selectors.setdefault(resource, set()).add(field_selector)

        @kopf.on.event(resource.group, resource.version, resource.plural, id=handler_id, registry=registry)
        async def enqueue(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
            meta: Any = event["object"]["metadata"]
            request = Request(meta.get("namespace", ""), meta["name"], meta["uid"], version_of(meta))
            key = (handler_id, request.namespace, request.name, request.uid)
            if event["type"] == "DELETED":
                memo.queue.forget(key)
            else:
                memo.queue.add(key, partial(reconcile, memo.context, request))

        return reconcile

    return register


def admission(
    name: str, resource: Resource, *, mutating: bool, **settings: object
) -> Callable[[AdmissionHandler], AdmissionHandler]:
    """Review each creation and update of a kind, on any replica.

    `settings` are fields of the API's webhook type, and include `failurePolicy`. The function gets the
    `Context` and Kopf's keyword arguments, and denies the request by raising `kopf.AdmissionError`.
    """
    rule: Json = {
        "apiGroups": [resource.group],
        "apiVersions": [resource.version],
        "operations": ["CREATE", "UPDATE"],
        "resources": [resource.plural],
    }

    def register(review: AdmissionHandler) -> AdmissionHandler:
        hooks.append(Hook(name, mutating, {"rules": [rule], **settings}))
        on_review = kopf.on.mutate if mutating else kopf.on.validate

        @on_review(resource.group, resource.version, resource.plural, id=name, registry=registry)
        async def answer(memo: Any, **arguments: Any) -> None:
            try:
                await review(memo.context, **arguments)
            except Exception as error:
                # Kopf turns any exception into a denial, which would defeat a policy of Ignore.
                if isinstance(error, kopf.AdmissionError) or settings["failurePolicy"] == "Fail":
                    raise
                log.warning("review failed", hook=name, cause=repr(error))

        return review

    return register
