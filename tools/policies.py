"""The ValidatingAdmissionPolicies that keep tenants from making Tutti's decisions.

They run inside the API server, so they hold while Tutti is down and never wait for it.
"""

import re
from collections.abc import Iterable

from tutti.cluster.workloads.catalog import ADAPTERS
from tutti.model import names
from tutti.model.raw import Json, Resource
from tutti.model.resources import CLAIMS, POD_GROUPS, PODS, PRIORITY_GRANTS, QUEUES
from tutti.runtime.handlers.approval import VERBS
from tutti.runtime.webhooks.gating import NOT_SYSTEM

API = "admissionregistration.k8s.io/v1"
POD_ANNOTATIONS = (names.PLACEMENT, names.NODE, names.EVICT_AT)
CLAIM_ANNOTATIONS = (names.PLACEMENT, names.POD_GROUP, names.UNDONE, names.PLACEHOLDER_FOR)
MEMBERSHIP = (names.POD_GROUP, names.WORKLOAD_ID)

# Variables are evaluated on first use, so the authorizer is asked only about a write that breaks a rule.
VARIABLES = {
    "trusted": f"authorizer.group('{POD_GROUPS.group}').resource('{POD_GROUPS.plural}')"
    ".subresource('status').check('update').allowed()",
    "labels": "object.metadata.?labels.orValue({})",
    "annotations": "object.metadata.?annotations.orValue({})",
    "oldLabels": "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})",
    "oldAnnotations": "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})",
}
_WORKLOADS = [adapter.resource for adapter in ADAPTERS]


def policies() -> list[Json]:
    return [*_pods(), *_claims(), *_workloads(), *_pod_groups(), *_status(), *_priority_grants()]


def _pods() -> list[Json]:
    gated = f"{{}}.spec.?schedulingGates.orValue([]).exists(gate, gate.name == '{names.GATE}')".format
    # KAI names a pod's group only after the pod exists, and Tutti's webhook then labels it.
    joins = (
        f"{gated('oldObject')} && !('{names.POD_GROUP}' in variables.oldLabels) && "
        f"!{list(POD_ANNOTATIONS)}.exists(key, key in variables.annotations)"
    )
    written = (*POD_ANNOTATIONS, names.SPREAD, names.HEARTBEAT_SECONDS)
    checks = {
        f"{gated('object')} || !{gated('oldObject')}": f"only Tutti lifts the scheduling gate {names.GATE}, "
        "once the whole gang fits; `tutti explain` says why it waits",
        f"{_same('labels', MEMBERSHIP)} || ({joins})": f"a pod cannot join or leave a gang: the labels "
        f"{' and '.join(MEMBERSHIP)} are fixed when it is created",
        _same("annotations", written): _only_tutti(written),
        f"{_same('labels', [names.GANG_OF_ONE])} && (!('{names.GANG_OF_ONE}' in variables.labels) || "
        f"{_same('annotations', [names.SUBMITTED_BY])})": f"the label {names.GANG_OF_ONE}, and the "
        f"annotation {names.SUBMITTED_BY} beside it, are fixed when the pod is created",
    }
    # A write to the status can change labels and annotations too.
    rules = [_rule(PODS, "UPDATE"), _rule(PODS, "UPDATE", subresource="status")]
    return [
        _policy("pods", rules, checks, frequent=True),
        _binding("pods", "pods", _requirement(names.POD_GROUP, "Exists")),
        _binding(
            "adopted-pods",
            "pods",
            _requirement(names.POD_GROUP, "DoesNotExist"),
            _requirement(names.ADOPT, "Exists"),
        ),
    ]


def _claims() -> list[Json]:
    checks = {_same("annotations", CLAIM_ANNOTATIONS): _only_tutti(CLAIM_ANNOTATIONS)}
    return _bound("claims", [_rule(CLAIMS, "CREATE", "UPDATE")], checks, frequent=True)


def _workloads() -> list[Json]:
    # Some controllers copy their workload's annotations to its children, where they mean nothing.
    slugs = {f"{a.resource.group}/{a.resource.kind}": f"{a.slug}-" for a in ADAPTERS}
    child = (
        "oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) && "
        "(owner.apiVersion.split('/')[0] + '/' + owner.kind) in variables.slugs) && "
        f"!variables.oldLabels[?'{names.WORKLOAD_ID}'].orValue('')"
        ".startsWith(variables.slugs[request.kind.group + '/' + request.kind.kind])"
    )
    # Tutti's webhook takes the mark off a workload that its user resumes.
    resumed = f"!('{names.STOPPED}' in variables.annotations) && object.spec != oldObject.spec"
    checks = {
        f"{_same('annotations', [names.STOPPED])} || ({resumed}) || ({child})": _only_tutti([names.STOPPED]),
        f"{_same('annotations', [names.OUTCOME])} || ({child})": _only_tutti([names.OUTCOME]),
    }
    rules = [_rule(resource, "UPDATE") for resource in _WORKLOADS]
    return _bound("workloads", rules, checks, {"slugs": str(slugs)})


def _pod_groups() -> list[Json]:
    requests = _same("annotations", (names.CANCEL_REQUEST, names.RETRY_REQUEST))
    owners = "{}.metadata.?ownerReferences.orValue([])".format
    plurals = {f"{resource.group}/{resource.kind}": resource.plural for resource in _WORKLOADS}
    variables = {
        "steers": f"oldObject == null || object.spec != oldObject.spec || !{requests} || "
        f"{owners('object')} != {owners('oldObject')}",
        "owners": f"{owners('object')} + (oldObject == null ? [] : {owners('oldObject')})",
        "plurals": str(plurals),
    }
    group = "owner.apiVersion.split('/')[0]"
    kind = f"({group} + '/' + owner.kind)"
    may_delete = (
        "authorizer.group('').resource('pods').namespace(request.namespace).check('delete').allowed()"
    )
    may_stop = (
        f"authorizer.group({group}).resource(variables.plurals[{kind}])"
        ".namespace(request.namespace).name(owner.name).check('patch').allowed()"
    )
    may_stop_all = f"variables.owners.all(owner, !({kind} in variables.plurals) || {may_stop})"
    # `kubectl replace` drops the annotation, which by then is in the status.
    unnamed = f"!('{names.SUBMITTED_BY}' in variables.annotations)"
    kept = _same("annotations", [names.SUBMITTED_BY])
    submitter = f"variables.annotations['{names.SUBMITTED_BY}']"
    own_name = f"(oldObject == null && {submitter} == request.userInfo.username)"
    steering = "a PodGroup can make Tutti stop a job, so creating, changing, cancelling or retrying one"
    checks = {
        _same(
            "labels", [names.WORKLOAD_ID]
        ): f"only Tutti writes the label {names.WORKLOAD_ID} on a PodGroup",
        f"{unnamed} || {kept} || {own_name}": f"{names.SUBMITTED_BY} is the user "
        "who creates a PodGroup, and cannot be changed",
        f"!variables.steers || {may_delete}": f"{steering} takes the right to delete pods in its namespace",
        f"!variables.steers || {may_stop_all}": f"{steering} takes the right to patch the workload it is for",
    }
    return _bound("podgroups", [_rule(POD_GROUPS, "CREATE", "UPDATE")], checks, variables)


def _status() -> list[Json]:
    checks = {"false": "only Tutti writes a PodGroup's status"}
    return _bound("podgroup-status", [_rule(POD_GROUPS, "UPDATE", subresource="status")], checks)


def _priority_grants() -> list[Json]:
    """The webhook does the same for a new grant. This holds without it, and for a deletion."""
    may_approve = (
        f"{list(VERBS)}.exists(verb, authorizer.group('{QUEUES.group}').resource('{QUEUES.plural}')"
        ".name((object == null ? oldObject : object).spec.queue).check(verb).allowed())"
    )
    own_name = f"variables.annotations[?'{names.GRANTED_BY}'].orValue('') == request.userInfo.username"
    kept = _same("annotations", [names.GRANTED_BY])
    checks = {
        f"request.operation == 'UPDATE' || {may_approve}": "creating or deleting a PriorityGrant takes the "
        f"verb {' or '.join(VERBS)} on its Queue",
        f"object == null || (oldObject == null ? {own_name} : {kept})": f"{names.GRANTED_BY} "
        "is the user who creates a PriorityGrant, and cannot be changed",
    }
    status = {"false": "only Tutti writes a PriorityGrant's status"}
    return [
        *_bound("prioritygrants", [_rule(PRIORITY_GRANTS, "CREATE", "UPDATE", "DELETE")], checks),
        *_bound("prioritygrant-status", [_rule(PRIORITY_GRANTS, "UPDATE", subresource="status")], status),
    ]


def _same(field: str, keys: Iterable[str]) -> str:
    return f"{list(keys)}.all(key, variables.{field}[?key] == variables.old{field.title()}[?key])"


def _only_tutti(keys: Iterable[str]) -> str:
    return f"only Tutti writes these annotations here: {', '.join(keys)}"


def _requirement(key: str, operator: str) -> Json:
    return {"key": key, "operator": operator}


def _rule(resource: Resource, *operations: str, subresource: str = "") -> Json:
    return {
        "apiGroups": [resource.group],
        "apiVersions": [resource.version],
        "resources": [f"{resource.plural}/{subresource}".rstrip("/")],
        "operations": list(operations),
    }


def _bound(
    name: str,
    rules: list[Json],
    checks: dict[str, str],
    variables: Json | None = None,
    *,
    frequent: bool = False,
) -> list[Json]:
    return [_policy(name, rules, checks, variables, frequent=frequent), _binding(name, name)]


def _policy(
    name: str,
    rules: list[Json],
    checks: dict[str, str],
    variables: Json | None = None,
    *,
    frequent: bool = False,
) -> Json:
    """`checks` leads from what has to hold, unless the writer is trusted, to the message if it does not.

    The API server converts both objects for CEL three times to validate a write, and once to match it. So a
    policy on `frequent` writes matches only those that it will refuse.
    """
    spec = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": rules},
        "variables": [
            {"name": key, "expression": value} for key, value in (VARIABLES | (variables or {})).items()
        ],
        "validations": [
            {"expression": f"{holds} || variables.trusted", "message": message, "reason": "Forbidden"}
            for holds, message in checks.items()
        ],
    }
    if frequent:
        spec["matchConditions"] = [{"name": "is-refused", "expression": _is_refused(checks)}]
    return _manifest("ValidatingAdmissionPolicy", name, spec)


def _is_refused(checks: Iterable[str]) -> str:
    """CEL for a match condition. Each check must hold for an update that changes no field that it reads."""
    all_hold = _inlined(" && ".join(f"({holds})" for holds in checks))
    # A use of an object that names no field gives "", as any field may then matter.
    fields = sorted(
        set(re.findall(r"\b(?:object|oldObject)\b(?! == null)(?:\.(\w+(?:\.\??\w+)?))?", all_hold))
    )
    if "" in fields:
        raise ValueError(f"cannot tell which fields this reads: {all_hold}")
    # That is true of most writes, and is quicker to tell.
    unchanged = " && ".join(["oldObject != null", *(f"object.{f} == oldObject.{f}" for f in fields)])
    return f"!({unchanged} || {all_hold} || {VARIABLES['trusted']})"


def _inlined(expression: str) -> str:
    """A match condition cannot use a policy's variables."""
    return re.sub(r"variables\.(\w+)", lambda match: f"({VARIABLES[match[1]]})", expression)


def _binding(name: str, policy: str, pods: Json | None = None, namespaces: Json | None = None) -> Json:
    """`pods` and `namespaces` are requirements on labels.

    On a policy itself, a selector would be parsed anew for each write in the cluster, of whatever kind.
    """
    match = {"namespaceSelector": {"matchExpressions": [NOT_SYSTEM, *([namespaces] if namespaces else [])]}}
    if pods:
        match["objectSelector"] = {"matchExpressions": [pods]}
    spec = {"policyName": f"tutti-{policy}", "validationActions": ["Deny"], "matchResources": match}
    return _manifest("ValidatingAdmissionPolicyBinding", name, spec)


def _manifest(kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": API, "kind": kind, "metadata": {"name": f"tutti-{name}"}, "spec": spec}
