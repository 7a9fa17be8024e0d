"""A pod as its own workload, in a namespace whose GPU pods wait for quota.

The pod keeps what Kubernetes promises any pod: its controller is never stopped, and it is not deleted for
being slow to start or for crashing.
"""

from tutti.cluster.workloads.paths import annotations_of, dig, labels_of
from tutti.model import names
from tutti.model.annotations import InvalidWorkload, read_options
from tutti.model.gang_spec import OnPartialStart, PodGroupSpec
from tutti.model.phases import Phase
from tutti.model.raw import Json, Owner, version_of
from tutti.model.resources import PODS
from tutti.model.workload import GangPlan, Workload

ID_PREFIX = "pod-"
_SETTINGS = frozenset(
    names.PREFIX + key
    for key in [
        "queue",
        "priority-class",
        "preemptible",
        "expected-duration",
        "max-runtime",
        "max-wait",
        "cost-center",
    ]
)
_ENDINGS = {"Succeeded": Phase.SUCCEEDED, "Failed": Phase.FAILED}


def is_pod(owner: Owner) -> bool:
    return (owner.api_version, owner.kind) == (PODS.api_version, PODS.kind)


def spec_of(pod: Json) -> PodGroupSpec:
    """Raises InvalidWorkload if one of the pod's annotations cannot be read."""
    settings = {key: value for key, value in annotations_of(pod).items() if key in _SETTINGS}
    # A negative priority is how a pod says that it only fills idle room.
    fills_room = dig(pod, "spec", "priority", default=0) < 0
    fields = {"preemptible": fills_room, **read_options(settings).fields}
    return PodGroupSpec.model_validate({**fields, "min_member": 1, "on_partial_start": OnPartialStart.ALERT})


def read_pod(pod: Json) -> Workload | None:
    """None unless the pod is a gang of one."""
    metadata, labels = pod["metadata"], labels_of(pod)
    workload_id = labels.get(names.WORKLOAD_ID, "")
    if not (names.GANG_OF_ONE in labels and names.POD_GROUP in labels and workload_id.startswith(ID_PREFIX)):
        return None
    gangs: tuple[GangPlan, ...]
    try:
        gangs, problem = (GangPlan(labels[names.POD_GROUP], spec_of(pod), ()),), ""
    except InvalidWorkload as error:
        gangs, problem = (), str(error)
    return Workload(
        ref=Owner(PODS.api_version, PODS.kind, metadata["name"], metadata["uid"]),
        namespace=metadata["namespace"],
        version=version_of(metadata),
        id=workload_id,
        gangs=gangs,
        problem=problem,
        deleting="deletionTimestamp" in metadata,
        finished=_ENDINGS.get(dig(pod, "status", "phase")),
        submitter=annotations_of(pod).get(names.SUBMITTED_BY, ""),
        stoppable=False,
    )
