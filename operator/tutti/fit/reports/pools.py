"""The nodes and totals of each queue's pool, kept between questions."""

from collections.abc import Callable, Hashable, Mapping

from tutti.fit.cache.nodes import NodeCache
from tutti.fit.filters.node_fit import NodeFit
from tutti.fit.reports import accounting

_REMEMBERED_POOLS = 256


class PoolTotals:
    def __init__(self, cache: NodeCache, new_fit: Callable[[], NodeFit]) -> None:
        self._cache, self._new_fit = cache, new_fit
        self._pools: dict[Hashable, tuple[frozenset[str], dict[str, int]]] = {}
        self._free: tuple[Hashable, dict[str, int]] | None = None

    def clear(self) -> None:
        self._pools, self._free = {}, None

    def nodes_and_capacity(self, labels: Mapping[str, str]) -> tuple[frozenset[str], dict[str, int]]:
        self._cache.refresh()
        key = frozenset(labels.items())
        if key not in self._pools:
            if len(self._pools) > _REMEMBERED_POOLS:
                self._pools.clear()
            fit = self._new_fit()
            found = frozenset(accounting.pool_nodes(fit, labels)), accounting.capacity(fit, labels)
            if fit.budget.undecided:
                return found
            self._pools[key] = found
        return self._pools[key]

    def free(self, pool_labels: Mapping[str, str], *, cordoned: bool) -> dict[str, int]:
        resources, cache = self.nodes_and_capacity(pool_labels)[1], self._cache
        key = (cache.changes.stamp, cache.multi_node_stamp, frozenset(pool_labels.items()), cordoned)
        if self._free is None or self._free[0] != key:
            fit = self._new_fit()
            self._free = key, accounting.free(fit, pool_labels, resources, cordoned=cordoned)
        return self._free[1]
