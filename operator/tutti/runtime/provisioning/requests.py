"""Orders by ProvisioningRequest. They lie in the gang's namespace, and belong to its PodGroup."""

from collections.abc import Container
from functools import partial

from tutti.cluster.client import Client
from tutti.model.provisioning.api import Answer, AnswerKind
from tutti.model.provisioning.manifests import provisioning_request
from tutti.model.provisioning.orders import Order
from tutti.model.raw import Json
from tutti.model.resources import POD_TEMPLATES, PROVISIONING_REQUESTS
from tutti.runtime.provisioning.objects import create, order_of, sweep
from tutti.runtime.tasks import for_each

# The first of these conditions that a request has is its answer.
_MEANINGS = {
    ("Failed", "True"): AnswerKind.FAILED,
    ("CapacityRevoked", "True"): AnswerKind.FAILED,
    ("BookingExpired", "True"): AnswerKind.EXPIRED,
    ("Provisioned", "False"): AnswerKind.DECLINED,
    ("Provisioned", "True"): AnswerKind.PROVISIONED,
    ("Accepted", "True"): AnswerKind.ACCEPTED,
}


class Requests:
    def __init__(self, client: Client, image: str = "") -> None:
        self._client, self._image = client, image
        self._stored: dict[str, Json] = {}
        """By the ID of their order."""

    async def remove_all_but(self, wanted: Container[str]) -> None:
        kept = await sweep(self._client, PROVISIONING_REQUESTS, None, wanted)
        self._stored = {order_of(raw): raw for raw in kept}
        await sweep(self._client, POD_TEMPLATES, None, wanted)

    async def place(self, order: Order) -> None:
        if order.id not in self._stored:
            templates, request = provisioning_request(order, self._image)
            # A request whose template is missing fails for good.
            await for_each(templates, partial(create, self._client, POD_TEMPLATES))
            await create(self._client, PROVISIONING_REQUESTS, request)

    def answers(self) -> dict[str, Answer]:
        return {order: answer for order, raw in self._stored.items() if (answer := _answer(raw))}


def _answer(request: Json) -> Answer | None:
    stored = (request.get("status") or {}).get("conditions") or ()
    conditions = {(each.get("type"), each.get("status")): each for each in stored}
    for key, kind in _MEANINGS.items():
        if condition := conditions.get(key):
            return Answer(kind=kind, message=condition.get("message") or condition.get("reason") or "")
    return None
