"""What a converted Job does about its own failed pods, which must agree with what the gang does."""

from tutti.cli.volcano.plugins import Replicas
from tutti.cli.volcano.source import Source
from tutti.model.gang_spec import OnPartialStart, PolicyAction, PolicyEvent
from tutti.model.raw import Json

DEFAULT_MAX_RETRY = 3
_NO_LIMIT = 2**31 - 1
# Kubernetes' own default. Only pods that a kubelet turned away count against it.
_REFUSALS = 6


def restarts(lifecycle: Json) -> bool:
    by_policy = any(policy["action"] == PolicyAction.RESTART for policy in lifecycle["policies"])
    return by_policy or lifecycle.get("onPartialStart") == OnPartialStart.RETRY


def failure_fields(source: Source, pods: Replicas, lifecycle: Json, max_retry: int) -> Json:
    """Fields of the Job's spec. It may set `onPartialStart` in `lifecycle`, the PodGroup's."""
    task = pods.task
    if task.max_retry not in (0, DEFAULT_MAX_RETRY):
        source.drop(f"maxRetry of the task {task.name}", "the gang's maxRetries applies")
    always_decided = any(
        (policy["event"], policy.get("role", task.name)) == (PolicyEvent.POD_FAILED, task.name)
        and "exitCodes" not in policy
        for policy in lifecycle["policies"]
    )
    if pods.spec["restartPolicy"] == "OnFailure" or always_decided:
        return {"backoffLimit": _NO_LIMIT}
    if restarts(lifecycle):
        # One failure can bring down every rank before the restart, and each must be made again.
        limit = task.replicas * ((max_retry or DEFAULT_MAX_RETRY) + 1)
        source.remark(
            f"a failed pod of the task {task.name} that no policy covers is replaced,"
            f" up to backoffLimit {limit}; Volcano would leave it failed"
        )
        return {"backoffLimit": min(limit, _NO_LIMIT)}
    # As in Volcano, a failed pod stays failed and the others go on. So no retry could be whole.
    if lifecycle.setdefault("onPartialStart", OnPartialStart.CANCEL.value) == OnPartialStart.CANCEL:
        source.remark("with no restart policy, it is cancelled if it stays below its minimum for gracePeriod")
    indexed = pods.index is None
    rules = [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {
            "action": "FailIndex" if indexed else "FailJob",
            "onExitCodes": {"operator": "NotIn", "values": [0]},
        },
    ]
    return {
        "backoffLimitPerIndex" if indexed else "backoffLimit": _REFUSALS,
        "podFailurePolicy": {"rules": rules},
    }
