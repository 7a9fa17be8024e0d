"""The pending pods that have their node already, and wait there for a device or a volume.

kube-scheduler counts such a pod on its node for as long as the binding takes, which can be minutes. Only with
the feature NominatedNodeNameForExpectation does the pod show that. Otherwise its claims do.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from tutti.model.claims import Claim
from tutti.model.pods import Pod
from tutti.model.volumes import VolumeClaim


class BindingPods:
    def __init__(self, pending: Mapping[str, Pod], claims: Mapping[tuple[str, str], Claim]) -> None:
        """The mappings are the World's, and show a change before `affected_by` is told of it."""
        self._pending, self._claims = pending, claims
        self._selected_nodes: dict[tuple[str, str], str] = {}
        """By PersistentVolumeClaim: the node that its volume is being made for."""

    def affected_by(self, old: object | None, new: object | None) -> list[Pod]:
        """The pending pods that a change bears on. Those that are being bound are nominated to their node."""
        return [
            replace(pod, nominated=node) if (node := self._node_of(pod)) else pod
            for pod in self._pods_of(old, new)
            if not pod.nominated
        ]

    def _pods_of(self, old: object | None, new: object | None) -> list[Pod]:
        match value := new or old:
            case Pod() if value.uid in self._pending and (value.resource_claims or value.needs.volumes):
                return [self._pending[value.uid]]
            case Claim() if self._pending:
                claims = (claim for claim in (old, new) if isinstance(claim, Claim))
                users = {user.uid for claim in claims for user in claim.reserved_for}
                return [self._pending[uid] for uid in sorted(users) if uid in self._pending]
            case VolumeClaim():
                key = value.namespace, value.name
                before = self._selected_nodes.pop(key, None)
                if new and value.selected_node and not value.bound:
                    self._selected_nodes[key] = value.selected_node
                if before != self._selected_nodes.get(key):
                    return [pod for pod in self._pending.values() if key in _volume_claims(pod)]
        return []

    def _node_of(self, pod: Pod) -> str:
        for name in pod.resource_claims:
            claim = self._claims.get((pod.namespace, name))
            selector = claim.allocation.node_selector if claim and claim.allocation else None
            nodes = (selector.named if selector else None) or ()
            if claim and len(nodes) == 1 and any(user.uid == pod.uid for user in claim.reserved_for):
                return min(nodes)
        # A volume's node stays selected when the scheduler has given the binding up.
        if pod.refusal and pod.refusal.reason == "Unschedulable":
            return ""
        return next(filter(None, map(self._selected_nodes.get, _volume_claims(pod))), "")


def _volume_claims(pod: Pod) -> Iterator[tuple[str, str]]:
    return ((pod.namespace, ref.claim_name(pod.name)) for ref in pod.needs.volumes)
