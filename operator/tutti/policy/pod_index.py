"""Pods by what they are waiting for, whether or not they belong to a gang."""

from collections import Counter

from tutti.model import names
from tutti.model.claims import Claim
from tutti.model.pods import Pod


class PodIndex:
    def __init__(self) -> None:
        self.pending: dict[str, Pod] = {}
        """By UID: unbound pods that no gate holds back and that Tutti did not place."""
        self.refused: dict[str, Pod] = {}
        """By UID: those of `pending` that kube-scheduler found no node for, and will try again."""
        self.refused_version = 0
        """Rises whenever one of `refused` comes or goes."""
        self.nominees: dict[str, Pod] = {}
        """By UID: the waiting members that hold room."""
        self.unbound_members: dict[str, Pod] = {}
        """By UID: the members that have a placement and are not bound yet."""
        self.unfinished: set[str] = set()
        """The UIDs of all pods that have not ended."""
        self.ordinary_priorities: Counter[int] = Counter()
        """How many pods outside any gang have each priority, of those that are not ending."""
        self.last_ordinary_pod: dict[int, float] = {}
        """By each of those priorities: when the newest pod that has had it was created."""
        self.lingering: set[str] = set()
        """The UIDs of the pods that have ended or gone, and whose claims are still allocated."""
        self._allocated_claims: dict[str, int] = {}
        """By pod UID: how many it holds."""

    def update(self, old: Pod | None, new: Pod | None) -> None:
        was_refused = old is not None and self._remove(old)
        is_refused = new is not None and self._add(new)
        self.refused_version += was_refused != is_refused

    def update_claim(self, old: Claim | None, new: Claim | None) -> None:
        for claim, change in ((old, -1), (new, 1)):
            for uid in _holders(claim) if claim and claim.allocation else ():
                if (count := self._allocated_claims.pop(uid, 0) + change) > 0:
                    self._allocated_claims[uid] = count
                self._check_lingering(uid)

    def _add(self, pod: Pod) -> bool:
        """Returns whether the pod is refused."""
        if not pod.finished:
            self.unfinished.add(pod.uid)
        self._check_lingering(pod.uid)
        if _counts_as_ordinary(pod):
            self.ordinary_priorities[pod.priority] += 1
            if pod.created > self.last_ordinary_pod.get(pod.priority, 0):
                self.last_ordinary_pod[pod.priority] = pod.created
        if not (pod.node or pod.gates or pod.deleting or pod.finished or pod.occupies):
            self.pending[pod.uid] = pod
            if pod.refusal is not None and pod.scheduler == names.DEFAULT_SCHEDULER:
                self.refused[pod.uid] = pod
                return True
        elif pod.holds_room:
            self.nominees[pod.uid] = pod
        elif pod.pinned and not (pod.node or pod.deleting or pod.finished):
            self.unbound_members[pod.uid] = pod
        return False

    def _remove(self, pod: Pod) -> bool:
        """Returns whether the pod was refused."""
        self.unfinished.discard(pod.uid)
        self._check_lingering(pod.uid)
        if _counts_as_ordinary(pod):
            self.ordinary_priorities[pod.priority] -= 1
            if self.ordinary_priorities[pod.priority] <= 0:
                del self.ordinary_priorities[pod.priority]
                self.last_ordinary_pod.pop(pod.priority, None)
        for index in (self.pending, self.nominees, self.unbound_members):
            index.pop(pod.uid, None)
        return self.refused.pop(pod.uid, None) is not None

    def _check_lingering(self, uid: str) -> None:
        if uid in self._allocated_claims and uid not in self.unfinished:
            self.lingering.add(uid)
        else:
            self.lingering.discard(uid)


def _counts_as_ordinary(pod: Pod) -> bool:
    return not (pod.gang or pod.deleting or pod.finished)


def _holders(claim: Claim) -> list[str]:
    """The UIDs of the pods that the claim is reserved for, or else that of the pod which owns it."""
    if claim.reserved_for:
        return [user.uid for user in claim.reserved_for if user.resource == "pods"]
    return [claim.owner.uid] if claim.owner and claim.owner.kind == "Pod" else []
