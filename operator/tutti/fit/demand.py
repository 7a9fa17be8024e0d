"""The question that `fit` is asked, and its four answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tutti.model.gang_spec import DeviceModels
from tutti.model.phases import Reason
from tutti.model.placement import Assignment
from tutti.model.pods import Pod
from tutti.model.ranks import Ranks


@dataclass(frozen=True)
class Demand:
    """Can at least `minimum` of these pods run together, with each role at its minimum?"""

    pods: tuple[Pod, ...]
    """Unplaced pods, real or planned. Among pods that are alike, the earlier ones are placed first."""
    minimum: int
    role_minimums: Mapping[str, int] = field(default_factory=dict)
    maximum: int | None = None
    """Beyond the minimum, as many more are placed as readily fit, up to this many in all."""
    pool: Mapping[str, str] = field(default_factory=dict)
    """Labels that a node must have."""
    only_nodes: frozenset[str] | None = None
    except_nodes: frozenset[str] = frozenset()
    avoid_nodes: frozenset[str] = frozenset()
    """Used only if the minimum does not fit without them."""
    prefer_nodes: tuple[frozenset[str], ...] = ()
    """Sets of nodes to try first, the most important first. They decide only where the gang's own preferences
    do not, and never whether it fits."""
    required_topology: str = ""
    preferred_topology: tuple[str, ...] = ()
    """Node labels, the narrowest first."""
    segment_topology: str = ""
    """A node label. The pods of a segment share one value of it, and are placed all together or not at all,
    even if that is more than `maximum`."""
    segment_size: int = 1
    ranks: Ranks | None = None
    """If given, consecutive ranks are placed close together. Without them there are no segments."""
    beside: frozenset[str] = frozenset()
    """Nodes of the gang's members that are already placed. They fix its topology domain."""
    device_models: DeviceModels = DeviceModels.ANY
    running: tuple[Pod, ...] = ()
    """The gang's members that are already placed. They fix the GPU model of their roles."""

    def preference_rank(self, node: str) -> tuple[bool, ...]:
        """A sort key: lower for a node that `prefer_nodes` recommends."""
        return tuple([node not in nodes for nodes in self.prefer_nodes])


@dataclass(frozen=True)
class Placed:
    assignments: tuple[Assignment, ...]


@dataclass(frozen=True)
class NoFit:
    """Proof that the minimum does not fit now."""

    reason: Reason
    message: str
    """One sentence, with "4 of 8" where capacity is the cause."""
    fitting: int = 0
    """How many of the minimum were found to fit together."""
    ever: bool = False
    """Whether the minimum might fit if every pod in the cluster ended."""


@dataclass(frozen=True)
class Invalid:
    """The pods cannot be judged: a selector fails, a class is missing, a quantity is absurd."""

    message: str
    reason: Reason = Reason.INVALID_SPEC


@dataclass(frozen=True)
class Unknown:
    """The search ended undecided, or met a feature that it does not model."""

    message: str
    out_of_budget: bool = True
    """Whether a longer search could decide it."""


Answer = Placed | NoFit | Invalid | Unknown
