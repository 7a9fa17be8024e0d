"""The status of each Reservation: whether it is valid, and what will be in its way."""

import math
from collections.abc import Iterable, Iterator, Sequence

from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE, Cause
from tutti.model.pods import Pod
from tutti.model.queue import EvictionMode
from tutti.model.raw import format_time
from tutti.model.reservation import MAX_OBSTACLES, Obstacle, Reservation, ReservationPhase, ReservationStatus
from tutti.model.schema import Condition
from tutti.model.wording import plural
from tutti.policy.scheduling import tuning
from tutti.policy.scheduling.conditions import condition
from tutti.policy.scheduling.deadlines.victims import Budgets, as_surplus
from tutti.policy.scheduling.quota.holders import is_ending
from tutti.policy.scheduling.requests.endings import ends_by, stopping_seconds
from tutti.policy.scheduling.requests.queue_config import QueueConfigs
from tutti.policy.scheduling.requests.reserved_nodes import admits, unknown_queues, why_it_stays
from tutti.policy.world import World

# A notice is given a moment after it falls due, and its deadline is that much later.
_SLACK_SECONDS = 5.0


class ReservationReporter:
    """After any change it goes through all Reservations, a limited number of nodes in each report."""

    def __init__(self, world: World, configs: QueueConfigs) -> None:
        self._world, self._configs = world, configs
        self._seen: object = None
        self._changed = True
        self._round: list[str] = []
        """The Reservations that have yet to be looked at."""
        self._reported_at, self._outdated_at = -math.inf, math.inf

    def observe(self, changed: Iterable[str], now: float) -> None:
        """`changed` are the UIDs of the gangs that have."""
        world, simulator = self._world, self._world.simulator
        seen = (
            world.reservations.version,
            world.config_version,
            simulator.room_version,
            simulator.taken_version,
        )
        if seen != self._seen or self._outdated_at <= now or not all(map(self._only_waits, changed)):
            self._seen, self._changed, self._outdated_at = seen, True, math.inf

    def _only_waits(self, uid: str) -> bool:
        """True if the gang is on no node. One that has just left its nodes shows as freed room."""
        if (gang := self._world.gangs.get(uid)) is None:
            return False
        pods = self._world.pods_labelled((gang.group.namespace, gang.group.name))
        return not any(pod.occupies or pod.placement for pod in pods)

    def next_due(self) -> float:
        if not self._world.reservations.by_name:
            return math.inf
        pending = self._changed or self._round
        return self._reported_at + tuning.RESERVATION_STATUS_SECONDS if pending else self._outdated_at

    def report(self, now: float) -> dict[str, ReservationStatus]:
        """The new status of Reservations whose stored one is out of date, by name."""
        index, stale = self._world.reservations, {}
        if now < self.next_due():
            return {}
        if not self._round:
            self._round, self._changed = list(index.by_name), False
        self._reported_at, nodes_left = now, tuning.RESERVED_NODES_PER_REPORT
        self._outdated_at = min(self._outdated_at, index.next_change(now))
        while self._round and nodes_left > 0:
            if reservation := index.by_name.get(self._round.pop()):
                status = self._status(reservation, now)
                nodes_left -= 1 if status.phase is ReservationPhase.ENDED else 1 + status.nodes
                if status != reservation.status:
                    stale[reservation.name], self._changed = status, True  # until the write has landed
        return stale

    def _status(self, reservation: Reservation, now: float) -> ReservationStatus:
        phase, nodes = reservation.phase_at(now), self._world.reservations.nodes_of(reservation)
        if phase is ReservationPhase.ENDED:
            return ReservationStatus(
                phase=phase, nodes=len(nodes), observed_generation=reservation.generation
            )
        fault = ("", "")
        if unknown := unknown_queues(reservation, self._configs.queues):
            fault = ("QueueNotFound", f"There is no Queue named {', '.join(unknown)}, so nothing is evicted.")
        elif not nodes:
            fault = ("NoMatchingNodes", "spec.nodeSelector matches no node.")
        gangs, pods = self._occupants(nodes)
        pods = [pod for pod in pods if not self._is_admitted(reservation, pod)]
        found = [each for gang, own in gangs if (each := self._obstacle(reservation, gang, own, now))]
        counts = f"In the way: {plural(len(found), 'gang')} and {plural(len(pods), 'ordinary pod')}."
        return ReservationStatus(
            phase=phase,
            nodes=len(nodes),
            obstacle_count=len(found) + len(pods),
            obstacles=(*found, *map(_ordinary_obstacle, pods[:MAX_OBSTACLES]))[:MAX_OBSTACLES],
            conditions=(
                _condition(reservation, "Valid", fault, now),
                _condition(reservation, "Clear", ("Obstacles", counts) if found or pods else ("", ""), now),
            ),
            observed_generation=reservation.generation,
        )

    def _occupants(self, nodes: frozenset[str]) -> tuple[list[tuple[Gang, list[Pod]]], list[Pod]]:
        """The gangs on these nodes, each with its pods there, and the ordinary pods that can move."""
        world, members, ordinary = self._world, dict[str, list[Pod]](), list[Pod]()
        for pod in sorted(world.simulator.pods_on(nodes), key=lambda pod: (pod.namespace, pod.name)):
            if pod.gang and (group := world.group_of(pod)) and group.uid in world.gangs:
                members.setdefault(group.uid, []).append(pod)
            elif not (pod.daemon or pod.static or pod.deleting):
                ordinary.append(pod)
        return [(world.gangs[uid], pods) for uid, pods in members.items()], ordinary

    def _is_admitted(self, reservation: Reservation, pod: Pod) -> bool:
        """Whether an ordinary pod counts in one of the Reservation's own queues."""
        queue = self._configs.queues.get(self._world.ordinary_pods.queue_of(pod.namespace) or "")
        return queue is not None and admits(reservation, queue)

    def _obstacle(self, reservation: Reservation, gang: Gang, pods: list[Pod], now: float) -> Obstacle | None:
        """None if the gang may stay, or will be gone at the start."""
        queue, start = self._configs.queue_of(gang), reservation.spec.start
        if admits(reservation, queue):
            return None
        if now <= (ends := ends_by(gang, queue, now)) <= start:
            self._outdated_at = min(self._outdated_at, ends + _SLACK_SECONDS)
            return None
        if gang.status.phase not in ACTIVE or is_ending(gang) or all(pod.deleting for pod in pods):
            cause = ("LeavesLate", "Its pods are being stopped.") if start <= now else None
        else:
            cause = next(self._causes(reservation, gang, pods, now), None)
        group = gang.group
        return cause and Obstacle(
            kind="PodGroup",
            namespace=group.namespace,
            name=group.name,
            node=min(pod.occupies for pod in pods),
            reason=cause[0],
            message=cause[1],
        )

    def _causes(
        self, reservation: Reservation, gang: Gang, pods: Sequence[Pod], now: float
    ) -> Iterator[tuple[str, str]]:
        """The reasons and sentences on why a running gang will not be evicted in time."""
        queue, notice, start = self._configs.queue_of(gang), gang.status.notice, reservation.spec.start
        if stays := why_it_stays(gang, queue, reservation):
            yield (
                "QueueForbids" if gang.spec.preemptible else "NotPreemptible",
                f"It is not evicted, as {stays}.",
            )
        if unknown_queues(reservation, self._configs.queues):
            yield "InvalidReservation", "It is not evicted while the Reservation names an unknown queue."
        if notice and notice.evict_at is not None and notice.cause is Cause.RESERVED:
            if start <= now or start + _SLACK_SECONDS < notice.evict_at + stopping_seconds(pods):
                yield "LeavesLate", f"Its notice ends at {format_time(notice.evict_at)}."
            return
        going = as_surplus(self._world, gang, pods) or gang.placed
        if budget := Budgets(self._world.disruption_budgets.values()).forbidding(going):
            yield "DisruptionBudget", f"PodDisruptionBudget {budget.name} forbids its eviction."
        if queue.spec.eviction_mode is EvictionMode.APPROVAL:
            yield "AwaitsApproval", "It is evicted only after `tutti approve`."
        if start <= now:
            yield "LeavesLate", "It has no notice yet."


def _ordinary_obstacle(pod: Pod) -> Obstacle:
    return Obstacle(
        kind="Pod",
        namespace=pod.namespace,
        name=pod.name,
        node=pod.occupies,
        reason="OrdinaryPod",
        message="It is in no gang, so Tutti does not evict it.",
    )


def _condition(reservation: Reservation, kind: str, problem: tuple[str, str], now: float) -> Condition:
    """`problem` is a reason and a sentence, both empty if the condition holds."""
    return condition(reservation, kind, problem[0] or kind, problem[1], now)
