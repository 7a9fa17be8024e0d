"""Records who created a hand-written PodGroup. A derived one has the submitter of its workload."""

from typing import Any

import kopf

from tutti.model import names
from tutti.model.raw import Json
from tutti.model.resources import POD_GROUPS
from tutti.runtime.handlers.registry import Context, admission


@admission(
    "submitter",
    POD_GROUPS,
    mutating=True,
    objectSelector={"matchExpressions": [{"key": names.WORKLOAD_ID, "operator": "DoesNotExist"}]},
    matchConditions=[{"name": "is-created", "expression": "oldObject == null"}],
    # While Tutti is down the submitter stays unknown, and the policy `tutti-podgroups` refuses a false one.
    failurePolicy="Ignore",
    timeoutSeconds=2,
)
async def record_submitter(context: Context, userinfo: Json, patch: kopf.Patch, **_: Any) -> None:
    patch.metadata.annotations[names.SUBMITTED_BY] = userinfo["username"]
