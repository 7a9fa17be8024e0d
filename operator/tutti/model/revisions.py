"""Whether a gang is a service, and which revisions of its workload its pods are of."""

from tutti.model.gang import Gang
from tutti.model.pods import Pod
from tutti.model.workload import Rollout, Strategy

# A LeaderWorkerSet's pods have a StatefulSet's label too, which differs between the leader and the workers.
_GROUP_REVISION = "leaderworkerset.sigs.k8s.io/template-revision-hash"
_REVISION_LABELS = (_GROUP_REVISION, "controller-revision-hash", "pod-template-hash")


def rollout_of(gang: Gang) -> Rollout | None:
    """None unless the gang is a service. Where no workload is followed, the pods tell."""
    if gang.roles:
        return gang.workload.rollout if gang.workload else None
    if not gang.live or not all(map(revision_of, gang.live)):
        return None
    mixed = has_mixed_revisions(gang)
    # The pods do not say which revision is wanted, so each new mixture counts as an edit. With several
    # workloads, the mixture would also change as their pods are made again.
    edited = mixed and len(set(map(_workload_name, gang.live))) == 1
    revision = "+".join(sorted({revision_of(pod)[-10:] for pod in gang.live})) if edited else ""
    return Rollout(revision, Strategy.POD_BY_POD, outdated=mixed)


def is_recreated(gang: Gang) -> bool:
    """Whether an edit has the controller make all pods anew, so that the service starts from nothing."""
    service = gang.status.service
    if service is None or service.changing_since is None or gang.placed:
        return False
    rollout = rollout_of(gang)
    return rollout is not None and rollout.strategy is Strategy.ALL_AT_ONCE


def revision_of(pod: Pod) -> str:
    """The name that the pod's controller gave its revision; empty if it gave none."""
    return next((pod.labels[key] for key in _REVISION_LABELS if key in pod.labels), "")


def has_mixed_revisions(gang: Gang) -> bool:
    """Whether one workload has live pods of two revisions. A written PodGroup may span several workloads."""
    found = {(_workload_name(pod), revision_of(pod)) for pod in gang.live}
    return len(found) > len(dict(found))


def _workload_name(pod: Pod) -> str:
    if pod.owner is None or _GROUP_REVISION in pod.labels:
        return ""
    # A ReplicaSet is named after its Deployment and its revision.
    return pod.owner.name.removesuffix(f"-{revision_of(pod)}")
