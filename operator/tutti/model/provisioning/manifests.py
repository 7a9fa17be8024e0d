"""The objects that stand for an order. Their names follow from its ID, so making them is safe to repeat."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tutti.model import names
from tutti.model.needs import ClaimRef
from tutti.model.provisioning.orders import Order, PodSet
from tutti.model.provisioning.pod_templates import order_labels, pod_template
from tutti.model.raw import Json, Resource
from tutti.model.resources import (
    CLAIM_TEMPLATES,
    CLAIMS,
    POD_GROUPS,
    POD_TEMPLATES,
    PODS,
    PRIORITY_CLASSES,
    PROVISIONING_REQUESTS,
)

MAX_POD_SETS = 32
PRIORITY_CLASS: Json = {
    "apiVersion": PRIORITY_CLASSES.api_version,
    "kind": PRIORITY_CLASSES.kind,
    "metadata": {"name": "tutti-placeholder"},
    # Below any ordinary pod, and above -10, under which Cluster Autoscaler adds no node for a pod.
    "value": -5,
    "preemptionPolicy": "Never",
    "description": "For the pods with which Tutti asks for nodes. They never displace another pod.",
}


class Request(NamedTuple):
    """A ProvisioningRequest, and the PodTemplates that must exist before it."""

    templates: list[Json]
    request: Json


def fits_in_request(pod_sets: Sequence[PodSet]) -> bool:
    """Whether one ProvisioningRequest can describe these pods.

    Several would not do: Cluster Autoscaler counts the nodes that are coming for one as room for the next.
    """
    lacks_claims = any(pod.planned and each.needs.claims for each in pod_sets for pod in each.pods)
    return not lacks_claims and sum(len(_by_own_claims(each)) for each in pod_sets) <= MAX_POD_SETS


def provisioning_request(order: Order, image: str) -> Request:
    owner = {"apiVersion": POD_GROUPS.api_version, "kind": POD_GROUPS.kind, "name": order.gang}

    def owned(resource: Resource, name: str, **fields: object) -> Json:
        made = _object(resource, order, order.namespace, name, **fields)
        made["metadata"]["ownerReferences"] = [owner | {"uid": order.gang_uid}]
        return made

    name, templates, pod_sets = order_name(order.gang, order.id), list[Json](), []
    for number, pod_set in enumerate(order.pod_sets):
        for claims, count in _by_own_claims(pod_set).items():
            template_name = f"{name}-{len(templates)}"
            templates.append(
                owned(POD_TEMPLATES, template_name, template=pod_template(order, number, claims, image))
            )
            pod_sets.append({"podTemplateRef": {"name": template_name}, "count": count})
    spec = {
        "provisioningClassName": order.spec.request_class,
        "parameters": order.spec.parameters or {},
        "podSets": pod_sets,
    }
    return Request(templates, owned(PROVISIONING_REQUESTS, name, spec=spec))


def _by_own_claims(pod_set: PodSet) -> Counter[tuple[ClaimRef, ...]]:
    """Cluster Autoscaler makes no claim from a template, so a pod set of one names each member's own."""
    return Counter(
        tuple(ClaimRef(ref.name, name) for ref in pod_set.needs.claims if (name := pod.claim_name(ref)))
        for pod in pod_set.pods
    )


def placeholder_pods(order: Order, home: str, image: str) -> Iterator[Json]:
    """One pod for each member, in Tutti's own namespace, where nothing of the job's selects or charges it."""
    copies = {ref: copy_name(order, ref) for ref in claim_sources(order)}
    for number, pod_set in enumerate(order.pod_sets):
        claims = [
            ClaimRef(ref.name, ref.claim_name and copies[ref], ref.template_name and copies[ref])
            for ref in pod_set.needs.claims
        ]
        template = pod_template(order, number, claims, image)
        spec = template["spec"] | {
            "priorityClassName": PRIORITY_CLASS["metadata"]["name"],
            # Frees the node even if Tutti never comes back.
            "activeDeadlineSeconds": min(math.ceil(order.spec.timeout_seconds) + 60, 2**31 - 1),
        }
        for index in range(len(pod_set.pods)):
            pod = _object(
                PODS, order, home, f"{order_name(order.gang, order.id)}-{number}-{index}", spec=spec
            )
            pod["metadata"] |= {**template["metadata"], "annotations": dict(names.KEEP_NODE)}
            yield pod


def claim_sources(order: Order) -> list[ClaimRef]:
    """The ResourceClaims and templates in the gang's namespace of which its placeholders need copies."""
    return sorted({ref for pod_set in order.pod_sets for ref in pod_set.needs.claims})


def claim_copy(order: Order, home: str, ref: ClaimRef, source: Json) -> Json:
    """The copy of one of the `claim_sources`. It has no `config`, with which a driver would set things up."""
    devices = (source["spec"] if ref.claim_name else source["spec"]["spec"]).get("devices") or {}
    spec = {"devices": {key: value for key, value in devices.items() if key != "config"}}
    marked = {"annotations": {names.ORDER: order.id}}
    if ref.claim_name:
        claim = _object(CLAIMS, order, home, copy_name(order, ref), spec=spec)
        claim["metadata"] |= marked
        return claim
    template = {"metadata": marked, "spec": spec}
    return _object(CLAIM_TEMPLATES, order, home, copy_name(order, ref), spec=template)


def copy_name(order: Order, ref: ClaimRef) -> str:
    # A claim that several pod sets name stays one claim.
    sources = sorted({each[1:] for each in claim_sources(order)})
    return f"{order_name(order.gang, order.id)}-{sources.index(ref[1:])}"


def order_name(gang: str, order_id: str) -> str:
    """The name of an order's ProvisioningRequest, with which those of its other objects begin."""
    return f"{gang[:32].rstrip('.-')}-{order_id}"


def _object(resource: Resource, order: Order, namespace: str, name: str, **fields: object) -> Json:
    metadata = {"namespace": namespace, "name": name, "labels": order_labels(order)}
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **fields}
