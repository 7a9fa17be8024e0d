"""The webhooks by which workloads and pods join a gang: when the API server calls each, and what answers."""

from collections.abc import Iterable
from functools import partial

from tutti.cluster.informers import Informers
from tutti.cluster.workloads.catalog import ADAPTERS, GROUP_ADAPTERS, PARENTS, RESOURCES
from tutti.cluster.workloads.kinds import deployment
from tutti.cluster.workloads.paths import EACH, EACH_VALUE, Path
from tutti.model import names
from tutti.model.raw import Json, Resource
from tutti.runtime.webhooks import gpu_pods
from tutti.runtime.webhooks.hooks import Hook, Review
from tutti.runtime.webhooks.pods import ADOPT_MODES, review_adopted_pod, review_gpu_pod, review_pod
from tutti.runtime.webhooks.workloads import review_delegate, review_workload

NOT_SYSTEM = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system"]}


def _map(of: str, field: str) -> str:
    return f"{of}.?metadata.?{field}.orValue({{}})"


def _has_setting(of: str) -> str:
    """CEL that is true if the object has one of Tutti's annotations.

    `STOPPED` does not count: Tutti also puts it on the owners of a hand-written PodGroup's pods.
    """
    return f"{_map(of, 'annotations')}.exists(k, k.startsWith('{names.PREFIX}') && k != '{names.STOPPED}')"


def _settings_within(first: str, second: str) -> str:
    """CEL that is true if each of Tutti's annotations on `first` has the same value on `second`."""
    one, other = _map(first, "annotations"), _map(second, "annotations")
    return f"{one}.all(k, !k.startsWith('{names.PREFIX}') || (k in {other} && {other}[k] == {one}[k]))"


def _in_template(of: str, pattern: Path, field: str, key: str) -> str:
    """CEL that is true if the key is in a template at the pattern, or in one on the way to it."""
    if not pattern:
        return "false"
    if pattern[0] == EACH:
        return f"{of}.orValue([]).exists(item, {_in_template('item', pattern[1:], field, key)})"
    if pattern[0] == EACH_VALUE:
        value = f"{of}.value()[key]"
        return f"{of}.orValue({{}}).exists(key, {_in_template(value, pattern[1:], field, key)})"
    inner = f"{of}.?{pattern[0]}"
    deeper = _in_template(inner, pattern[1:], field, key)
    if pattern[1:] and pattern[0] != "template":
        return deeper
    here = f"'{key}' in {_map(inner, field)}"
    return here if deeper == "false" else f"{here} || {deeper}"


def _is_set(of: str, pattern: Path) -> str:
    """CEL that is true if a field at the pattern has a value."""
    if not pattern:
        return f"{of}.hasValue()"
    if pattern[0] == EACH:
        return f"{of}.orValue([]).exists(item, {_is_set('item', pattern[1:])})"
    return _is_set(f"{of}.?{pattern[0]}", pattern[1:])


_OPTED_IN = " || ".join(
    [
        _has_setting("object"),
        f"(oldObject != null && {_has_setting('oldObject')})",
        *(
            f"(request.kind.kind == '{parent.resource.kind}' && "
            f"{_has_setting('.?'.join(map(str, ('object', *parent.metadata_holder))))})"
            for parent in PARENTS
            if parent.metadata_holder
        ),
    ]
)
# Other updates, such as the removal of a finalizer, must go through while Tutti is down.
_CHANGES_GANG = (
    "oldObject == null || (!has(object.metadata.deletionTimestamp) && !("
    f"object.?spec == oldObject.?spec && {_settings_within('object', 'oldObject')} && "
    f"{_settings_within('oldObject', 'object')} && "
    f"(!('{names.SUBMITTED_BY}' in {_map('object', 'annotations')}) || "
    f"{_map('object', 'annotations')}[?'{names.SUBMITTED_BY}'] == "
    f"{_map('oldObject', 'annotations')}[?'{names.SUBMITTED_BY}']) && "
    f"{_map('object', 'labels')}[?'{names.WORKLOAD_ID}'] == "
    f"{_map('oldObject', 'labels')}[?'{names.WORKLOAD_ID}']))"
)
_TEMPLATES = sorted(
    {pattern for adapter in ADAPTERS for pattern in adapter.template_patterns}
    | {pattern for parent in PARENTS for pattern in parent.template_patterns}
)
_MISPLACED = " || ".join(
    [
        f"'{names.MIN_MEMBER}' in {_map('object', 'labels')}",
        *(_in_template("object", pattern, "annotations", names.MIN_MEMBER) for pattern in _TEMPLATES),
    ]
)
_NAMES_GROUP = " || ".join(_in_template("object", each, "labels", names.POD_GROUP) for each in _TEMPLATES)
_HAS_DEADLINE = " || ".join(
    _is_set("object", pattern)
    for pattern in sorted(
        {pattern for adapter in ADAPTERS for pattern in adapter.deadline_patterns}
        | {pattern for parent in PARENTS for pattern in parent.deadline_patterns}
    )
)
_IN_FOREIGN_GROUP = " || ".join(adapter.pod_condition for adapter in GROUP_ADAPTERS) or "false"
_DELEGATING = {adapter.resource.kind: adapter.delegate.resource for adapter in ADAPTERS if adapter.delegate}
_IS_DELEGATE = (
    f"object.metadata.?ownerReferences.orValue([]).exists(o, o.kind in {sorted(_DELEGATING)}) && "
    "(oldObject == null || object.?spec != oldObject.?spec)"
)
_ROLLS_BACK_STOPPED = (
    f"{_map('object', 'annotations')}[?'{names.STOPPED}'] != "
    f"{_map('oldObject', 'annotations')}[?'{names.STOPPED}'] && "
    "object.spec.template != oldObject.spec.template"
)
_CHANGES_STOPPED = (
    f"'{names.STOPPED}' in {_map('oldObject', 'annotations')} && object.?spec != oldObject.?spec"
)
_NEW_OR_UNGROUPED = (
    f"oldObject == null || (!('{names.POD_GROUP}' in {_map('oldObject', 'labels')}) && "
    f"object.spec.?schedulingGates.orValue([]).exists(g, g.name == '{names.GATE}') && "
    f"{_map('object', 'annotations')} != {_map('oldObject', 'annotations')})"
)


def _rules(kinds: Iterable[Resource], *operations: str) -> list[Json]:
    plurals: dict[tuple[str, str], list[str]] = {}
    for kind in kinds:
        plurals.setdefault((kind.group, kind.version), []).append(kind.plural)
    return [
        {
            "apiGroups": [group],
            "apiVersions": [version],
            "resources": sorted(found),
            "operations": list(operations),
            "scope": "Namespaced",
        }
        for (group, version), found in sorted(plurals.items())
    ]


def _hook(name: str, rules: list[Json], conditions: dict[str, str], **settings: object) -> Hook:
    matches = [{"name": key, "expression": expression} for key, expression in conditions.items()]
    common = {
        "rules": rules,
        "namespaceSelector": {"matchExpressions": [NOT_SYSTEM]},
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "timeoutSeconds": 10,
        "reinvocationPolicy": "IfNeeded",
    }
    return Hook(
        name, mutating=True, settings=common | ({"matchConditions": matches} if matches else {}) | settings
    )


_PODS = [Resource("v1", "Pod", "pods")]

HOOKS: tuple[Hook, ...] = (
    _hook(
        "workloads", _rules(RESOURCES, "CREATE", "UPDATE"), {"opted-in": _OPTED_IN, "matters": _CHANGES_GANG}
    ),
    # These have not opted in, so they must not depend on Tutti. The webhook only points out the mistake.
    _hook(
        "misplaced",
        _rules(RESOURCES, "CREATE"),
        {
            "not-opted-in": f"!({_OPTED_IN})",
            "misplaced": f"{_MISPLACED} || (({_HAS_DEADLINE}) && ({_NAMES_GROUP}))",
        },
        failurePolicy="Ignore",
        timeoutSeconds=2,
    ),
    # `kubectl rollout undo` of a Deployment in a hand-written or adopted group that Tutti once stopped.
    _hook(
        "rollback",
        _rules([deployment.ADAPTER.resource], "UPDATE"),
        {"not-opted-in": f"!({_OPTED_IN})", "rolls-mark-back": _ROLLS_BACK_STOPPED},
        failurePolicy="Ignore",
        timeoutSeconds=2,
    ),
    # A GitOps tool that would resume the owner of a hand-written or adopted group's pods.
    _hook(
        "self-healing",
        _rules((adapter.resource for adapter in ADAPTERS), "UPDATE"),
        {"changes-stopped": _CHANGES_STOPPED, "not-opted-in": f"!({_OPTED_IN})"},
        failurePolicy="Ignore",
        timeoutSeconds=2,
    ),
    # Nothing on such an object says whether its owner has opted in, so it cannot depend on Tutti either.
    _hook(
        "delegates",
        _rules(_DELEGATING.values(), "CREATE", "UPDATE"),
        {"is-delegate": _IS_DELEGATE},
        failurePolicy="Ignore",
    ),
    _hook(
        "pods",
        _rules(_PODS, "CREATE"),
        {},
        objectSelector={"matchExpressions": [{"key": names.POD_GROUP, "operator": "Exists"}]},
    ),
    _hook(
        "adoption",
        _rules(_PODS, "CREATE", "UPDATE"),
        {"new-or-ungrouped": _NEW_OR_UNGROUPED, "in-foreign-group": _IN_FOREIGN_GROUP},
        namespaceSelector={
            "matchExpressions": [NOT_SYSTEM, {"key": names.ADOPT, "operator": "In", "values": ADOPT_MODES}]
        },
    ),
    _hook(
        "gpu-pods",
        _rules(_PODS, "CREATE"),
        gpu_pods.CONDITIONS,
        objectSelector={"matchExpressions": [{"key": names.POD_GROUP, "operator": "DoesNotExist"}]},
        namespaceSelector={"matchExpressions": [NOT_SYSTEM], "matchLabels": {names.GATE_GPU_PODS: "true"}},
    ),
)


def reviews(informers: Informers, home: str) -> dict[str, Review]:
    return {
        "workloads": partial(review_workload, informers),
        "misplaced": partial(review_workload, informers),
        "rollback": partial(review_workload, informers),
        "self-healing": partial(review_workload, informers),
        "delegates": partial(review_delegate, informers),
        "pods": partial(review_pod, informers),
        "adoption": partial(review_adopted_pod, informers),
        "gpu-pods": partial(review_gpu_pod, informers, home),
    }
