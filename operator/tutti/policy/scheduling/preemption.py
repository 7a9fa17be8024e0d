"""Finding and proving the victims for one waiting gang."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from tutti.model.gang_status import Notice
from tutti.model.pods import Pod
from tutti.policy.scheduling.amounts import Amounts, to_free
from tutti.policy.scheduling.backfill import Ahead
from tutti.policy.scheduling.eligibility import Allowance, BudgetKey, Eligibility, Victim, proceeds
from tutti.policy.scheduling.ledger import Holder
from tutti.policy.scheduling.scene import Entry, Scene
from tutti.policy.scheduling.seating import Seating
from tutti.policy.scheduling.subsets import pruned
from tutti.policy.scheduling.victims import VictimSearch

_STEPS_PER_TRIAL = 10


class Preemption:
    """Made and used inside a trial in which all that is leaving anyway has left."""

    def __init__(
        self,
        scene: Scene,
        entry: Entry,
        ahead: Ahead,
        wanted: Callable[[], Mapping[str, Amounts]],
        in_the_way: Iterable[Pod],
        under_notice: Sequence[Pod],
    ) -> None:
        """`under_notice` are the pods that are to be evicted for other gangs."""
        self._scene, self._entry, self._ahead = scene, entry, ahead
        self._eligibility = Eligibility(scene, entry, wanted)
        self._in_the_way, self._under_notice = in_the_way, under_notice
        self._mind_others = False
        self.need = entry.need
        self.shortage: Amounts = to_free(scene.shortage(entry))
        self.spent = 0

    def candidates(self, excluded: Collection[str], favoured: Collection[str]) -> list[Victim]:
        """`favoured` gangs have been warned already, so they go before others that are as good."""
        scene, found = self._scene, []
        relevant = {pod.uid for pod in self._in_the_way}
        for_quota = scene.excess(self._entry.request, self.need) is not None
        for uid, holder in scene.ledger.preemptible.items():
            if uid in excluded or uid in scene.world.in_flight:
                continue
            ground = self._eligibility.ground(holder)
            if ground and (for_quota or holder.assumed or any(pod.uid in relevant for pod in holder.pods)):
                found += [self._eligibility.whole(holder, ground), *self._eligibility.surplus(holder, ground)]
        found = [replace(victim, loss=0.0) if victim.gang.uid in favoured else victim for victim in found]
        return sorted(found, key=lambda victim: (victim.holder.priority, victim.loss, victim.gang.key))

    def may_evict(self, holder: Holder) -> bool:
        return self._eligibility.ground(holder) is not None

    def search(self, candidates: Sequence[Victim]) -> tuple[list[Victim], Seating] | None:
        """Minding the gangs ahead in each trial is costly, so that waits until a result delays one."""
        for self._mind_others in (False, True):
            victims = VictimSearch(candidates, self, self._allowance).run()
            if not victims:
                return None
            self._mind_others = True
            if seating := self.proof(victims):
                return victims, seating
        return None

    def confirm(self, notices: Mapping[str, Notice]) -> tuple[list[Victim], Seating] | None:
        """Those of the warned gangs that may still be evicted and are still needed, if they make room."""
        allowance, victims = self._allowance(), []
        for uid, notice in notices.items():
            holder = self._scene.ledger.preemptible.get(uid)
            if holder and proceeds(holder.queue) and (ground := self._eligibility.ground(holder)):
                if notice.pods is None:
                    parts = [self._eligibility.whole(holder, ground)]
                else:
                    surplus = self._eligibility.surplus(holder, ground)
                    parts = [victim for victim in surplus if victim.holder.pods[0].name in notice.pods]
                victims += [victim for victim in parts if allowance.take(victim)]
        if not self.proof(victims):
            return None
        victims = pruned(victims, lambda some: self._holds_enough(some) and self.proof(some) is not None)
        seating = self.proof(victims)
        return (victims, seating) if seating else None

    def proof(self, victims: Sequence[Victim]) -> Seating | None:
        return self.seating_without([victim.holder for victim in victims])

    def seating_without(self, holders: Sequence[Holder]) -> Seating | None:
        scene, request = self._scene, self._entry.request
        self._count(holders)
        with scene.ledger.without(holders):
            seating = None if scene.shortage(self._entry) else scene.seat_minimum(request)
            if seating is None or scene.excess(request, seating.usage):
                return None
            delays = self._mind_others and self._ahead.passage(request, seating, evicting=True).blocker
            return None if delays else seating

    def works(self, victims: Sequence[Victim]) -> bool:
        scene, request, holders = self._scene, self._entry.request, [victim.holder for victim in victims]
        if scene.world.queues:
            with scene.ledger.uncharged(holders):
                if scene.excess(request, self.need):
                    self.spent += len(holders)
                    return False
        if self._mind_others:
            return self.seating_without(holders) is not None
        self._count(holders)
        with scene.ledger.without(holders):
            return scene.fits(request)

    def nodes_used(self, victims: Sequence[Victim]) -> frozenset[str] | None:
        seating = self.proof(victims)
        return seating.nodes if seating else None

    def _holds_enough(self, victims: Sequence[Victim]) -> bool:
        return all(
            sum(v.holder.frees.get(n, 0) for v in victims) >= short for n, short in self.shortage.items()
        )

    def _count(self, holders: Sequence[Holder]) -> None:
        size = len(self._entry.request.demand.pods) + sum(len(holder.pods) for holder in holders)
        self.spent += _STEPS_PER_TRIAL + size + len(self._scene.world.simulator.nodes) // 50

    def _allowance(self) -> Allowance:
        return Allowance(self._used, self._disruptions_left)

    @cached_property
    def _used(self) -> dict[str, Amounts]:
        return {name: dict(self._scene.ledger.used[name]) for name in self._scene.rules.queues}

    @cached_property
    def _disruptions_left(self) -> Mapping[BudgetKey, int]:
        left = Counter({key: budget.allowed for key, budget in self._scene.world.budgets.items()})
        left.subtract(self._eligibility.budget_use(self._under_notice))
        return left
