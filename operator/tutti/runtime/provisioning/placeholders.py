"""Orders by placeholder pods. They lie in Tutti's own namespace, with copies of the members' claims."""

from collections.abc import Container, Iterable

from tutti.cluster.client import ApiError, Client
from tutti.cluster.informers import Informers
from tutti.model import names
from tutti.model.pods import Pod
from tutti.model.provisioning import manifests
from tutti.model.provisioning.api import Answer, AnswerKind
from tutti.model.provisioning.orders import Order, Orders
from tutti.model.raw import Json
from tutti.model.resources import CLAIM_TEMPLATES, CLAIMS, EVENTS, PODS
from tutti.policy.provisioning_index import is_placeholder
from tutti.runtime.provisioning.objects import create, sweep
from tutti.runtime.tasks import for_each

# The Events that autoscalers post on a pending pod, by their source and reason.
_MEANINGS = {
    "cluster-autoscaler": {
        "TriggeredScaleUp": AnswerKind.PROVISIONED,
        "NotTriggerScaleUp": AnswerKind.DECLINED,
    },
    "karpenter": {"Nominated": AnswerKind.PROVISIONED, "FailedScheduling": AnswerKind.DECLINED},
}


async def remove_claim_copies(client: Client, home: str, wanted: Container[str]) -> set[str]:
    """Returns the names of the copies that stay."""
    kept = [raw for kind in (CLAIM_TEMPLATES, CLAIMS) for raw in await sweep(client, kind, home, wanted)]
    return {raw["metadata"]["name"] for raw in kept}


class Placeholders:
    def __init__(self, informers: Informers, home: str, image: str) -> None:
        self._informers, self._client, self._home, self._image = informers, informers.client, home, image
        self._pods: dict[str, Pod] = {}
        """By name."""

    def observe(self, old: object, new: object) -> bool:
        """Follow a change. Returns whether it has left a placeholder to be made or deleted."""
        if isinstance(old, Pod) and is_placeholder(old, self._home):
            self._pods.pop(old.name, None)
        if isinstance(new, Pod) and is_placeholder(new, self._home):
            self._pods[new.name] = new
            return new.finished or not isinstance(old, Pod) or old.node != new.node
        return isinstance(old, Pod) and is_placeholder(old, self._home)

    async def remove_all_but(self, wanted: Container[str], orders: Orders) -> None:
        avoided = {order.id: order.avoided_hosts for order in orders.open}
        paused = {order.id for order in orders.open if order.paused}

        def must_go(pod: Pod) -> bool:
            order, node = pod.labels[names.ORDER], self._informers.nodes.get("", pod.node)
            in_the_way = orders.clearing is not None and (not pod.node or pod.node in orders.clearing)
            misplaced = node is not None and node.labels.get(names.HOSTNAME) in avoided.get(order, ())
            is_paused = order in paused and not pod.node and bool(pod.needs.claims)
            return order not in wanted or pod.finished or in_the_way or misplaced or is_paused

        going = [pod for pod in self._pods.values() if not pod.deleting and must_go(pod)]
        # The pending ones go first, or they would take the others' room.
        for bound in (False, True):
            await for_each((pod for pod in going if bool(pod.node) == bound), self._delete, persist=True)

    async def place(self, order: Order, copies: Container[str]) -> None:
        """`copies` are the names of the claims and templates that exist."""
        pods = manifests.placeholder_pods(order, self._home, self._image)
        if not (missing := [pod for pod in pods if pod["metadata"]["name"] not in self._pods]):
            return
        for ref in manifests.claim_sources(order):
            if manifests.copy_name(order, ref) not in copies:
                kind = CLAIMS if ref.claim_name else CLAIM_TEMPLATES
                source = await self._client.call(
                    "GET", kind.path(order.namespace, ref.claim_name or ref.template_name)
                )
                await create(self._client, kind, manifests.claim_copy(order, self._home, ref, source))
        await for_each(missing, self._create)

    async def answers(self) -> dict[str, Answer]:
        """For each order, the autoscaler's latest Event on one of its placeholders."""
        orders = {pod.uid: pod.labels[names.ORDER] for pod in self._pods.values()}
        found = [
            (_time_of(event), order, Answer(kind=kinds[event["reason"]], message=event.get("message") or ""))
            for source, kinds in _MEANINGS.items()
            for event in await self._events_from(source)
            if event.get("reason") in kinds and (order := orders.get(event["involvedObject"].get("uid")))
        ]
        return {order: answer for _, order, answer in sorted(found, key=lambda each: each[0])}

    async def _events_from(self, source: str) -> Iterable[Json]:
        return await self._client.items(EVENTS, self._home, fieldSelector=f"source={source}")

    async def _create(self, pod: Json) -> None:
        try:
            if stored := await create(self._client, PODS, pod):
                self._informers.pods.observe(stored)
        except ApiError as error:
            # The API server learns of a new PriorityClass a moment after it has stored it.
            if error.status == 403 and "no PriorityClass" in error.message:
                raise ApiError(429, error.message) from error
            raise

    async def _delete(self, pod: Pod) -> None:
        await self._client.delete(PODS.path(pod.namespace, pod.name), pod.uid)


def _time_of(event: Json) -> str:
    return str(event.get("lastTimestamp") or event.get("eventTime") or "")
