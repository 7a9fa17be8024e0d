"""The ValidatingAdmissionPolicies that keep tenants from making Tutti's decisions.

They run inside the API server, so they hold while Tutti is down and never wait for it.
"""

from collections.abc import Iterable

from tutti.cluster.workloads.catalog import ADAPTERS
from tutti.model import names
from tutti.model.raw import Json, Resource
from tutti.model.resources import CLAIMS, POD_GROUPS, PODS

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
_NOT_SYSTEM = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system"]}
_WORKLOADS = [adapter.resource for adapter in ADAPTERS]


def policies() -> list[Json]:
    return [*_pods(), *_claims(), *_workloads(), *_pod_groups(), *_status()]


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
    }
    labelled = {"objectSelector": _requirement(names.POD_GROUP, "Exists")}
    awaiting_label = {
        "objectSelector": _requirement(names.POD_GROUP, "DoesNotExist"),
        "namespaceSelector": _requirement(names.ADOPT, "Exists"),
    }
    # A write to the status can change labels and annotations too.
    rules = [_rule(PODS, "UPDATE"), _rule(PODS, "UPDATE", subresource="status")]
    return [
        _policy("pods", rules, checks),
        _binding("pods", "pods", labelled),
        _binding("adopted-pods", "pods", awaiting_label),
    ]


def _claims() -> list[Json]:
    checks = {_same("annotations", CLAIM_ANNOTATIONS): _only_tutti(CLAIM_ANNOTATIONS)}
    return _bound("claims", [_rule(CLAIMS, "CREATE", "UPDATE")], checks)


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


def _same(field: str, keys: Iterable[str]) -> str:
    return f"{list(keys)}.all(key, variables.{field}[?key] == variables.old{field.title()}[?key])"


def _only_tutti(keys: Iterable[str]) -> str:
    return f"only Tutti writes these annotations here: {', '.join(keys)}"


def _requirement(key: str, operator: str) -> Json:
    return {"matchExpressions": [{"key": key, "operator": operator}]}


def _rule(resource: Resource, *operations: str, subresource: str = "") -> Json:
    return {
        "apiGroups": [resource.group],
        "apiVersions": [resource.version],
        "resources": [f"{resource.plural}/{subresource}".rstrip("/")],
        "operations": list(operations),
    }


def _bound(name: str, rules: list[Json], checks: dict[str, str], variables: Json | None = None) -> list[Json]:
    return [_policy(name, rules, checks, variables), _binding(name, name, {})]


def _policy(name: str, rules: list[Json], checks: dict[str, str], variables: Json | None = None) -> Json:
    """`checks` leads from what has to hold, unless the writer is trusted, to the message if it does not."""
    spec = {
        "failurePolicy": "Fail",
        "matchConstraints": {
            "resourceRules": rules,
            "namespaceSelector": {"matchExpressions": [_NOT_SYSTEM]},
        },
        "variables": [
            {"name": key, "expression": value} for key, value in (VARIABLES | (variables or {})).items()
        ],
        "validations": [
            {"expression": f"{holds} || variables.trusted", "message": message, "reason": "Forbidden"}
            for holds, message in checks.items()
        ],
    }
    return _manifest("ValidatingAdmissionPolicy", name, spec)


def _binding(name: str, policy: str, match: Json) -> Json:
    spec: Json = {"policyName": f"tutti-{policy}", "validationActions": ["Deny"]}
    return _manifest(
        "ValidatingAdmissionPolicyBinding", name, spec | ({"matchResources": match} if match else {})
    )


def _manifest(kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": API, "kind": kind, "metadata": {"name": f"tutti-{name}"}, "spec": spec}
