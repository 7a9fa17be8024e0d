"""An index of the pods that hold room outside any gang, for the queues that their namespaces name.

A namespace may have tens of thousands of them. They are kept in small sets, so that whoever adds them up
measures only the set in which something has changed.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from weakref import WeakSet

from tutti.model.claims import Claim
from tutti.model.devices import DeviceClass
from tutti.model.namespaces import Namespace
from tutti.model.nodes import Node
from tutti.model.pods import Pod


class PodSet(NamedTuple):
    """Names the pods of one namespace on one node that are alike in when they end."""

    namespace: str
    node: str
    endless: bool
    deleting: bool


class Follower:
    def __init__(self, changed: Iterable[PodSet]) -> None:
        self.changed = set(changed)
        """The sets to measure again. The follower removes each that it has dealt with."""


class OrdinaryPods:
    def __init__(self, namespaces: Mapping[str, Namespace]) -> None:
        self._namespaces = namespaces
        self._sets: defaultdict[str, dict[PodSet, dict[str, Pod]]] = defaultdict(dict)
        """By namespace. All are indexed, because any may be given a queue later."""
        self._set_of: dict[str, PodSet] = {}
        self._orphans: dict[tuple[str, str], list[Pod]] = {}
        self._followers: WeakSet[Follower] = WeakSet()

    def follow(self) -> Follower:
        """A follower that has yet to measure every set which counts in a queue."""
        self._followers.add(follower := Follower(self._counted()))
        return follower

    def queue_of(self, namespace: str) -> str:
        """The queue that the namespace names. Empty if it names none."""
        return known.queue if (known := self._namespaces.get(namespace)) else ""

    def pods_in(self, key: PodSet) -> tuple[Pod, ...]:
        return tuple(self._sets.get(key.namespace, {}).get(key, {}).values())

    def of_queue(self, queue: str) -> list[Pod]:
        sets = (key for key in self._counted() if self.queue_of(key.namespace) == queue)
        return [pod for key in sets for pod in self.pods_in(key)]

    def update(self, old: object | None, new: object | None) -> None:
        """Any model value was added, changed or removed."""
        match value := new or old:
            case Pod():
                if isinstance(old, Pod) and not old.gang:
                    self._remove(old)
                if isinstance(new, Pod) and not new.gang:
                    self._add(new)
            case Claim() if self.queue_of(value.namespace):
                users = (user for each in (old, new) if isinstance(each, Claim) for user in each.reserved_for)
                self._touch(filter(None, (self._set_of.get(user.uid) for user in users)))
            case Namespace() if _queue(old) != _queue(new):
                self._touch(self._sets.get(value.name, ()))
            case Node() if _labels(old) != _labels(new):
                self._touch(key for name in self._with_queue() for key in self._on_node(name, value.name))
            case DeviceClass():
                self._touch(self._counted())

    def set_orphans(self, gang: tuple[str, str], pods: Iterable[Pod]) -> None:
        """These pods name a PodGroup that does not take them. Deleting one must not free its quota."""
        for pod in self._orphans.pop(gang, ()):
            self._remove(pod)
        if running := [pod for pod in pods if pod.occupies]:
            self._orphans[gang] = running
            for pod in running:
                self._add(pod)

    def _touch(self, keys: Iterable[PodSet]) -> None:
        """Have every follower measure these sets again."""
        keys = list(keys)
        for follower in self._followers if keys else ():
            follower.changed.update(keys)

    def _add(self, pod: Pod) -> None:
        self._remove(pod)
        if node := pod.occupies:
            key = self._set_of[pod.uid] = PodSet(pod.namespace, node, pod.endless, pod.deleting)
            self._sets[pod.namespace].setdefault(key, {})[pod.uid] = pod
            self._touch_counted(key)

    def _remove(self, pod: Pod) -> None:
        if key := self._set_of.pop(pod.uid, None):
            sets = self._sets[key.namespace]
            del sets[key][pod.uid]
            if not sets[key]:
                del sets[key]
            if not sets:
                del self._sets[key.namespace]
            self._touch_counted(key)

    def _touch_counted(self, key: PodSet) -> None:
        if self.queue_of(key.namespace):
            self._touch([key])

    def _with_queue(self) -> list[str]:
        return [name for name in self._sets if self.queue_of(name)]

    def _counted(self) -> list[PodSet]:
        return [key for name in self._with_queue() for key in self._sets[name]]

    def _on_node(self, namespace: str, node: str) -> list[PodSet]:
        keys = (PodSet(namespace, node, one, other) for one in (False, True) for other in (False, True))
        return [key for key in keys if key in self._sets[namespace]]


def _queue(value: object | None) -> str:
    return value.queue if isinstance(value, Namespace) else ""


def _labels(value: object | None) -> object:
    return value.labels if isinstance(value, Node) else None
