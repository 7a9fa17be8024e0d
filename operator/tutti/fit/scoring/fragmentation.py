"""How much of the GPUs that the usual pods could use on a node is lost if some pods go there."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tutti.fit.budget import Budget
from tutti.fit.cache.state import ClusterState
from tutti.fit.devices.counting import UNLIMITED
from tutti.fit.scoring.node_states import NodeGpus, NodeState, NodeStates, Source, in_order
from tutti.fit.scoring.pod_mix import GpuNeed, PodKind, PodMix
from tutti.model.devices import Device, DeviceKind
from tutti.model.quantity import UNIT

_SLACK = 2
"""A kind's CPU and memory are means. So GPUs count as usable up to this many times what those would allow."""
_IDLE_NODE = UNIT // 10
"""What a node with every GPU free is worth to each pod beyond those GPUs, as large pods may come."""
_DRAINING = 4
"""How much a waiting pod that needs a whole node counts, against one pod of the mix."""
_MOST_REMEMBERED = 20_000


class Usage(NamedTuple):
    """What one pod takes."""

    cpu: int
    memory: int
    need: GpuNeed | None


class Fragmentation:
    def __init__(self, state: ClusterState) -> None:
        self.mix = PodMix(state)
        self._states = NodeStates(state.assume_cache.cache)
        self._scores = _Scores((), self._states.examples)

    def losses(
        self,
        usage: Usage,
        pods: int,
        room: Mapping[str, int],
        loads: Mapping[str, Sequence[tuple[Usage, int]]],
    ) -> list[int] | None:
        """For each node, the loss for each pod if it takes as many of them as it has room for.

        `loads` are the gang's pods that are on the nodes already. None if the mix is empty.
        """
        kinds = self.mix.kinds()
        if not kinds:
            return None
        if kinds != self._scores.kinds or self._scores.size > _MOST_REMEMBERED:
            self._scores = _Scores(kinds, self._states.examples)
        self._states.refresh(kinds)
        states = list(map(self._states.__getitem__, room))
        for position, name in enumerate(room) if loads else ():
            for other, count in loads.get(name, ()):
                states[position] = self._scores.after(states[position], other, count)
        counts = [count if count < pods else pods for count in room.values()]
        return list(map(self._scores.losses_to(usage).__getitem__, zip(states, counts, strict=True)))


class _Use(NamedTuple):
    """What one kind could use of a node's GPUs, in thousandths."""

    weight: int
    cpu: int
    memory: int
    gpus: int
    each: int
    """How much of them the CPU and memory of one pod are good for."""


class _Scores:
    """The results for one mix."""

    def __init__(self, kinds: tuple[PodKind, ...], examples: Mapping[DeviceKind, Device]) -> None:
        self.kinds, self._examples = kinds, examples
        self.size = 0
        """How many losses are kept. The other results grow no faster."""
        self._losses: dict[Usage, _Losses] = {}
        self._shares: dict[GpuNeed, _Shares] = {}
        self._uses: dict[NodeGpus, tuple[list[_Use], int]] = {}
        self._worths: dict[NodeState, int] = {}
        self._left: dict[tuple[NodeGpus, GpuNeed, int], NodeGpus] = {}
        self._idle_node = _IDLE_NODE * sum(kind.weight for kind in kinds)

    def losses_to(self, usage: Usage) -> "_Losses":
        if usage not in self._losses:
            self._losses[usage] = _Losses(self, usage)
        return self._losses[usage]

    def loss(self, state: NodeState, usage: Usage, pods: int) -> int:
        self.size += 1
        after = self.after(state, usage, pods)
        if (worth := self._worths.get(state)) is None:
            worth = self._worths[state] = self._worth(state)
        loss = (worth - self._worth(after)) // (pods or 1)
        if after.gpus is not state.gpus and state.gpus.are_idle and not after.gpus.are_idle:
            # Not divided among the pods, or a gang would take one large idle node before two small.
            loss += self._idle_node
        return loss

    def after(self, state: NodeState, usage: Usage, pods: int) -> NodeState:
        """The node with these pods too."""
        gpus, cpu, memory = state.gpus, state.cpu - usage.cpu * pods, state.memory - usage.memory * pods
        if usage.need:
            key = (gpus, usage.need, pods)
            gpus = self._left.get(key) or self._left.setdefault(key, self._take(*key))
        return NodeState(cpu if cpu > 0 else 0, memory if memory > 0 else 0, gpus)

    def _take(self, gpus: NodeGpus, need: GpuNeed, pods: int) -> NodeGpus:
        """Like the allocator, the pods take the fullest GPUs that have room."""
        shares, left, after = self._shares_of(need), need.gpus * pods, []
        for source, free in gpus.free:
            if left and 0 < (share := shares[source]) <= free:
                times = min(left, pods, free // share)
                left -= times
                after.append((source, free - times * share))
            else:
                after.append((source, free))
        return NodeGpus(in_order(after), gpus.total, gpus.chosen_by)

    def _worth(self, state: NodeState) -> int:
        """The GPUs that each kind could use on the node, times its weight."""
        cpu, memory, gpus = state.cpu, state.memory, state.gpus
        uses, worth = self._uses.get(gpus) or self._uses.setdefault(gpus, self._uses_of(gpus))
        for weight, its_cpu, its_memory, usable, each in uses:
            if cpu >= its_cpu and memory >= its_memory:
                most = usable
                if each * cpu < most * its_cpu:
                    most = each * cpu // its_cpu
                if each * memory < most * its_memory:
                    most = each * memory // its_memory
                worth += weight * most
        return worth

    def _uses_of(self, gpus: NodeGpus) -> tuple[list[_Use], int]:
        """The kinds that have the GPUs for a pod, and the node's worth to pods that wait for a whole one."""
        uses, to_waiting = [], 0
        for kind in (kind for kind in self.kinds if kind.nodes in gpus.chosen_by):
            shares = self._shares_of(kind.need)
            fitting = [(free, share) for source, free in gpus.free if 0 < (share := shares[source]) <= free]
            if len(fitting) >= kind.need.gpus:
                each = _SLACK * kind.need.gpus * fitting[0][1]
                uses.append(
                    _Use(kind.weight, kind.cpu, kind.memory, sum([free for free, _ in fitting]), each)
                )
            if kind.waiting and 1 < kind.need.gpus == gpus.total:
                # Squared, so that the last pods on a node get no company, and it is idle when they end.
                to_waiting += _DRAINING * kind.waiting * UNIT * len(fitting) ** 2 // gpus.total
        return uses, to_waiting

    def _shares_of(self, need: GpuNeed) -> "_Shares":
        if need not in self._shares:
            self._shares[need] = _Shares(need, self._examples)
        return self._shares[need]


class _Losses(dict[tuple[NodeState, int], int]):
    """The loss for each pod of one usage, by the node's state and the number of pods that it takes."""

    def __init__(self, scores: _Scores, usage: Usage) -> None:
        self._scores, self._usage = scores, usage

    def __missing__(self, key: tuple[NodeState, int]) -> int:
        loss = self[key] = self._scores.loss(key[0], self._usage, key[1])
        return loss


class _Shares(dict[Source, int]):
    """The thousandths of a GPU that one need takes, by source. 0 if it cannot use such a GPU."""

    def __init__(self, need: GpuNeed, examples: Mapping[DeviceKind, Device]) -> None:
        self._need, self._examples = need, examples

    def __missing__(self, source: Source) -> int:
        share = UNIT * (source == self._need.resource) if isinstance(source, str) else self._of_device(source)
        return self.setdefault(source, share)

    def _of_device(self, kind: DeviceKind) -> int:
        request, budget = self._need.request, Budget(UNLIMITED)
        if request is None or any(
            each.test(self._examples[kind], budget) is not True for each in request.selectors
        ):
            return 0
        if (consumed := request.share(kind)) is None or not kind.shareable:
            return 0 if consumed is None else UNIT
        fractions = (-(-UNIT * amount // kind.capacity[name].value) for name, amount in consumed if amount)
        return max(fractions, default=1)
