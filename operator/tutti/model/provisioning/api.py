"""The API of autoscaling: how a Queue asks for nodes, and what has become of a gang's order."""

from enum import StrEnum
from typing import Annotated

from pydantic import ConfigDict, Field

from tutti.model.duration import parse_duration
from tutti.model.schema import ApiType, Duration, Message, ObjectName, Time, rules
from tutti.model.wording import plural

ATOMIC_CLASS = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
CAN_PROVISION = "CanProvision"
MAX_DOMAINS = 16


class Method(StrEnum):
    REQUEST = "ProvisioningRequest"
    PLACEHOLDERS = "Placeholders"


class Provisioning(ApiType):
    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "self.method == 'ProvisioningRequest' || !has(self.className) && !has(self.parameters)",
                "className and parameters are for the method ProvisioningRequest",
            ),
            (
                "!has(self.timeout) || duration(self.timeout) >= duration('1s')",
                "timeout must be at least 1s",
            ),
        )
    )

    method: Method
    """ProvisioningRequest, for Cluster Autoscaler and GKE, or Placeholders, for any autoscaler."""
    class_name: ObjectName | None = None
    """The ProvisioningRequest's class. Default: best-effort-atomic-scale-up.autoscaling.x-k8s.io."""
    parameters: dict[str, Annotated[str, Field(max_length=255)]] | None = Field(None, max_length=100)
    """The ProvisioningRequest's parameters."""
    timeout: Duration = "30m"
    """An order that has not let its gang start in this time is withdrawn, and repeated after a backoff."""

    @property
    def request_class(self) -> str | None:
        """None if the method is not ProvisioningRequest."""
        return (self.class_name or ATOMIC_CLASS) if self.method is Method.REQUEST else None

    @property
    def timeout_seconds(self) -> float:
        return parse_duration(self.timeout)


class AnswerKind(StrEnum):
    ACCEPTED = "Accepted"
    PROVISIONED = "Provisioned"
    DECLINED = "Declined"
    EXPIRED = "Expired"
    FAILED = "Failed"


class Answer(ApiType):
    kind: AnswerKind
    """Accepted; Provisioned, if nodes are on their way; Declined for now; Expired, if they are no longer
    booked; or Failed for good."""
    message: Message = ""
    """The same, in the words of the autoscaler, or of the API server if that refused the order."""


class OrderState(StrEnum):
    ORDERED = "Ordered"
    WITHDRAWN = "Withdrawn"
    USED = "Used"


class Failure(ApiType):
    pods: int
    """For how many pods room was asked."""
    fitting: int
    """For how many there was room in the end."""
    answer: AnswerKind | None = None
    """What the autoscaler said last."""


class OrderStatus(ApiType):
    id: str
    """The label tutti.dev/order of the objects that stand for the order."""
    state: OrderState = OrderState.ORDERED
    """Ordered, Withdrawn, or Used from the gang's admission until its pods are bound."""
    number: int = 1
    """How many orders the gang has placed in this wait, with this one."""
    failures: int = 0
    """How many of them failed or timed out."""
    last_failure: Failure | None = None
    """The latest order that failed or timed out."""
    method: Method
    """How the autoscaler was asked."""
    class_name: str | None = None
    """The ProvisioningRequest's class."""
    since: Time
    """When the order was placed."""
    until: Time
    """When it times out or, once it is withdrawn, when the next may be placed."""
    pods: int
    """For how many pods room was asked."""
    asked: Message = ""
    """What they need in all."""
    basis: str = ""
    """A hash of those pods and the queue's settings. The order is replaced when that changes."""
    domain: str | None = None
    """The value of the required topology's label that was asked for. Absent if the autoscaler chooses."""
    failed_domains: tuple[str, ...] = Field((), max_length=MAX_DOMAINS)
    """The values that earlier orders asked for in vain."""
    fitting: int = 0
    """For how many of the pods there is room so far."""
    idle_gpus: float = 0
    """The GPUs in that room, while it is kept for the gang."""
    new_nodes: int = 0
    """How many of the nodes with that room came after the first order."""
    starting_nodes: int = 0
    """Further new nodes that are not ready, have a startup taint, or have not published their devices."""
    first_since: Time
    """When the first order of this wait was placed."""
    answer: Answer | None = None
    """What the autoscaler said last."""
    unanswered: bool = False
    """Nothing has taken up the ProvisioningRequest in a minute."""
    cause: Message | None = None
    """Why the order was withdrawn."""

    @property
    def is_open(self) -> bool:
        return self.state is OrderState.ORDERED

    @property
    def expects_nodes(self) -> bool:
        """False once it is known that no node is on its way. With placeholders that is never known."""
        declined = self.answer is not None and self.answer.kind is AnswerKind.DECLINED
        return self.is_open and not (self.method is Method.REQUEST and (declined or self.unanswered))

    def describe_asked(self) -> str:
        return f"Asked {self.describe_request()}."

    def describe_request(self) -> str:
        by = f"a ProvisioningRequest of class {self.class_name}" if self.class_name else "placeholder pods"
        where = f" in {self.domain}" if self.domain else ""
        return f"by {by} for {plural(self.pods, 'pod')}{where} ({self.asked})"

    def describe_arrived(self) -> str:
        """In the past tense once the order is withdrawn, as nothing is counted after that."""
        there_is = "In the end there was" if self.state is OrderState.WITHDRAWN else "There is"
        nodes = plural(self.new_nodes, "new node")
        starting = f", and {self.starting_nodes} more still starting" if self.starting_nodes else ""
        return f"{there_is} room for {self.fitting} of them, with {nodes}{starting}."

    def describe_answer(self) -> str:
        is_past = self.state is OrderState.WITHDRAWN
        if self.answer:
            verb, words = "was" if is_past else "is", self.answer.message.rstrip(". ")
            return f"The answer {verb} {self.answer.kind}{': ' if words else ''}{words}."
        if self.unanswered:
            return f"Nothing {'answered' if is_past else 'answers'} this class."
        return f"No autoscaler {'had' if is_past else 'has'} answered."
