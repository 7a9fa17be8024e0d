"""A Volcano Job's lifecycle policies, as fields of a PodGroup."""

from tutti.cli.volcano import api
from tutti.cli.volcano.source import Source, without_empty
from tutti.model.gang_spec import OnPartialStart, PolicyAction, PolicyEvent
from tutti.model.raw import Json

_EVENTS = {
    "PodFailed": PolicyEvent.POD_FAILED,
    "PodEvicted": PolicyEvent.POD_EVICTED,
    "TaskCompleted": PolicyEvent.ROLE_COMPLETED,
}
_ACTIONS = {
    "RestartJob": PolicyAction.RESTART,
    "RestartTask": PolicyAction.RESTART,
    "RestartPartition": PolicyAction.RESTART,
    "AbortJob": PolicyAction.CANCEL,
    "TerminateJob": PolicyAction.CANCEL,
    "CompleteJob": PolicyAction.COMPLETE,
}
# Both mean that some pods run and others do not, which is what the grace period watches for.
_PARTIAL_START = ("PodPending", "Unknown")
_ON_PARTIAL_START = {PolicyAction.RESTART: OnPartialStart.RETRY, PolicyAction.CANCEL: OnPartialStart.CANCEL}
_ALL_ACTIONS = (*_ACTIONS, "RestartPod", "ResumeJob")
_ALL_EVENTS = (*_EVENTS, *_PARTIAL_START, "TaskFailed", "JobUpdated", "*")
# Volcano's controllers use these among themselves. They mean nothing in a policy, yet guides show them.
_INTERNAL = {
    "action": ("SyncJob", "EnqueueJob", "SyncQueue", "OpenQueue", "CloseQueue"),
    "event": ("OutOfSync", "CommandIssued", "PodRunning"),
}


def convert_policies(source: Source, job: api.JobSpec) -> Json:
    """The PodGroup's policies. A task's own come first, because the first match applies."""
    fields: Json = {"policies": []}
    for index, task in enumerate(job.tasks):
        for position, policy in enumerate(task.policies if task.replicas else ()):
            _convert(source, policy, f"spec.tasks[{index}].policies[{position}]", task.name, fields)
    for position, policy in enumerate(job.policies):
        _convert(source, policy, f"spec.policies[{position}]", None, fields)
    return fields


def _checked_events(source: Source, policy: api.Policy, where: str) -> list[str]:
    """A policy's events. Refuses the words that Volcano does not have."""
    events = list(dict.fromkeys(filter(None, [*policy.events, policy.event])))
    if not events and policy.exit_code is None:
        source.refuse(f"{where} has neither an event nor an exitCode")
    if policy.exit_code is not None and not 1 <= policy.exit_code <= 255:
        source.refuse(f"{where}.exitCode is {policy.exit_code}", "use one from 1 to 255")
    for what, word, known in (
        ("action", policy.action, _ALL_ACTIONS),
        *(("event", e, _ALL_EVENTS) for e in events),
    ):
        if word not in (*known, *_INTERNAL[what]):
            source.refuse(f"{where}: Volcano has no {what} {word[:40]!r}", f"use one of {', '.join(known)}")
    return events


def _convert(source: Source, policy: api.Policy, where: str, role: str | None, fields: Json) -> None:
    events = _checked_events(source, policy, where)
    action = _ACTIONS.get(policy.action)
    if action is None:
        what = f"{where}: the action {policy.action}"
        if policy.action == "RestartPod":
            source.remark(
                f"{what} is left to the Job, which replaces a lost pod unless another policy matches"
            )
        elif policy.action in _INTERNAL["action"]:
            source.remark(f"{what} is internal to Volcano, so the policy is left out")
        else:
            source.drop(what)
        return
    if policy.action in ("RestartTask", "RestartPartition"):
        source.remark(f"{where}: {policy.action} becomes a restart of the whole job")
    if "*" in events:
        events = [*_EVENTS, *(event for event in events if event not in (*_EVENTS, "*"))]
    made = []
    for event in events:
        if event in _PARTIAL_START and action in _ON_PARTIAL_START:
            _partial_start(source, policy, f"{where}: {event}", action, fields)
        elif event not in _EVENTS:
            source.drop(f"{where}: the event {event}")
        elif event == "TaskCompleted" and action is PolicyAction.RESTART:
            source.drop(f"{where}: a restart on TaskCompleted", "a Job that has completed cannot run again")
        else:
            made.append(without_empty({"event": _EVENTS[event].value, "role": role, "action": action.value}))
    if policy.exit_code is not None:
        failure = {"event": PolicyEvent.POD_FAILED.value, "role": role, "exitCodes": [policy.exit_code]}
        made.append(without_empty({**failure, "action": action.value}))
    if made and policy.timeout:
        source.drop(f"{where}.timeout", "the action is taken at once")
    for each in made:
        _append(fields["policies"], each)


def _partial_start(source: Source, policy: api.Policy, what: str, action: PolicyAction, fields: Json) -> None:
    wanted = without_empty({"onPartialStart": _ON_PARTIAL_START[action].value, "gracePeriod": policy.timeout})
    if any(fields.get(key, value) != value for key, value in wanted.items()):
        source.drop(what, "a gang has one grace period, which an earlier policy has set")
    else:
        fields.update(wanted)
        source.remark(f"{what} becomes onPartialStart, which acts on a gang that is admitted and not whole")


def _append(policies: list[Json], policy: Json) -> None:
    """Append a policy, merging it with the last one if they differ only in their exit codes."""
    last = policies[-1] if policies else {}
    if (
        "exitCodes" in last
        and "exitCodes" in policy
        and {**last, "exitCodes": 0} == {**policy, "exitCodes": 0}
    ):
        last["exitCodes"] += policy["exitCodes"]
    else:
        policies.append(policy)
