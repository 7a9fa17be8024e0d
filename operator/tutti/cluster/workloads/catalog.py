"""All adapters, and the permissions that they need."""

import importlib
import pkgutil
from types import ModuleType
from typing import Any

from tutti.cluster.workloads import foreign, kinds
from tutti.cluster.workloads.adapter import Adapter, rule
from tutti.cluster.workloads.adoption import GroupAdapter
from tutti.cluster.workloads.parent import Parent
from tutti.model.raw import Json, Resource

REPLICA_SETS = Resource("apps/v1", "ReplicaSet", "replicasets")


def _adapters_in(package: ModuleType) -> tuple[Any, ...]:
    modules = sorted(module.name for module in pkgutil.iter_modules(package.__path__))
    return tuple(importlib.import_module(f"{package.__name__}.{name}").ADAPTER for name in modules)


ADAPTERS: tuple[Adapter, ...] = tuple(each for each in _adapters_in(kinds) if isinstance(each, Adapter))
PARENTS: tuple[Parent, ...] = tuple(each for each in _adapters_in(kinds) if isinstance(each, Parent))
GROUP_ADAPTERS: tuple[GroupAdapter, ...] = _adapters_in(foreign)
RESOURCES = (*(adapter.resource for adapter in ADAPTERS), *(parent.resource for parent in PARENTS))
"""Every kind that takes Tutti's annotations."""

_BY_KIND = {(adapter.resource.group, adapter.resource.kind): adapter for adapter in ADAPTERS}
_PARENTS_BY_KIND = {(parent.resource.group, parent.resource.kind): parent for parent in PARENTS}
_BY_SLUG = {adapter.slug: adapter for adapter in ADAPTERS}


def adapter_for(api_version: str, kind: str) -> Adapter | None:
    return _BY_KIND.get((api_version.rpartition("/")[0], kind))


def parent_for(api_version: str, kind: str) -> Parent | None:
    return _PARENTS_BY_KIND.get((api_version.rpartition("/")[0], kind))


def adapter_of_id(workload_id: str) -> Adapter | None:
    """The adapter of the kind that a workload-id was made for."""
    return _BY_SLUG.get(workload_id.partition("-")[0])


def group_adapter_for(api_version: str, kind: str) -> tuple[GroupAdapter, Resource] | None:
    for adapter in GROUP_ADAPTERS:
        for resource in adapter.resources:
            if (resource.api_version, resource.kind) == (api_version, kind):
                return adapter, resource
    return None


def rbac_rules() -> list[Json]:
    """The operator's ClusterRole rules for workloads and other schedulers' PodGroups."""
    followed = [a.resource for a in ADAPTERS] + [a.resources[0] for a in GROUP_ADAPTERS]
    return [
        *(rule(resource, "get", "list", "watch", "patch") for resource in followed),
        *(extra for adapter in ADAPTERS for extra in adapter.extra_rules),
        *(extra for adapter in GROUP_ADAPTERS for extra in adapter.extra_rules),
        *(rule(adapter.queues, "list") for adapter in GROUP_ADAPTERS if adapter.queues),
        rule(REPLICA_SETS, "get"),
    ]
