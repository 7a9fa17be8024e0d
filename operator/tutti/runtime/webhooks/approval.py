"""Who may approve an eviction, and the record of who did."""

from collections.abc import Mapping
from typing import Any

from tutti.cluster.client import Client
from tutti.model import names
from tutti.model.raw import Json, Resource
from tutti.model.resources import POD_GROUPS, QUEUES
from tutti.runtime.webhooks.hooks import Hook, Refusal

ACCESS_REVIEWS = Resource(
    "authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", namespaced=False
)
VERBS = ("approve", "update")

_NEW, _OLD = "object.metadata.?annotations[?key]", "oldObject.metadata.?annotations[?key]"
HOOK = Hook(
    "approval",
    mutating=True,
    settings={
        "rules": [
            {
                "apiGroups": [POD_GROUPS.group],
                "apiVersions": [POD_GROUPS.version],
                "operations": ["CREATE", "UPDATE"],
                "resources": [POD_GROUPS.plural],
            }
        ],
        "matchConditions": [
            {
                "name": "approval-is-written",
                "expression": f"['{names.APPROVAL}', '{names.APPROVED_BY}'].exists(key, "
                f"{_NEW}.hasValue() && (oldObject == null || {_NEW} != {_OLD}))",
            }
        ],
        "failurePolicy": "Fail",
        "timeoutSeconds": 10,
    },
)


async def approver(client: Client, old: Mapping[str, Any], new: Mapping[str, Any], user: Json) -> str | None:
    """What `APPROVED_BY` has to say after this write, whatever the writer put there."""
    before, after = (group.get("metadata", {}).get("annotations") or {} for group in (old, new))
    if names.APPROVAL not in after:
        return None
    if after[names.APPROVAL] == before.get(names.APPROVAL):
        return before.get(names.APPROVED_BY)
    queues = {group.get("spec", {}).get("queue") or names.DEFAULT_QUEUE for group in (old, new) if group}
    for queue in sorted(queues):
        if not await _may_approve(client, user, queue):
            raise Refusal(
                f"{user['username']} may not approve evictions from queue {queue}: "
                f"that takes the verb {' or '.join(VERBS)} on {QUEUES.plural}.{QUEUES.group}/{queue}",
                code=403,
            )
    return str(user["username"])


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
