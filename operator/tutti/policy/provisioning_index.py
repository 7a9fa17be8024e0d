"""What the cluster shows of orders for nodes: placeholder pods, answers, and the gangs' stored orders."""

from tutti.model import names
from tutti.model.claims import Claim
from tutti.model.group import PodGroup
from tutti.model.pods import Pod
from tutti.model.provisioning.api import CAN_PROVISION, Answer, OrderStatus
from tutti.model.provisioning.orders import Answers, Problem, Support
from tutti.model.queue import Queue

_UNANSWERED = "ClassNotAnswered"
# A placeholder ends in a second, but the claims of a large order are deallocated one at a time.
_STUCK_SECONDS = 120.0


class ProvisioningIndex:
    def __init__(self) -> None:
        self.version = 0
        """Rises with each change to the placeholders, the answers or the support."""
        self.orders_version = 0
        """Rises with each change to a PodGroup that has or had a stored order."""
        self._answers = Answers({})
        self._support: Support | None = None
        self._pods: dict[str, Pod] = {}
        self._claims: dict[str, Claim] = {}
        self._ordering: dict[str, PodGroup] = {}
        self._stuck_at: dict[str, float] = {}
        """By the UID of a terminating placeholder, or of a claim that outlasts its pods."""
        self._stuck: set[str] = set()

    def update(self, old: object | None, new: object | None, home: str) -> None:
        """`home` is Tutti's namespace. Elsewhere, anybody could have labelled a pod as a placeholder."""
        value = new or old
        if isinstance(value, PodGroup):
            had_order = self._ordering.pop(old.uid if isinstance(old, PodGroup) else "", None)
            if new and value.status.provisioning:
                self._ordering[value.uid] = value
            if had_order or value.uid in self._ordering:
                self.orders_version += 1
            return
        if isinstance(value, Answers):
            self._answers = value if new else Answers({})
        elif isinstance(value, Support):
            self._support = value if new else None
        elif not (is_placeholder(old, home) or is_placeholder(new, home)):
            return
        if isinstance(old, Pod | Claim):
            (self._pods if isinstance(old, Pod) else self._claims).pop(old.uid, None)
        if isinstance(new, Pod) and is_placeholder(new, home) and not new.finished:
            self._pods[new.uid] = new
        elif isinstance(new, Claim) and is_placeholder(new, home) and new.allocation:
            self._claims[new.uid] = new
        self.version += 1

    def advance(self, now: float) -> None:
        """Note which placeholders and claims have been ending for too long."""
        staying = {uid for uid, pod in self._pods.items() if not pod.deleting}
        unused = (uid for uid, claim in self._claims.items() if staying.isdisjoint(users_of(claim)))
        ending = (*(self._pods.keys() - staying), *unused)
        self._stuck_at = {uid: self._stuck_at.get(uid, now + _STUCK_SECONDS) for uid in ending}
        if (stuck := {uid for uid, at in self._stuck_at.items() if at <= now}) != self._stuck:
            self._stuck = stuck
            self.version += 1

    @property
    def next_stuck_at(self) -> float | None:
        return min((at for uid, at in self._stuck_at.items() if uid not in self._stuck), default=None)

    @property
    def placeholders(self) -> list[Pod]:
        """Without those that are stuck, which occupy their nodes as ordinary pods do."""
        return [pod for uid, pod in self._pods.items() if uid not in self._stuck]

    @property
    def claims(self) -> list[Claim]:
        """The placeholders' allocated claims, which outlast their pods by a moment, unless they are stuck."""
        return [claim for uid, claim in self._claims.items() if uid not in self._stuck]

    @property
    def stuck(self) -> list[Pod | Claim]:
        """The pods first."""
        ending: list[Pod | Claim] = [*self._pods.values(), *self._claims.values()] if self._stuck else []
        return [each for each in ending if each.uid in self._stuck]

    def answer_to(self, order_id: str) -> Answer | None:
        return self._answers.by_order.get(order_id)

    def is_answered(self, class_name: str | None) -> bool:
        """Whether any stored order of this class has an answer."""
        return any(order.answer for order in self._orders_of(class_name))

    def _orders_of(self, class_name: str | None) -> list[OrderStatus]:
        stored = (group.status.provisioning for group in self._ordering.values())
        return [order for order in stored if order and order.class_name == class_name]

    def obstacle(self, queue: Queue) -> Problem | None:
        """Why the queue's method cannot be used. A command has only the stored condition to go by."""
        if self._support is not None and queue.spec.provisioning:
            return self._support.problems.get(queue.spec.provisioning.method)
        stored = stored_problem(queue)
        return stored if stored and stored.reason != _UNANSWERED else None

    def problem(self, queue: Queue) -> Problem | None:
        """What the queue's condition is to say. An unanswered class stays so until an answer or an edit."""
        wanted = queue.spec.provisioning and queue.spec.provisioning.request_class
        if (obstacle := self.obstacle(queue)) or not wanted:
            return obstacle
        if self.is_answered(wanted):
            return None
        if any(order.unanswered for order in self._orders_of(wanted)):
            return Problem(
                _UNANSWERED,
                f"Nothing has answered a ProvisioningRequest of class {wanted}. Check the name, and that the "
                "autoscaler runs with --enable-provisioning-requests.",
            )
        earlier = stored_problem(queue)
        return earlier if earlier and earlier.reason == _UNANSWERED else None


def is_placeholder(value: object, home: str) -> bool:
    """Whether this is a placeholder pod or its claim. With no `home`, as in a command, it may be anywhere."""
    if isinstance(value, Pod):
        return names.ORDER in value.labels and home in ("", value.namespace)
    return isinstance(value, Claim) and names.ORDER in value.annotations and home in ("", value.namespace)


def users_of(claim: Claim) -> set[str]:
    """The UIDs of the pods that a placeholder's claim is reserved for, or was made for."""
    return {user.uid for user in claim.reserved_for} | ({claim.owner.uid} if claim.owner else set())


def nodes_of(placeholder: Pod | Claim) -> frozenset[str]:
    """The nodes on which a placeholder or its claim takes room, as far as they are named."""
    if isinstance(placeholder, Pod):
        return frozenset({placeholder.node or placeholder.nominated} - {""})
    selector = placeholder.allocation.node_selector if placeholder.allocation else None
    return frozenset((selector and selector.named) or ())


def stored_problem(queue: Queue) -> Problem | None:
    """What the queue's condition says of its present spec."""
    for each in queue.status.conditions:
        if (each.type, each.status, each.observed_generation) == (CAN_PROVISION, "False", queue.generation):
            return Problem(each.reason, each.message)
    return None
