"""Which methods of asking for nodes the cluster and the operator's rights allow."""

from tutti.cluster.client import ApiError, Client
from tutti.cluster.served import serves
from tutti.model.provisioning.api import Method
from tutti.model.provisioning.manifests import PRIORITY_CLASS
from tutti.model.provisioning.orders import API_MISSING, NOT_PERMITTED, Problem
from tutti.model.raw import Resource
from tutti.model.resources import PODS, PRIORITY_CLASSES, PROVISIONING_REQUESTS
from tutti.runtime.provisioning.objects import create

_REVIEWS = Resource(
    "authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", namespaced=False
)


async def problem_of(client: Client, method: Method, home: str) -> Problem | None:
    """None if the method can be used."""
    if method is Method.PLACEHOLDERS:
        return None if await _may_create(client, PODS, home) and await _has_class(client) else NOT_PERMITTED
    if not await serves(client, PROVISIONING_REQUESTS):
        return API_MISSING
    return None if await _may_create(client, PROVISIONING_REQUESTS, "") else NOT_PERMITTED


async def _may_create(client: Client, resource: Resource, namespace: str) -> bool:
    about = {"verb": "create", "group": resource.group, "resource": resource.plural, "namespace": namespace}
    review = await client.create(_REVIEWS, {"metadata": {}, "spec": {"resourceAttributes": about}})
    return bool(review["status"]["allowed"])


async def _has_class(client: Client) -> bool:
    """The chart makes the placeholders' PriorityClass. A local run makes it here."""
    try:
        if not await client.get(PRIORITY_CLASSES.path(name=PRIORITY_CLASS["metadata"]["name"])):
            await create(client, PRIORITY_CLASSES, PRIORITY_CLASS)
    except ApiError as error:
        if error.status != 403:
            raise
        return False
    return True
