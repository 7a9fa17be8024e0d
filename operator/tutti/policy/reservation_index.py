"""The Reservations, and the nodes that each matches."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping

from tutti.model.nodes import Node
from tutti.model.reservation import Reservation

_REMEMBERED_UNIONS = 256


class ReservationIndex:
    """Part of the `World`. What it derives is worked out when it is first asked for."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self.by_name: dict[str, Reservation] = {}
        self.version = 0
        """Rises when a spec changes, or the nodes that one matches. A change of status does not count."""
        self._matched: dict[str, frozenset[str]] = {}
        self._unions: dict[tuple[str, ...], frozenset[str]] = {}
        self._by_start: list[str] | None = None
        self._times: list[float] | None = None

    def update(self, reservation: Reservation, *, present: bool) -> None:
        old = self.by_name.pop(reservation.name, None)
        if present:
            self.by_name[reservation.name] = reservation
        if not (present and old and old.spec == reservation.spec):
            self._matched.pop(reservation.name, None)
            self._by_start = self._times = None
            self._note_change()

    def update_node(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        if node is None or (old and new and old.labels == new.labels):
            return
        for name, matched in self._matched.items():
            if (node.name in matched) != (new is not None and _matches(self.by_name[name], new)):
                self._matched[name] = matched ^ {node.name}
                self._note_change()

    def nodes_of(self, reservation: Reservation) -> frozenset[str]:
        if reservation.name not in self._matched:
            matching = (name for name, node in self._nodes.items() if _matches(reservation, node))
            self._matched[reservation.name] = frozenset(matching)
        return self._matched[reservation.name]

    def nodes_of_all(self, reservations: Iterable[Reservation]) -> frozenset[str]:
        key = tuple(each.name for each in reservations)
        if key not in self._unions:
            if len(self._unions) > _REMEMBERED_UNIONS:
                self._unions.clear()
            self._unions[key] = frozenset().union(*(self.nodes_of(self.by_name[name]) for name in key))
        return self._unions[key]

    def unended(self, now: float) -> list[Reservation]:
        """Those that are upcoming or active, the earliest first."""
        if self._by_start is None:
            self._by_start = sorted(self.by_name, key=lambda name: (self.by_name[name].spec.start, name))
        return [each for name in self._by_start if now < (each := self.by_name[name]).spec.end]

    def next_change(self, now: float) -> float:
        """When the next one starts or ends. Infinite if all have ended."""
        if self._times is None:
            specs = [each.spec for each in self.by_name.values()]
            self._times = sorted({math.inf, *(at for spec in specs for at in (spec.start, spec.end))})
        return self._times[bisect_right(self._times, now)]

    def _note_change(self) -> None:
        self.version += 1
        self._unions.clear()


def _matches(reservation: Reservation, node: Node) -> bool:
    return reservation.spec.node_selector.items() <= node.labels.items()
