"""Pods that need of a node what an order's members do, and run nothing.

They are made from `Needs`, so no label, command, volume or secret of the members is copied, and they pass the
`restricted` Pod Security Standard whatever the members do.
"""

from collections.abc import Iterator, Sequence
from itertools import product

from tutti.model import names
from tutti.model.needs import ClaimRef, PodTerm
from tutti.model.provisioning.api import Method
from tutti.model.provisioning.orders import Order, PodSet
from tutti.model.quantity import format_quantity
from tutti.model.raw import Json
from tutti.model.selectors import LabelSelector, NodeTerm, Requirement

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_OVERCOMMITTED = ("cpu", "memory", "ephemeral-storage")
_POD_SET = "tutti.dev/pod-set"


def order_labels(order: Order) -> dict[str, str]:
    return {names.PLACEHOLDER_FOR: order.gang, names.ORDER: order.id}


def pod_template(order: Order, number: int, claims: Sequence[ClaimRef], image: str) -> Json:
    """The template for the pod set of this number. `claims` take the place of the members' own."""
    pod_set = order.pod_sets[number]
    needs = pod_set.needs
    requests = {name: format_quantity(amount) for name, amount in needs.requests.items()}
    container = {
        "name": "placeholder",
        "image": image,
        "resources": {
            "requests": requests,
            "limits": {name: amount for name, amount in requests.items() if name not in _OVERCOMMITTED},
            "claims": [{"name": ref.name} for ref in claims],
        },
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "containers": [container],
        "resourceClaims": [_claim(ref) for ref in claims],
        "nodeSelector": {
            **{each.key: each.values[0] for each in needs.node_selector.requirements},
            **order.pool,
        },
        "affinity": _affinity(order, number),
        "topologySpreadConstraints": list(_spread(order, pod_set)),
        "tolerations": [each.to_json() for each in needs.tolerations],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 65535,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    labels = order_labels(order) | {_POD_SET: str(number)}
    return {"metadata": {"labels": labels}, "spec": spec}


def _claim(ref: ClaimRef) -> Json:
    if ref.claim_name:
        return {"name": ref.name, "resourceClaimName": ref.claim_name}
    return {"name": ref.name, "resourceClaimTemplateName": ref.template_name}


def _affinity(order: Order, number: int) -> Json:
    pod_set = order.pod_sets[number]
    together = [_affinity_term(order, term) for term in pod_set.needs.affinity]
    if order.same_value_of:
        together += _in_one_domain(order, number, range(len(order.pod_sets)), order.same_value_of)
    if pod_set.segment:
        same = [other for other, each in enumerate(order.pod_sets) if each.segment == pod_set.segment]
        together += _in_one_domain(order, number, same, order.segment_label)
    # Anti-affinity works both ways, so one to other pods would keep those off their nodes. It is left out.
    apart = [
        _among(order, selected, term.topology_key)
        for term in pod_set.needs.anti_affinity
        if (selected := _selected(order, term.selector))
    ]
    # The restricted standard allows no host port.
    if clashing := [
        other
        for other, each in enumerate(order.pod_sets)
        if any(mine.clashes(theirs) for mine, theirs in product(pod_set.needs.ports, each.needs.ports))
    ]:
        apart.append(_among(order, clashing, names.HOSTNAME))
    terms = _node_terms(order, pod_set)
    parts = {
        "nodeAffinity": terms and {"nodeSelectorTerms": terms},
        "podAffinity": together,
        "podAntiAffinity": apart,
    }
    return {kind: {_REQUIRED: required} for kind, required in parts.items() if required}


def _in_one_domain(order: Order, number: int, pod_sets: Sequence[int], topology_key: str) -> list[Json]:
    """The affinity that keeps the pod set of this number with the other `pod_sets`.

    It is to those with devices, or a launcher that fits on any present node would decide the domain.
    """
    main = [each for each in pod_sets if order.pod_sets[each].has_devices] or pod_sets
    # A request is all or nothing, and a launcher could not be placed before the pods that it follows.
    if number not in main and order.spec.method is Method.REQUEST:
        return []
    return [_among(order, main, topology_key)]


def _node_terms(order: Order, pod_set: PodSet) -> list[Json]:
    """One list of terms that a node matches exactly if it matches each of several lists."""
    common = [Requirement(names.HOSTNAME, "NotIn", order.avoided_hosts)] if order.avoided_hosts else []
    selectors = (*order.node_selectors, *pod_set.node_selectors)
    choices = ([term for term in each.terms if term.labels or term.fields] for each in selectors)
    merged = (
        NodeTerm(
            (*common, *(each for term in terms for each in term.labels)),
            tuple(each for term in terms for each in term.fields),
        )
        for terms in product(*choices)
    )
    return [term.to_json() for term in merged if term.labels or term.fields]


def _affinity_term(order: Order, term: PodTerm) -> Json:
    if selected := _selected(order, term.selector):
        return _among(order, selected, term.topology_key)
    where: Json = {"namespaces": list(term.namespaces)}
    if term.namespace_selector is not None:
        where["namespaceSelector"] = _selector(term.namespace_selector.requirements)
    elif not term.namespaces:
        where["namespaces"] = [order.namespace]
    return {"topologyKey": term.topology_key, "labelSelector": _selector(term.selector.requirements), **where}


def _spread(order: Order, pod_set: PodSet) -> Iterator[Json]:
    for rule in pod_set.needs.spread:
        if selected := _selected(order, rule.selector):
            yield _among(order, selected, rule.topology_key) | {
                "maxSkew": rule.max_skew,
                "minDomains": rule.min_domains,
                "whenUnsatisfiable": "DoNotSchedule",
                "nodeAffinityPolicy": "Honor" if rule.honors_affinity else "Ignore",
                "nodeTaintsPolicy": "Honor" if rule.honors_taints else "Ignore",
            }


def _selected(order: Order, selector: LabelSelector) -> list[int]:
    """The numbers of the pod sets that have a member which the selector matches."""
    return [n for n, each in enumerate(order.pod_sets) if any(selector.matches(p.labels) for p in each.pods)]


def _among(order: Order, pod_sets: Sequence[int], topology_key: str) -> Json:
    own = Requirement(names.ORDER, "In", (order.id,)), Requirement(_POD_SET, "In", tuple(map(str, pod_sets)))
    return {"topologyKey": topology_key, "labelSelector": _selector(own)}


def _selector(requirements: Sequence[Requirement]) -> Json:
    return {"matchExpressions": [each.to_json() for each in requirements]}
