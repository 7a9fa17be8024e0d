"""What a converted Job does about its own failed pods, which must agree with what the gang does."""

from tutti.cli.volcano import api
from tutti.cli.volcano.plugins import Replicas
from tutti.cli.volcano.source import Source
from tutti.model.gang_spec import OnPartialStart, PolicyAction, PolicyEvent
from tutti.model.raw import Json

DEFAULT_MAX_RETRY = 3
_NO_LIMIT = 2**31 - 1
# Kubernetes' own default. Only pods that a kubelet turned away, or that RestartPod covers, count against it.
_REFUSALS = 6


def restarts(lifecycle: Json) -> bool:
    by_policy = any(policy["action"] == PolicyAction.RESTART for policy in lifecycle["policies"])
    return by_policy or lifecycle.get("onPartialStart") == OnPartialStart.RETRY


def failure_fields(source: Source, pods: Replicas, lifecycle: Json, job: api.JobSpec) -> Json:
    """Fields of the Job's spec. It may set `onPartialStart` in `lifecycle`, the PodGroup's."""
    task = pods.task
    if task.max_retry not in (0, DEFAULT_MAX_RETRY):
        source.drop(f"maxRetry of the task {task.name}", "the gang's maxRetries applies")
    on_failure = [
        policy
        for policy in lifecycle["policies"]
        if (policy["event"], policy.get("role", task.name)) == (PolicyEvent.POD_FAILED, task.name)
    ]
    in_place = pods.spec["restartPolicy"] == "OnFailure"
    if in_place and on_failure:
        source.remark(
            f"a crash loop in the task {task.name} counts as PodFailed; Volcano would let it restart"
        )
    if in_place or any("exitCodes" not in policy for policy in on_failure):
        return {"backoffLimit": _NO_LIMIT}
    retries = lifecycle.get("maxRetries", job.max_retry or DEFAULT_MAX_RETRY)
    if restarts(lifecycle):
        # One failure can bring down every rank before the restart, and each must be made again.
        limit = task.replicas * (retries + 1)
        source.remark(
            f"a failed pod of the task {task.name} that no policy covers is replaced,"
            f" up to backoffLimit {limit}; Volcano would leave it failed"
        )
        return {"backoffLimit": min(limit, _NO_LIMIT)}
    rules: list[Json] = [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
    ]
    replacing = [policy for policy in (*task.policies, *job.policies) if policy.action == "RestartPod"]
    if any({"PodFailed", "*"} & {policy.event, *policy.events} for policy in replacing):
        return {"backoffLimit": retries, "podFailurePolicy": {"rules": rules}}
    if codes := sorted({policy.exit_code for policy in replacing if policy.exit_code}):
        rules.append({"action": "Count", "onExitCodes": {"operator": "In", "values": codes}})
    # As in Volcano, a failed pod stays failed and the others go on. So no retry could be whole.
    if lifecycle.setdefault("onPartialStart", OnPartialStart.CANCEL.value) == OnPartialStart.CANCEL:
        source.remark("with no restart policy, it is cancelled if it stays below its minimum for gracePeriod")
    indexed = pods.index is None
    action = "FailIndex" if indexed else "FailJob"
    rules.append({"action": action, "onExitCodes": {"operator": "NotIn", "values": [0]}})
    return {
        "backoffLimitPerIndex" if indexed else "backoffLimit": _REFUSALS,
        "podFailurePolicy": {"rules": rules},
    }
