"""Who may create a PriorityGrant, and the record of who did."""

import time
from collections.abc import Iterator
from typing import Any

import kopf
from pydantic import ValidationError

from tutti.model import names
from tutti.model.priority_grant import PriorityGrantSpec
from tutti.model.raw import Json, format_time
from tutti.model.resources import PRIORITY_GRANTS
from tutti.runtime.handlers.approval import require_approver
from tutti.runtime.handlers.registry import Context, admission

_CLOCK_SKEW_SECONDS = 60
_NAMED = f"{{}}.metadata.?annotations[?'{names.GRANTED_BY}']".format
_GRANTOR_IS_WRITTEN = {
    "name": "grantor-is-written",
    "expression": f"oldObject == null || {_NAMED('object')} != {_NAMED('oldObject')}",
}


@admission(
    "priority-grants",
    PRIORITY_GRANTS,
    mutating=True,
    matchConditions=[_GRANTOR_IS_WRITTEN],
    failurePolicy="Fail",
    timeoutSeconds=10,
)
async def record_grantor(
    context: Context,
    body: kopf.Body,
    old: kopf.Body | None,
    userinfo: Json,
    patch: kopf.Patch,
    warnings: list[str],
    **_: Any,
) -> None:
    if old:
        patch.metadata.annotations[names.GRANTED_BY] = old.metadata.annotations.get(names.GRANTED_BY)
        return
    spec = _valid_spec(body.get("spec"))
    await require_approver(context.client, userinfo, spec.queue, "grant a priority in")
    patch.metadata.annotations[names.GRANTED_BY] = userinfo["username"]
    warnings.extend(_warnings(context, spec))


def _valid_spec(raw: object) -> PriorityGrantSpec:
    """A mutating webhook is called before the schema is checked."""
    try:
        spec = PriorityGrantSpec.model_validate(raw or {})
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, ("spec", *first["loc"])))
        raise kopf.AdmissionError(f"{field}: {first['msg'][:200]}", code=422) from None
    if spec.expires < time.time() - _CLOCK_SKEW_SECONDS:
        raise kopf.AdmissionError(f"spec.expires has passed: it is now {format_time(time.time())}", code=422)
    return spec


def _warnings(context: Context, spec: PriorityGrantSpec) -> Iterator[str]:
    queue = context.informers.queues.get("", spec.queue)
    if queue is None:
        yield f"the Queue {spec.queue} does not exist, so the grant lifts nothing"
    elif (ceiling := queue.spec.max_priority) is not None and ceiling >= spec.max_priority:
        yield f"queue {spec.queue} has a maxPriority of {ceiling} already"
    if context.informers.namespaces.get("", spec.namespace) is None:
        yield f"the namespace {spec.namespace} does not exist"
