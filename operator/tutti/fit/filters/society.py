"""Finds the rules between pods that bear on a gang, and which of its pods each one concerns."""

from collections.abc import Hashable
from typing import NamedTuple

from tutti.fit.cache.nodes import signs
from tutti.fit.demand import Invalid
from tutti.fit.devices.claims import Unanswerable
from tutti.fit.filters.inter_pod import (
    ConstraintRef,
    PodAffinity,
    PodAntiAffinity,
    Rule,
    Sharing,
    TopologySpread,
)
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.filters.pod_class import MAX_SHAPES, Member, NodeFilters, PodClass, PodsByClass
from tutti.model.pods import Pod


class Part(NamedTuple):
    """Pods of one form and role that no rule tells apart."""

    form: PodClass
    role: str
    members: list[Member]
    bonds: list[ConstraintRef]


class InterPodConstraints:
    """The rules that bear on a gang's pods."""

    def __init__(self, room: NodeFit, roster: PodsByClass, *, spread: bool = True) -> None:
        self._room, self._spread, index = room, spread, room.index
        self._rules: dict[Hashable, Rule] = {}
        self._owned: dict[Hashable, frozenset[Rule]] = {}
        self._matched: dict[Hashable, frozenset[Rule]] = {}
        for form, pod in roster.sociable:
            self._own(form, pod)
        for namespace, term in index.repelling(roster.labels) if index.repellers and not room.idle else ():
            self._rules.setdefault((namespace, term), PodAntiAffinity(index, namespace, term))
        self._read = {r.key for rule in self._rules.values() for s in rule.selectors for r in s.requirements}
        sharing: dict[str, ConstraintRef] = {}
        self.parts: list[Part] = []
        for (form, role), members in roster.groups.items():
            local = [uid for uid, want in form.shared if want.requests and not room.is_wide(want)]
            shared = [sharing.setdefault(uid, ConstraintRef(Sharing(index), True, True)) for uid in local]
            for name in form.shared_volumes:
                what = f"the shared ReadWriteOnce volume {name}"
                shared.append(sharing.setdefault(what, ConstraintRef(Sharing(index, what), True, True)))
            self.parts += [
                Part(form, role, part, bonds + shared) for part, bonds in self._split(form, members)
            ]
        if len(self.parts) > MAX_SHAPES:
            raise Unanswerable(
                Invalid(f"Rules between pods divide it into more than {MAX_SHAPES} sorts of pod.")
            )
        for rule, priority in {b.rule: part.form.priority for part in self.parts for b in part.bonds}.items():
            rule.load(room, priority)
            if not isinstance(rule, PodAntiAffinity) and rule.selectors:
                room.sources.holdings.wait_for(signs(rule.selectors[0]))

    def _split(self, form: PodClass, members: list[Member]) -> list[tuple[list[Member], list[ConstraintRef]]]:
        if not self._rules:
            return [(members, [])]
        rules = self._rules.values()
        parts: dict[tuple[frozenset[Rule], frozenset[Rule]], list[Member]] = {}
        for member in members:
            pod = member.pod
            face = (pod.namespace, *map(pod.labels.get, self._read))
            if face not in self._matched:
                self._room.budget.prepare(len(rules) // 4)
                self._matched[face] = frozenset(rule for rule in rules if rule.matches(pod))
            owned = self._owned.get((form, pod.namespace, pod.needs), frozenset())
            parts.setdefault((owned, self._matched[face]), []).append(member)
        return [
            (
                part,
                [
                    ConstraintRef(rule, rule in owned, rule in met)
                    for rule in rules
                    if rule in owned or rule in met
                ],
            )
            for (owned, met), part in parts.items()
        ]

    def _own(self, form: PodClass, pod: Pod) -> None:
        key, needs, index = (form, pod.namespace, pod.needs), pod.needs, self._room.index
        if key in self._owned:
            return
        made: dict[Hashable, Rule] = {
            (pod.namespace, t): PodAntiAffinity(index, pod.namespace, t, owned_here=True)
            for t in needs.anti_affinity
        }
        if needs.affinity:
            made[pod.namespace, needs.affinity] = PodAffinity(index, pod.namespace, needs.affinity)
        keys = tuple(spread.topology_key for spread in needs.spread)
        rules = NodeFilters(form.rules.pool, needs.node_selector, needs.node_affinity, needs.tolerations)
        for spread in needs.spread if self._spread else ():
            made[pod.namespace, spread, keys, rules] = TopologySpread(pod.namespace, spread, keys, rules)
        self._owned[key] = frozenset(self._rules.setdefault(name, rule) for name, rule in made.items())
