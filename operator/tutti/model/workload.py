"""A workload that opted in, whatever its kind: the gangs it makes and the state it is in."""

from dataclasses import dataclass
from enum import Enum, auto

from tutti.model.gang_spec import PodGroupSpec
from tutti.model.phases import Phase
from tutti.model.pods import Pod
from tutti.model.raw import Owner


@dataclass(frozen=True, slots=True)
class RolePlan:
    """The pods of one role that a workload will create."""

    name: str
    """The role's name, in lower case. Its pods carry it as their role label."""
    count: int
    """How many run at once from now on. It falls as a Job nears its completions."""
    template: Pod
    """A planned pod that stands for each of them."""
    upfront: int
    """How many of them are created without waiting for any pod to be bound or to run."""
    after_running: tuple[str, ...] = ()
    """The rest are due once these roles' pods run (its own upfront pods, if it names itself)."""
    after_completed: tuple[str, ...] = ()
    """Roles that must have ended before this one's pods are due, so it never runs beside them."""
    one_by_one: bool = False
    """Each pod is created once the one before it runs."""
    keeps_succeeded: bool = False
    """A pod that succeeded is not made again in a later attempt, though `count` may still include it."""
    counts_down: bool = False
    """`count` leaves out every pod that has succeeded, and reaches zero only when the role has ended."""
    essential_pod: str = ""
    """The name of its first pod, if the others meet there. No other pod makes up for that one."""
    index_label: str = ""
    """The label in which its controller numbers its pods, if the kind names one."""
    first_index: int = 0
    """The index that its controller gives its first pod."""
    pods_per_replica: int = 1
    """If the role is several replicas that each number their own pods, how many pods each has."""


@dataclass(frozen=True, slots=True)
class GangPlan:
    """One gang of a workload. Most kinds have one; a LeaderWorkerSet has one for each group."""

    name: str
    spec: PodGroupSpec
    roles: tuple[RolePlan, ...]
    """Empty if the workload does not say what it creates, as with another scheduler's PodGroup."""


class Strategy(Enum):
    """How a controller replaces the pods of an earlier revision."""

    POD_BY_POD = auto()  # a few at a time, as the others are ready
    ALL_AT_ONCE = auto()  # all of a gang's, whether they are ready or not
    ON_DELETE = auto()  # only those that somebody deletes


@dataclass(frozen=True, slots=True)
class Rollout:
    """The revision that a service's controller wants, and how far it has come."""

    revision: str
    """A hash of the pod templates and the strategy. Empty while the controller ignores edits of them."""
    strategy: Strategy
    observed: bool = True
    """The controller has seen the latest edit."""
    outdated: bool | None = None
    """Pods of an earlier revision exist. None if the controller does not say."""
    label: str = ""
    """The controller's own name for the revision, as its pods carry it, if it says."""
    keeps_pending_pods: bool = False
    """The controller may leave a pending pod of an earlier revision waiting for ever."""

    def is_newer_than(self, revision: str) -> bool:
        return self.revision not in ("", revision)


@dataclass(frozen=True, slots=True)
class Workload:
    ref: Owner
    namespace: str
    version: int
    id: str
    """The workload-id label, which its pods and PodGroups carry too."""
    gangs: tuple[GangPlan, ...]
    problem: str = ""
    """Why no gang can be derived from the workload; empty if one can."""
    deleting: bool = False
    suspended: bool = False
    """The workload makes no pods, whether a user or Tutti asked for that."""
    stopped_by_tutti: bool = False
    finished: Phase | None = None
    """Succeeded or Failed, by the workload's own status; None until then."""
    finishes: bool = True
    """Whether the workload reports an end at all. If not, a gang ends when its pods do, or never."""
    outcome: str = ""
    """The outcome that a PodGroup left on the workload when its time to live ran out."""
    submitter: str = ""
    """The user who created it, or who made it a gang. Empty if that is not known."""
    adopted: bool = False
    """The workload is another scheduler's PodGroup. Its gang is derived only in namespaces that opt in."""
    parent_uid: str = ""
    """The UID of an adopted group's controller. If that has opted in itself, the group derives nothing."""
    stoppable: bool = True
    """Whether Tutti may stop the workload as a whole. If not, the gang's pods are deleted instead."""
    awaits_scheduler: bool = False
    """The workload's controller makes no pods until a scheduler says that they may come, as with Volcano."""
    rollout: Rollout | None = None
    """Set for a service: a kind whose pods run for ever, and whose templates can change while they do."""

    @property
    def uid(self) -> str:
        return self.ref.uid
