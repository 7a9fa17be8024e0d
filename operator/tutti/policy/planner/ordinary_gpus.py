"""Counts the GPUs that ordinary pods hold in each namespace that names a queue, for history and metrics."""

from collections import defaultdict

from tutti.model.history.ordinary_pods import GpuCount, NamespaceGpus
from tutti.policy.ordinary_pods import PodSet
from tutti.policy.scheduling.amounts import asks_for_devices
from tutti.policy.world import World

# A GPU may be shared in sevenths, whose sums must come back to zero.
_DIGITS = 6


class OrdinaryGpus:
    """Belongs to one `World`. Its first count is of all namespaces, and the later ones of the changes."""

    def __init__(self, world: World) -> None:
        self._world, self._follower = world, world.ordinary_pods.follow()
        self._by_set: dict[PodSet, dict[str, float]] = {}
        self._by_namespace: dict[str, NamespaceGpus] = {}
        self._is_first = True

    def count(self, now: float) -> GpuCount | None:
        """None if nothing has changed."""
        index, sums = self._world.ordinary_pods, dict[str, defaultdict[str, float]]()
        while self._follower.changed:
            key = self._follower.changed.pop()
            pods = index.pods_in(key) if index.queue_of(key.namespace) else ()
            old, new = (
                self._by_set.pop(key, {}),
                self._world.simulator.gpus_by_model(filter(asks_for_devices, pods)),
            )
            if new:
                self._by_set[key] = new
            if (old or new) and key.namespace not in sums:
                known = self._by_namespace.get(key.namespace)
                sums[key.namespace] = defaultdict(float, known.by_model if known else {})
            for model in {*old, *new}:
                sums[key.namespace][model] += round(new.get(model, 0), _DIGITS) - round(
                    old.get(model, 0), _DIGITS
                )
        changed = {}
        for namespace, by_model in sums.items():
            rounded = {model: gpus for model, total in by_model.items() if (gpus := round(total, _DIGITS))}
            held = NamespaceGpus(index.queue_of(namespace), rounded)
            if held != self._by_namespace.pop(namespace, None):
                changed[namespace] = held
            if rounded:
                self._by_namespace[namespace] = held
        if self._is_first:
            self._is_first = False
            return GpuCount(now, changed, self._starts(now))
        return GpuCount(now, changed) if changed else None

    def _starts(self, now: float) -> dict[tuple[str, str], list[tuple[float, float]]]:
        """A GPU that pods share counts from the start of the first."""
        starts = defaultdict(list)
        for key in self._by_set:
            pods = sorted(
                filter(asks_for_devices, self._world.ordinary_pods.pods_in(key)),
                key=lambda pod: pod.started or now,
            )
            before: dict[str, float] = {}
            for count, pod in enumerate(pods, 1):
                so_far = self._world.simulator.gpus_by_model(pods[:count])
                for model, gpus in so_far.items():
                    if (more := gpus - before.get(model, 0)) > 0:
                        starts[key.namespace, model].append((pod.started or now, more))
                before = so_far
        return dict(starts)
