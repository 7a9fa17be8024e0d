"""Finding and proving the victims of one preemptor. The counterpart of kube-scheduler's `Evaluator`."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from tutti.fit.budget import Slice
from tutti.fit.demand import Demand
from tutti.model.gang_status import Notice
from tutti.model.pods import Pod
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.amounts import Amounts, to_free
from tutti.policy.scheduling.backfill.passing import Protections
from tutti.policy.scheduling.checks.base import Proposal
from tutti.policy.scheduling.checks.registry import AdmissionChecks
from tutti.policy.scheduling.context import CycleContext
from tutti.policy.scheduling.preemption.candidates import (
    Eligibility,
    EvictionLimits,
    GangVictim,
    Victim,
    allows_eviction,
)
from tutti.policy.scheduling.preemption.ordinary_pods import Choice, PodCandidates, choices
from tutti.policy.scheduling.preemption.pods_ahead import members_ahead, pods_ahead, served_first
from tutti.policy.scheduling.preemption.victims import VictimSearch
from tutti.policy.scheduling.queued_gang import QueuedGang
from tutti.policy.scheduling.quota.growth import guaranteed_growth
from tutti.policy.scheduling.quota.holders import Holder
from tutti.policy.scheduling.quota.removal_trial import RemovalTrial
from tutti.policy.scheduling.requests.staged_fit import GangAssignment, least_usage
from tutti.policy.scheduling.subsets import pruned


class PreemptionEvaluator:
    """Made and used inside a trial in which all terminating pods have gone."""

    def __init__(
        self,
        context: CycleContext,
        queued: QueuedGang,
        checks: AdmissionChecks,
        protections: Protections,
        in_the_way: Sequence[Pod],
        under_notice: Sequence[Pod],
    ) -> None:
        """`under_notice` are the pods that are to be evicted for other gangs."""
        self._context, self._queued, self._checks = context, queued, checks
        self._protections, self._in_the_way = protections, in_the_way
        self._eligibility = Eligibility(context, queued)
        self._removal = RemovalTrial(context.queue_usage)
        self._used = {name: dict(context.queue_usage.held(name)) for name in context.configs.levels.by_name}
        self._disruptions_left = Counter(
            {key: budget.allowed for key, budget in context.world.disruption_budgets.items()}
        )
        self._disruptions_left.subtract(self._eligibility.budget_use(under_notice))
        self._check_protections = False
        self._sizes = list(_sizes_to_reclaim(context, queued))
        self._meter, self._trial_slice = context.world.simulator.meter, Slice(tuning.VICTIM_TRIAL_STEPS)
        with self._meter.within(Slice(tuning.ATTEMPT_STEPS)):
            self._ahead = pods_ahead(context.world, queued.request, in_the_way)
        self.need = queued.need
        self.shortage: Amounts = to_free(context.shortage(queued))
        self.spent = len(in_the_way) // 5
        self._pods_moved = 0

    @property
    def steps(self) -> int:
        """All work so far. `spent` leaves out the ordinary pods, so that they do not shorten a search."""
        return self.spent + self._pods_moved

    def candidates(self, excluded: Collection[str], notified: Collection[str]) -> list[GangVictim]:
        """The possible victims among gangs, cheapest first.

        `notified` gangs have notice already, so they cost nothing.
        """
        context, eligibility, found = self._context, self._eligibility, []
        relevant = {pod.uid for pod in self._in_the_way}
        for_quota = context.excess(self._queued.request, self.need) is not None
        for uid, holder in context.queue_usage.preemptible.items():
            if uid in excluded or uid in context.world.busy:
                continue
            reason = eligibility.eviction_reason(holder)
            if reason and (for_quota or holder.assumed or any(pod.uid in relevant for pod in holder.pods)):
                found += [eligibility.whole(holder, reason), *eligibility.surplus(holder, reason)]
        found = [replace(victim, loss=0.0) if victim.gang.uid in notified else victim for victim in found]
        return sorted(found, key=lambda victim: (victim.holder.priority, victim.loss, victim.gang.key))

    def pod_candidates(self) -> PodCandidates:
        """The possible victims among ordinary pods. These use no quota, so they help only a gang to fit."""
        return self.among(self._in_the_way if self._queued.fit_failure else ())

    def among(self, pods: Iterable[Pod]) -> PodCandidates:
        """Those of these ordinary pods that the gang may preempt."""
        return PodCandidates(self._context, self._queued, self._eligibility, pods)

    def is_outrun(self, gangs: Sequence[GangVictim], pods: PodCandidates) -> bool:
        """True if evicting all of these would be enough, but for the pods that would be served first."""
        if not self._ahead_without([]):
            return False
        holders = [victim.holder for victim in gangs if victim.whole]
        holders += [victim.holder for victim in pods.on(pods.nodes)]
        if not self._ahead_without(holders) or not holders or self.fits_without(holders):
            return False
        with self._context.queue_usage.without(holders), self._charged():
            return self._context.fits(self._queued.request)

    def may_evict(self, holder: Holder) -> bool:
        return self._eligibility.eviction_reason(holder) is not None

    def fits_without(self, holders: Sequence[Holder]) -> bool:
        """True if the preemptor fits, within its limits, once the holders have ended."""
        with self._removal, self._charged():
            return self._fits_without(holders)

    def search(
        self, gangs: Sequence[GangVictim], pods: PodCandidates
    ) -> tuple[list[Victim], GangAssignment] | None:
        """The best victims found, with the preemptor's assignment. None if no set is found.

        Checking the protections in each trial is costly, so that is done only after a result has delayed
        one.
        """
        searches = (self._at_largest_size(partial(self._search, each)) for each in choices(gangs, pods))
        return next(filter(None, searches), None)

    def confirm(
        self, notices: Mapping[str, Notice], pods: Collection[str]
    ) -> tuple[list[Victim], GangAssignment] | None:
        """The notified gangs and the chosen `pods`, by UID, that may still be evicted and are still needed.

        None if they are not enough.
        """
        return self._at_largest_size(lambda: self._confirm(notices, pods))

    def _at_largest_size(
        self, find: Callable[[], tuple[list[Victim], GangAssignment] | None]
    ) -> tuple[list[Victim], GangAssignment] | None:
        """What `find` gives for the most pods of a growing gang. Any other gang has only one size."""
        try:
            # The proof of the result has a slice of its own, as the trials may use up theirs.
            with self._meter.within(Slice(tuning.ATTEMPT_STEPS)):
                for size in self._sizes:
                    self._ask_for(size)
                    if found := find():
                        return found
            return None
        finally:
            self._ask_for(self._sizes[-1])

    def _ask_for(self, size: QueuedGang) -> None:
        if size is not self._queued:
            self._queued, self.need, self._check_protections = size, size.need, False
            self.shortage = to_free(self._context.shortage(size))

    def _search(self, candidates: Choice) -> tuple[list[Victim], GangAssignment] | None:
        with self._removal:
            for with_protections in (False, True):
                self._check_protections = with_protections
                if with_protections or self._ahead_without([]):
                    candidates = replace(candidates, everywhere=True)
                victims = VictimSearch(candidates, self, self._new_limits).run()
                if not victims:
                    return None
                self._check_protections = True
                if assignment := self._prove(victims):
                    return victims, assignment
        return None

    def _confirm(
        self, notices: Mapping[str, Notice], pods: Collection[str]
    ) -> tuple[list[Victim], GangAssignment] | None:
        limits, victims, now = self._new_limits(), list[Victim](), self._context.now
        for uid, notice in notices.items():
            holder = self._context.queue_usage.preemptible.get(uid)
            if (
                holder
                and allows_eviction(holder.queue)
                and (reason := self._eligibility.eviction_reason(holder))
            ):
                if notice.pods is None:
                    parts = [self._eligibility.whole(holder, reason)]
                else:
                    surplus = self._eligibility.surplus(holder, reason)
                    parts = [victim for victim in surplus if victim.holder.pods[0].name in notice.pods]
                unprotected = (victim for victim in parts if victim.protected_until(now) <= now)
                victims += [victim for victim in unprotected if limits.take(victim)]
        chosen = self.among([pod for pod in self._in_the_way if pod.uid in pods] if pods else ())
        victims += chosen.on(chosen.nodes)
        with self._removal:
            if not self.works(victims):
                return None
            victims = pruned(victims, lambda some: self.holds_enough(some) and self.works(some))
            self._check_protections = True
            assignment = self._prove(victims)
        return (victims, assignment) if assignment else None

    def works(self, victims: Sequence[Victim]) -> bool:
        with self._charged():
            if self._check_protections:
                return self._prove(victims) is not None
            return self._fits_without([victim.holder for victim in victims]) and self._is_entitled(victims)

    def holds_enough(self, victims: Sequence[Victim]) -> bool:
        return all(
            sum(v.holder.frees.get(n, 0) for v in victims) >= short for n, short in self.shortage.items()
        )

    def with_devices(self, nodes: set[str], whole: Sequence[Victim]) -> set[str]:
        """Removes these gangs in the open trial, and returns those of the nodes that then have devices."""
        ended, gangs = {victim.uid for victim in whole}, self._context.queue_usage.preemptible
        # The surplus of the last trial stays away, as the next will want most of it again.
        surplus = [
            each
            for each in self._removal.holders
            if not each.gang or not (each.gang.uid in ended or each is gangs.get(each.gang.uid))
        ]
        self._remove([*(victim.holder for victim in whole), *surplus])
        free = self._context.world.simulator.nodes_with_free_devices(self._queued.request.demand)
        return nodes if free is None else nodes & free

    def nodes_used(self, victims: Sequence[Victim]) -> frozenset[str] | None:
        with self._charged():
            assignment = self._prove(victims)
        return assignment.nodes if assignment else None

    @contextmanager
    def _charged(self) -> Iterator[None]:
        """A context for one trial, which adds to `spent` what the simulator takes beyond the usual."""
        before = self._meter.steps
        with self._meter.within(self._trial_slice):
            yield
        self.spent += max(0, self._meter.steps - before - tuning.USUAL_TRIAL_STEPS)

    def _fits_without(self, holders: Sequence[Holder]) -> bool:
        self._begin_trial(holders)
        request = self._queued.request
        if self._context.excess(request, self.need):
            return False
        with served_first(self._context.world.simulator, self._ahead_without(holders)):
            return self._context.fits(request)

    def _prove(self, victims: Sequence[Victim]) -> GangAssignment | None:
        """The preemptor's assignment without the victims, if it passes the admission checks. Else None."""
        context, request = self._context, self._queued.request
        holders = [victim.holder for victim in victims]
        self._begin_trial(holders)
        with served_first(context.world.simulator, self._ahead_without(holders)):
            assignment = context.assign_minimum(request)
        if assignment is None or not self._is_entitled(victims):
            return None
        guarantors = {len(levels): levels for victim in victims if (levels := victim.reason.guarantors)}
        added = context.queue_usage.added_by(request, assignment.usage)
        if not all(context.quota.covers_exactly(levels, added) for levels in guarantors.values()):
            return None
        reclaims = request.is_extra and any(victim.holder.gang for victim in victims)
        if reclaims and not context.quota.is_guaranteed(request.queue, assignment.usage):
            return None
        protections = self._protections if self._check_protections else None
        proposal = Proposal(request, assignment, protections, evicting=True, victims=holders)
        return assignment if self._checks.evaluate(context, proposal).passed else None

    def _ahead_without(self, holders: Sequence[Holder]) -> list[Demand]:
        return [*self._ahead, *members_ahead(self._protections.replenishing, holders)]

    def _is_entitled(self, victims: Sequence[Victim]) -> bool:
        """False if a victim is reclaimed for a guarantee that, in the open trial, does not cover the gang."""
        on_condition = any(victim.reason.after_preempting for victim in victims)
        return not on_condition or self._context.quota.is_guaranteed(self._queued.request.queue, self.need)

    def _begin_trial(self, holders: Sequence[Holder]) -> None:
        size = (
            len(self._queued.request.demand.pods)
            + len(self._context.world.simulator.nodes) // tuning.NODES_PER_STEP
        )
        size += sum(tuning.STEPS_PER_TRIAL + len(demand.pods) for demand in self._ahead_without(holders))
        self.spent += tuning.STEPS_PER_TRIAL + size
        self._remove(holders)

    def _remove(self, holders: Sequence[Holder]) -> None:
        moved = self._removal.of(holders)
        self.spent += sum(len(each.pods) for each in moved if each.gang)
        self._pods_moved += sum(not each.gang for each in moved)

    def _new_limits(self) -> EvictionLimits:
        return EvictionLimits(self._used, self._disruptions_left)


def _sizes_to_reclaim(context: CycleContext, queued: QueuedGang) -> Iterator[QueuedGang]:
    """The gang as it would ask for all its guaranteed growth at once, then for half, and last as it is.

    Reclaiming pod by pod would take one notice period for each, and could choose more victims.
    """
    request, simulator = queued.request, context.world.simulator
    count = guaranteed_growth(simulator, context.quota, request)
    while count > request.demand.minimum:
        larger = QueuedGang(replace(request, demand=replace(request.demand, minimum=count)))
        larger.need = larger.min_usage = least_usage(simulator, larger.request.demand)
        yield larger
        count //= 2
    yield queued
