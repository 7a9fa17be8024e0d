"""Finding and proving the victims for one waiting gang."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tutti.model.gang_status import Notice
from tutti.model.pods import Pod
from tutti.policy.scheduling.amounts import Amounts, to_free
from tutti.policy.scheduling.backfill.check import Reservations
from tutti.policy.scheduling.context import CycleContext, QueuedGang
from tutti.policy.scheduling.preemption.candidates import Allowance, Eligibility, Victim, proceeds
from tutti.policy.scheduling.preemption.victims import VictimSearch
from tutti.policy.scheduling.quota.usage import Absence, Holder
from tutti.policy.scheduling.requests.staged_fit import GangAssignment
from tutti.policy.scheduling.subsets import pruned

_STEPS_PER_TRIAL = 10
_NODES_PER_STEP = 10


class Preemption:
    """Made and used inside a trial in which all that is leaving anyway has left."""

    def __init__(
        self,
        context: CycleContext,
        entry: QueuedGang,
        ahead: Reservations,
        in_the_way: Sequence[Pod],
        under_notice: Sequence[Pod],
    ) -> None:
        """`under_notice` are the pods that are to be evicted for other gangs."""
        self._context, self._entry, self._ahead, self._in_the_way = context, entry, ahead, in_the_way
        self._eligibility = Eligibility(context, entry)
        self._absence = Absence(context.ledger)
        self._used = {name: dict(context.ledger.used[name]) for name in context.rules.queues}
        self._disruptions_left = Counter(
            {key: budget.allowed for key, budget in context.world.budgets.items()}
        )
        self._disruptions_left.subtract(self._eligibility.budget_use(under_notice))
        self._mind_others = False
        self.need = entry.need
        self.shortage: Amounts = to_free(context.shortage(entry))
        self.spent = len(in_the_way) // 5

    def candidates(self, excluded: Collection[str], favoured: Collection[str]) -> list[Victim]:
        """`favoured` gangs have been warned already, so they go before others that are as few."""
        context, eligibility, found = self._context, self._eligibility, []
        relevant = {pod.uid for pod in self._in_the_way}
        for_quota = context.excess(self._entry.request, self.need) is not None
        for uid, holder in context.ledger.preemptible.items():
            if uid in excluded or uid in context.world.in_flight:
                continue
            ground = eligibility.ground(holder)
            if ground and (for_quota or holder.assumed or any(pod.uid in relevant for pod in holder.pods)):
                found += [eligibility.whole(holder, ground), *eligibility.surplus(holder, ground)]
        found = [replace(victim, loss=0.0) if victim.gang.uid in favoured else victim for victim in found]
        return sorted(found, key=lambda victim: (victim.holder.priority, victim.loss, victim.gang.key))

    def may_evict(self, holder: Holder) -> bool:
        return self._eligibility.ground(holder) is not None

    def fits_without(self, holders: Sequence[Holder]) -> bool:
        with self._absence:
            return self._fits_without(holders)

    def search(self, candidates: Sequence[Victim]) -> tuple[list[Victim], GangAssignment] | None:
        """Minding the gangs ahead in each trial is costly, so that waits until a result delays one."""
        with self._absence:
            for careful in (False, True):
                self._mind_others = careful
                victims = VictimSearch(candidates, self, self._allowance).run()
                if not victims:
                    return None
                self._mind_others = True
                if seating := self._proof(victims):
                    return victims, seating
        return None

    def confirm(self, notices: Mapping[str, Notice]) -> tuple[list[Victim], GangAssignment] | None:
        """Those of the warned gangs that may still be evicted and are still needed, if they make room."""
        allowance, victims = self._allowance(), []
        for uid, notice in notices.items():
            holder = self._context.ledger.preemptible.get(uid)
            if holder and proceeds(holder.queue) and (ground := self._eligibility.ground(holder)):
                if notice.pods is None:
                    parts = [self._eligibility.whole(holder, ground)]
                else:
                    surplus = self._eligibility.surplus(holder, ground)
                    parts = [victim for victim in surplus if victim.holder.pods[0].name in notice.pods]
                victims += [victim for victim in parts if allowance.take(victim)]
        with self._absence:
            if not self.works(victims):
                return None
            victims = pruned(victims, lambda some: self.holds_enough(some) and self.works(some))
            self._mind_others = True
            seating = self._proof(victims)
        return (victims, seating) if seating else None

    def works(self, victims: Sequence[Victim]) -> bool:
        if self._mind_others:
            return self._proof(victims) is not None
        return self._fits_without([victim.holder for victim in victims]) and self._is_entitled(victims)

    def holds_enough(self, victims: Sequence[Victim]) -> bool:
        return all(
            sum(v.holder.frees.get(n, 0) for v in victims) >= short for n, short in self.shortage.items()
        )

    def nodes_used(self, victims: Sequence[Victim]) -> frozenset[str] | None:
        seating = self._proof(victims)
        return seating.nodes if seating else None

    def _fits_without(self, holders: Sequence[Holder]) -> bool:
        self._begin_trial(holders)
        request = self._entry.request
        return not self._context.excess(request, self.need) and self._context.fits(request)

    def _proof(self, victims: Sequence[Victim]) -> GangAssignment | None:
        """The very test that admission will make."""
        context, request = self._context, self._entry.request
        self._begin_trial([victim.holder for victim in victims])
        seating = context.assign_minimum(request)
        if seating is None or context.excess(request, seating.usage) or not self._is_entitled(victims):
            return None
        delays = self._mind_others and self._ahead.passage(request, seating, evicting=True).blocker
        return None if delays else seating

    def _is_entitled(self, victims: Sequence[Victim]) -> bool:
        """Asked in the trial without them."""
        on_condition = any(victim.ground.after_preempting for victim in victims)
        return not on_condition or self._context.quota.is_guaranteed(self._entry.request.queue, self.need)

    def _begin_trial(self, holders: Sequence[Holder]) -> None:
        size = (
            len(self._entry.request.demand.pods) + len(self._context.world.simulator.nodes) // _NODES_PER_STEP
        )
        self.spent += _STEPS_PER_TRIAL + size + self._absence.of(holders)

    def _allowance(self) -> Allowance:
        return Allowance(self._used, self._disruptions_left)
