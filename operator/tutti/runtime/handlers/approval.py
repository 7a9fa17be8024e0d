"""Who may approve an eviction, and the record of who did."""

from collections.abc import Mapping
from typing import Any

import kopf

from tutti.cluster.client import Client
from tutti.model import names
from tutti.model.raw import Json
from tutti.model.resources import POD_GROUPS, QUEUES
from tutti.runtime.handlers.registry import Context, admission
from tutti.runtime.install.permissions import ACCESS_REVIEWS

VERBS = ("approve", "update")

_NEW, _OLD = "object.metadata.?annotations[?key]", "oldObject.metadata.?annotations[?key]"
_APPROVAL_IS_WRITTEN = {
    "name": "approval-is-written",
    "expression": f"['{names.APPROVAL}', '{names.APPROVED_BY}'].exists(key, "
    f"{_NEW}.hasValue() && (oldObject == null || {_NEW} != {_OLD}))",
}


@admission(
    "approval",
    POD_GROUPS,
    mutating=True,
    matchConditions=[_APPROVAL_IS_WRITTEN],
    failurePolicy="Fail",
    timeoutSeconds=10,
)
async def record_approver(
    context: Context, body: kopf.Body, old: kopf.Body | None, userinfo: Json, patch: kopf.Patch, **_: Any
) -> None:
    approver = await _approver(context.client, old or {}, body, userinfo)
    if approver != body.metadata.annotations.get(names.APPROVED_BY):
        patch.metadata.annotations[names.APPROVED_BY] = approver


async def _approver(client: Client, old: Mapping[str, Any], new: Mapping[str, Any], user: Json) -> str | None:
    """The value of `APPROVED_BY` after this write, whatever the writer put there. None removes it."""
    before, after = (group.get("metadata", {}).get("annotations") or {} for group in (old, new))
    if names.APPROVAL not in after:
        return None
    if after[names.APPROVAL] == before.get(names.APPROVAL):
        return before.get(names.APPROVED_BY)
    queues = {_queue_of(group) for group in (old, new) if group}
    for queue in sorted(queues):
        await require_approver(client, user, queue, "approve evictions from")
    return str(user["username"])


def _queue_of(group: Mapping[str, Any]) -> str:
    named = group.get("spec", {}).get("queue") or names.DEFAULT_QUEUE
    return str(group.get("status", {}).get("queue") or named if named == names.DEFAULT_QUEUE else named)


async def require_approver(client: Client, user: Json, queue: str, doing: str) -> None:
    """Deny the request unless the user may approve on the queue."""
    if not await _may_approve(client, user, queue):
        raise kopf.AdmissionError(
            f"{user['username']} may not {doing} queue {queue}: "
            f"that takes the verb {' or '.join(VERBS)} on {QUEUES.plural}.{QUEUES.group}/{queue}",
            code=403,
        )


async def _may_approve(client: Client, user: Json, queue: str) -> bool:
    subject = {"user": user["username"]} | {
        key: user[key] for key in ("uid", "groups", "extra") if key in user
    }
    for verb in VERBS:
        action = {"verb": verb, "group": QUEUES.group, "resource": QUEUES.plural, "name": queue}
        review = {"metadata": {}, "spec": subject | {"resourceAttributes": action}}
        if (await client.create(ACCESS_REVIEWS, review))["status"]["allowed"]:
            return True
    return False
