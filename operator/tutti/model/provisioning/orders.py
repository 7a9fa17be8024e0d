"""What the planner and the runtime tell each other about orders."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tutti.model.needs import Needs
from tutti.model.pods import Pod
from tutti.model.provisioning.api import Answer, Method, Provisioning
from tutti.model.ranks import Rank
from tutti.model.selectors import NodeSelector


class PodSet(NamedTuple):
    """Members that ask the same of a node."""

    pods: tuple[Pod, ...]
    needs: Needs
    """Without volumes, and without claims that are allocated already."""
    node_selectors: tuple[NodeSelector, ...] = ()
    """A node must match them all: the pods' affinity, and where those volumes and claims are."""
    segment: Rank | None = None
    """The first rank of the pods' segment, if the gang has segments."""
    has_devices: bool = False
    """Whether the pods ask for any, by a claim or an extended resource."""


@dataclass(frozen=True)
class Order:
    """All that is needed to make the objects of one order."""

    id: str
    namespace: str
    gang: str
    gang_uid: str
    spec: Provisioning
    pod_sets: tuple[PodSet, ...]
    pool: Mapping[str, str] = field(default_factory=dict)
    """Labels that the nodes must have."""
    node_selectors: tuple[NodeSelector, ...] = ()
    """What else they must match."""
    same_value_of: str = ""
    """A label of which all nodes must have one value, which the autoscaler chooses."""
    segment_label: str = ""
    """A label of which the nodes of each segment must have one value."""
    avoided_hosts: tuple[str, ...] = ()
    """The hostnames of nodes whose free room the gang cannot have, though an autoscaler would count it."""
    paused: bool = False
    """A new node has yet to publish its DRA devices. No placeholder with claims may be pending meanwhile,
    or an autoscaler that cannot foresee those devices would add another node for it."""


@dataclass(frozen=True)
class Orders:
    """What the runtime is to make, and to remove ahead of time."""

    open: tuple[Order, ...] = ()
    clearing: frozenset[str] | None = None
    """Set while a gang is about to start on these nodes. No placeholder may be on them, or pending."""


@dataclass(frozen=True)
class Answers:
    """The latest answer to each order that has one, by its ID."""

    by_order: Mapping[str, Answer]


class Problem(NamedTuple):
    """Why a method cannot be used, as the reason and message of a condition."""

    reason: str
    message: str


@dataclass(frozen=True)
class Support:
    """The methods that the cluster and the operator's rights do not allow."""

    problems: Mapping[Method, Problem]


API_MISSING = Problem(
    "ApiMissing",
    "The cluster does not serve provisioningrequests.autoscaling.x-k8s.io/v1. Install its CRD and run the "
    "autoscaler with --enable-provisioning-requests, or use the method Placeholders.",
)
NOT_PERMITTED = Problem(
    "NotPermitted", "Tutti lacks the rights to ask for nodes. Set the chart's value provisioning.enabled."
)
