"""The invariants of a seeded day.

They are judged from the pods, from what the users asked for, and from which pods the operator stopped. Fit
and quota are counted here, by plain arithmetic. Of Tutti's status only what it tells users is read: whom an
eviction is for, and why a gang waits. Both are held against the pods.

1. Each eviction is followed by the start of the gang that it was for, unless something outranked that gang.
2. No gang that fits and is within quota waits beside idle GPUs, unless it names a claim on them that exists.
3. No edit stops a running pod. Only an eviction may, or the repair of a gang that Kubernetes broke up.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.support.days.script import GUARANTEES, NODE_CPUS, NODE_GPUS, NODES, QUEUE_LIMITS, Gang, Service


@dataclass(frozen=True)
class SeenPod:
    """A pod that has not finished."""

    uid: str
    name: str
    gang: str
    limited: bool
    gpus: int
    cpus: float
    priority: int
    node: str
    nominated: str
    gated: bool
    """It has its claims, and waits only for Tutti."""
    deleting: bool
    disrupted: bool
    """kube-scheduler has preempted it, or has given its room to a pod that outranks it."""


@dataclass(frozen=True)
class SeenGang:
    """A gang that has neither finished nor been deleted."""

    asked: Gang
    suspended: bool
    reason: str | None
    message: str


@dataclass
class _Eviction:
    since: float
    """When its last victim was still there."""
    running: set
    """The UIDs of the pods that the gang had already."""
    earlier: set
    """The UIDs of all pods that were bound then."""
    known: set
    """The UIDs of all pods that existed then."""
    victims: set = field(default_factory=set)
    nodes: set = field(default_factory=set)
    """Those of its victims, and those that were held for the gang."""
    outranked: bool = False


class Checks:
    def __init__(self, patience):
        """`patience` is the seconds that Tutti gets to act. They do not run during a stall or an outage."""
        self.violations, self.tally = [], Counter()
        self.quota = self.default_cpus = 0
        self._patience, self._clock, self._now, self._faulty_until = patience, 0.0, None, 0.0
        self._pods, self._gangs, self._members, self._bound = {}, {}, defaultdict(list), set()
        self._evictions, self._idle_since = {}, {}
        self._whole, self._broken, self._unfenced_until = set(), set(), 0.0

    def excuse(self, now, seconds):
        self._tick(now)
        self._faulty_until = max(self._faulty_until, now + seconds)

    def fence_is_down(self, now, seconds):
        """Other pods never wait for Tutti, so in its outage they can take the DRA devices that it holds."""
        self._unfenced_until = max(self._unfenced_until, now + seconds)

    def stopped(self, pods, for_gang=None):
        """The operator stops these pods. `for_gang` is the gang for which it says that it evicts them."""
        pods = [pod for pod in pods if pod.node and not pod.deleting]
        if pods and for_gang:
            self._evicted(pods, for_gang)
        elif pods and not pods[0].gang:
            self._fail("healthy pod stopped", pods[0].name)
        elif pods and pods[0].gang in self._gangs and pods[0].gang not in self._broken:
            serves = isinstance(self._gangs[pods[0].gang].asked, Service)
            self._fail("serving pod stopped" if serves else "healthy pod stopped", pods[0].name)

    def observe(self, now, pods, gangs):
        self._tick(now)
        self._pods, self._members = {pod.uid: pod for pod in pods}, defaultdict(list)
        edited = {gang.asked.name for gang in gangs if self._differs(gang)}
        self._gangs = {gang.asked.name: gang for gang in gangs}
        for pod in pods:
            self._members[pod.gang].append(pod)
        arrived = [pod for pod in pods if pod.node and pod.uid not in self._bound]
        self._bound.update(pod.uid for pod in arrived)
        for eviction in self._evictions.values() if now < self._unfenced_until else ():
            eviction.earlier.update(pod.uid for pod in arrived if not pod.gang)
        self.tally["edits of a running service"] += sum(bool(self._running(name)) for name in edited)
        self._follow_evictions(arrived, edited)
        self._follow_gangs(arrived)
        self._follow_waits()

    def _tick(self, now):
        if self._now is not None:
            self._clock += max(0.0, now - max(self._now, self._faulty_until))
        self._now, overdue = now, self._clock - self._patience
        for name in [name for name, eviction in self._evictions.items() if eviction.since < overdue]:
            if self._evictions.pop(name).outranked:
                self.tally["evictions outranked"] += 1
            else:
                self._fail("eviction in vain", f"{name} has not started: {self._gangs.get(name)}")
        for name in [name for name, since in self._idle_since.items() if since < overdue]:
            del self._idle_since[name]
            self._fail("wait beside idle GPUs", f"{self._gangs[name]}, with {self._free()} free")

    def _fail(self, kind, detail):
        self.violations.append(f"{kind} at {self._now:.1f}: {detail}")

    def _differs(self, gang):
        return self._gangs.get(gang.asked.name, gang).asked != gang.asked

    def _running(self, name):
        return [pod for pod in self._members[name] if pod.node and not pod.deleting]

    def _follow_gangs(self, arrived):
        """Which gangs Kubernetes has broken up: by preemption, or by giving the room of a later pod away."""
        for name, gang in self._gangs.items():
            running = self._running(name)
            if any(pod.disrupted for pod in self._members[name]):
                self.tally["gangs broken up by kube-scheduler"] += name not in self._broken
                self._broken.add(name)
            elif len(running) >= gang.asked.minimum:
                self._whole.add(name)
                self._broken.discard(name)
            elif not running:
                self._whole.discard(name)
            elif name not in self._whole and any(not pod.gang for pod in arrived):
                self._broken.add(name)

    def _evicted(self, pods, name):
        if name in self._evictions and self._evictions[name].outranked:
            del self._evictions[name]
            self.tally["evictions outranked"] += 1
        if name not in self._evictions:
            running = {pod.uid for pod in self._running(name)}
            self._evictions[name] = _Eviction(self._clock, running, set(self._bound), set(self._pods))
            self.tally["evictions"] += 1
        eviction = self._evictions[name]
        eviction.victims.update(pod.uid for pod in pods)
        eviction.nodes.update(pod.node for pod in pods)
        if late := [pod.name for pod in pods if pod.uid not in eviction.earlier]:
            self._fail("eviction in vain", f"{late} got the room that was freed for {name}")

    def _follow_evictions(self, arrived, edited):
        nominated = [pod for pod in self._pods.values() if pod.nominated and not pod.node]
        for name, eviction in list(self._evictions.items()):
            gang = self._gangs.get(name)
            if any(pod.uid not in eviction.running for pod in self._running(name)):
                outcome = "followed by the start"
            elif gang is None or name in edited or not self._is_within_resource_quota(gang):
                outcome = "overtaken by an edit"
            else:
                eviction.nodes.update(pod.nominated for pod in self._members[name] if pod.nominated)
                eviction.outranked |= any(self._outranks(p, gang, eviction) for p in (*arrived, *nominated))
                if not eviction.victims.isdisjoint(self._pods):
                    eviction.since = self._clock
                continue
            self.tally[f"evictions {outcome}"] += 1
            del self._evictions[name]

    def _outranks(self, pod, gang, eviction):
        """By its priority, or as the replacement of a member that a running gang has lost since.

        It must have used the quota of the gang's queue, or have come to room that is being freed. That may be
        another preemptor's, which then needs other room.
        """
        same_queue = pod.gang in self._gangs and self._gangs[pod.gang].asked.queue == gang.asked.queue
        on_freed_room = any((pod.node or pod.nominated) in each.nodes for each in self._evictions.values())
        if not on_freed_room and not (same_queue and pod.node):
            return False
        replaces = pod.gang in self._whole and pod.gang in self._gangs and pod.uid not in eviction.known
        replaces = replaces and len(self._running(pod.gang)) <= self._gangs[pod.gang].asked.minimum
        return replaces or pod.priority > gang.asked.priority

    def _follow_waits(self):
        waiting = {name: gang for name, gang in self._gangs.items() if self._wanted(gang)}
        idle = [
            name
            for name, gang in waiting.items()
            if self._fits(gang) and self._is_within_quota(gang) and not self._names_a_claim(gang)
            if gang.reason != "Backoff"
        ]
        self._idle_since = {name: self._idle_since.get(name, self._clock) for name in idle}

    def _wanted(self, gang):
        """The (GPUs, CPUs) of the pods that must start together next. None while its controller owes some."""
        asked = gang.asked
        gated = [(pod.gpus, pod.cpus) for pod in self._members[asked.name] if pod.gated and not pod.deleting]
        missing = max(asked.minimum - len(self._running(asked.name)), min(1, len(gated)))
        if gang.suspended or (gated and asked.ordered):
            gated += [(asked.gpus, self.default_cpus if asked.limited else 0)] * (missing - len(gated))
        return sorted(gated, reverse=True)[:missing] if len(gated) >= missing else []

    def _free(self):
        """By node, [GPUs, CPUs]. A pod that kube-scheduler has nominated counts as there."""
        free = {f"n{index}": [NODE_GPUS, NODE_CPUS] for index in range(NODES)}
        for pod in self._pods.values():
            if node := pod.node or ("" if pod.gang else pod.nominated):
                free[node][0] -= pod.gpus
                free[node][1] -= pod.cpus
        return free

    def _fits(self, gang):
        """First fit, which may miss a way but never finds a false one."""
        free = list(self._free().values())
        for gpus, cpus in self._wanted(gang):
            room = next((room for room in free if room[0] >= gpus and room[1] >= cpus), None)
            if room is None:
                return False
            room[0] -= gpus
            room[1] -= cpus
        return True

    def _is_within_quota(self, gang):
        """A gang that cannot be evicted may not borrow what is guaranteed to other queues."""
        asked, used, kept = gang.asked, Counter(), Counter()
        for name, other in self._gangs.items():
            gpus = sum(pod.gpus for pod in self._members[name] if pod.node)
            used[other.asked.queue] += gpus
            kept[other.asked.queue] += 0 if other.asked.preemptible else gpus
        wanted = sum(gpus for gpus, _ in self._wanted(gang))
        promised = sum(max(GUARANTEES[name], kept[name]) for name in GUARANTEES if name != asked.queue)
        may_keep = max(GUARANTEES[asked.queue], NODES * NODE_GPUS - promised)
        return (
            used[asked.queue] + wanted <= QUEUE_LIMITS[asked.queue]
            and (asked.preemptible or kept[asked.queue] + wanted <= may_keep)
            and self._is_within_resource_quota(gang)
        )

    def _is_within_resource_quota(self, gang):
        """A ResourceQuota counts gated pods too."""
        asked = gang.asked
        uncreated = max(0, asked.minimum - sum(not pod.deleting for pod in self._members[asked.name]))
        used = sum(pod.gpus for pod in self._pods.values() if pod.limited)
        return not asked.limited or used + uncreated * asked.gpus <= self.quota

    def _names_a_claim(self, gang):
        """Whether it is said to wait for a gang or pod that does want room."""
        asked, words = gang.asked, f" {re.sub(r'[.,;]', ' ', gang.message)} "
        gangs = [
            other.asked
            for other in self._gangs.values()
            if other is not gang and len(self._running(other.asked.name)) < other.asked.size
        ]
        if gang.reason == "ResourceQuotaExceeded":
            return any(other.limited for other in gangs)
        pods = [pod for pod in self._members[""] if not pod.node and pod.priority >= asked.priority]
        mentions = [
            *(f"gang {o.name}" if o.limited == asked.limited else f"gang of queue {o.queue}" for o in gangs),
            *(f"pod {p.name}" if p.limited == asked.limited else "another namespace's pod" for p in pods),
        ]
        states_a_claim = gang.reason == "BehindOtherGang" or "Room that is kept for" in words
        return states_a_claim and any(f" {each} " in words for each in mentions)
