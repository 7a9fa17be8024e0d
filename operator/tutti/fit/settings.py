"""The objects that fit reads besides pods and ResourceClaims, and the caches that each kind goes to."""

from collections import Counter
from typing import Any

from tutti.fit.cache.state import ClusterState
from tutti.fit.cache.volumes import StorageValue
from tutti.fit.filters.node_fit import FitCache
from tutti.fit.search.one_model import models_in
from tutti.model.claims import ClaimTemplate
from tutti.model.devices import DeviceClass, Slice, TaintRule
from tutti.model.namespaces import Namespace
from tutti.model.nodes import Node
from tutti.model.version import KubernetesVersion


class Settings:
    def __init__(self, state: ClusterState, results: FitCache) -> None:
        self._state, self._results = state, results
        self.objects: dict[tuple[type, str, str], object] = {}
        self.version = 0
        self.models: Counter[str] = Counter()
        """How many nodes and ResourceSlices have each GPU model."""

    def update(self, old: Any, new: Any) -> bool:
        """Store a change. False if fit does not read that kind."""
        if not self._update_caches(old, new):
            return False
        value = old if new is None else new
        key = (type(value), getattr(value, "namespace", ""), getattr(value, "name", ""))
        self.models -= Counter(models_in(self.objects.pop(key, None)))
        self.models.update(models_in(new))
        self.version += 1
        if new is not None:
            self.objects[key] = new
        return True

    def _update_caches(self, old: Any, new: Any) -> bool:
        value, cache = old if new is None else new, self._state.assume_cache.cache
        match value:
            case Node():
                cache.set_node(value.name, new)
            case Slice():
                cache.set_slice(old, new)
            case DeviceClass():
                self._state.catalog.update(old, new)
                self._results.clear()
                cache.invalidate_pools(cache.device_allocations.update_classes(self._state.catalog.classes))
            case TaintRule():
                cache.invalidate_pools(cache.device_allocations.update_rule(old, new))
            case KubernetesVersion():
                cache.invalidate_pools(cache.device_allocations.update_version(new))
            case ClaimTemplate():
                self._results.fragmentation.mix.template_changed(value.namespace, value.name)
                self._state.templates[value.namespace, value.name] = value
                if new is None:
                    del self._state.templates[value.namespace, value.name]
            case Namespace():
                cache.namespaces[value.name] = value.labels
                if new is None:
                    del cache.namespaces[value.name]
            case _ if isinstance(value, StorageValue):
                self._state.update_storage(old, new)
            case _:
                return False
        return True
