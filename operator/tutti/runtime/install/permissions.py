"""What the operator may do. The chart's roles are generated from this, and `tutti doctor` checks it."""

from collections.abc import Iterable
from typing import cast

from tutti.cluster.client import Client
from tutti.cluster.informers import Informers
from tutti.cluster.lease import LEASE_NAME
from tutti.cluster.workloads import catalog
from tutti.cluster.workloads.adapter import rule
from tutti.cluster.workloads.kinds import deployment
from tutti.model import resources as kinds
from tutti.model.raw import Json, Resource
from tutti.runtime.webhooks.certificates import SECRET_NAME
from tutti.runtime.webhooks.registration import KINDS, NAME

ACCESS_REVIEWS = Resource(
    "authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", namespaced=False
)
DEPLOYMENTS = deployment.ADAPTER.resource
READ = ("get", "list", "watch")


def cluster_rules() -> list[Json]:
    followed = [informer.resource for informer in Informers(cast(Client, None)).all]
    return merged(
        [
            *(rule(resource, *READ) for resource in followed),
            rule(kinds.CRDS, "list", "watch"),
            rule(kinds.PODS, "patch", "delete"),
            rule(kinds.PODS, "patch", subresource="status"),
            rule(kinds.CLAIMS, "create", "update", "patch", "delete"),
            rule(kinds.CLAIMS, "get", "update", "patch", subresource="status"),
            # Kubernetes 1.36 and later ask for this before they let anybody write an allocation.
            rule(kinds.CLAIMS, "update", "patch", subresource="binding"),
            rule(kinds.POD_GROUPS, "create", "patch", "delete"),
            rule(kinds.POD_GROUPS, "update", "patch", subresource="status"),
            rule(kinds.QUEUES, "update", "patch", subresource="status"),
            rule(kinds.RESERVATIONS, "patch", subresource="status"),
            rule(kinds.NODE_HEALTHS, "create", "patch", "delete"),
            rule(kinds.PRIORITY_GRANTS, "patch", subresource="status"),
            rule(kinds.EVENTS, "create", "list"),
            rule(kinds.CONFIG_MAPS, "list", "create", "patch", "delete"),
            *history_rules(),
            rule(ACCESS_REVIEWS, "create"),
            *(_named(rule(kind, "get"), NAME) for kind in KINDS),
            *catalog.rbac_rules(),
        ]
    )


def history_rules() -> list[Json]:
    return [
        rule(kinds.HISTORY_BATCHES, "get", "list", "create", "delete"),
        rule(kinds.HISTORY_QUERIES, "list", "watch", "delete"),
        rule(kinds.HISTORY_QUERIES, "patch", subresource="status"),
    ]


def explaining_rules() -> list[Json]:
    """The rules to see the cluster as the operator does, for `explain`, `fit`, `inventory` and `ui`."""
    watched = (each for each in cluster_rules() if "watch" in each["verbs"])
    # A query holds its answer, which is not for everybody who may see the cluster.
    seen = (each for each in watched if kinds.HISTORY_QUERIES.plural not in each["resources"])
    return merged(each | {"verbs": ["get", "list", "watch"]} for each in seen)


def namespace_rules() -> list[Json]:
    """The operator's rules in its own namespace."""
    return [_named(rule(kinds.LEASES, "get", "create", "update"), LEASE_NAME), _secret("get")]


def issuing_rules() -> tuple[list[Json], list[Json]]:
    """The further rules, in the cluster and in its namespace, for the operator to issue its certificate."""
    return merged(_named(rule(kind, "patch"), NAME) for kind in KINDS), [_secret("create", "patch")]


def provisioning_rules() -> tuple[list[Json], list[Json]]:
    """The further rules, in the cluster and in its namespace, for the operator to ask for nodes."""
    of_requests = (kinds.PROVISIONING_REQUESTS, kinds.POD_TEMPLATES)
    return (
        [rule(kind, "list", "create", "delete") for kind in of_requests],
        [rule(kinds.PODS, "create"), rule(kinds.CLAIM_TEMPLATES, "create", "delete")],
    )


def uninstalling_rules() -> list[Json]:
    """The rules that `tutti uninstall` needs beyond the operator's."""
    rules = [rule(DEPLOYMENTS, "patch", subresource="scale"), *(rule(kind, "delete") for kind in KINDS)]
    # Asking for nodes may have been switched off while an order stood.
    of_orders = (kinds.PROVISIONING_REQUESTS, kinds.POD_TEMPLATES, kinds.CLAIM_TEMPLATES)
    return merged([*(_named(each, NAME) for each in rules), *(rule(k, "list", "delete") for k in of_orders)])


def merged(rules: Iterable[Json]) -> list[Json]:
    """The same rights, with one rule for the resources of a group that have the same verbs."""
    verbs: dict[tuple[str, tuple[str, ...], str], set[str]] = {}
    for each in rules:
        for group in each["apiGroups"]:
            for resource in each["resources"]:
                key = group, tuple(each.get("resourceNames", ())), resource
                verbs.setdefault(key, set()).update(each["verbs"])
    together: dict[tuple[str, tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for (group, named, resource), allowed in sorted(verbs.items()):
        together.setdefault((group, named, tuple(sorted(allowed))), []).append(resource)
    return [
        _named({"apiGroups": [group], "resources": resources, "verbs": list(allowed)}, *named)
        for (group, named, allowed), resources in together.items()
    ]


def _secret(*verbs: str) -> Json:
    return _named(rule(kinds.SECRETS, *verbs), SECRET_NAME)


def _named(unnamed: Json, *names: str) -> Json:
    return unnamed | {"resourceNames": list(names)} if names else unnamed
