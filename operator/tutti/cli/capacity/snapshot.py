"""The whole cluster, listed once with the user's own rights, as the policy's world."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tutti.cli.common import Problem
from tutti.cluster.client import ApiError, Client
from tutti.cluster.informer import Informer
from tutti.cluster.informers import Informers
from tutti.cluster.served import serves
from tutti.model import resources
from tutti.model.group import PodGroup
from tutti.model.phases import Reason
from tutti.model.pods import Pod
from tutti.model.priority_grant import PriorityGrant
from tutti.model.raw import Resource
from tutti.model.wording import some
from tutti.model.workload import Workload
from tutti.runtime.discovery import WorkloadDiscovery

DEVICE_KINDS = frozenset(
    {
        *(resources.NODES, resources.SLICES, resources.DEVICE_CLASSES, resources.CLAIMS),
        *(resources.PODS, resources.POD_GROUPS, resources.QUEUES, resources.NODE_HEALTHS),
        *(resources.NAMESPACES, *resources.TAINT_RULE_VERSIONS),
    }
)
"""Enough to tell who holds which device."""
ADMISSION_KINDS = frozenset(
    {
        resources.LIMIT_RANGES,
        resources.PRIORITY_GRANTS,
        resources.RESERVATIONS,
        resources.RESOURCE_QUOTAS,
        resources.RUNTIME_CLASSES,
    }
)
"""A user who may not list these still gets an answer."""
_VOLUME_KINDS = frozenset(
    {
        *(resources.VOLUMES, resources.VOLUME_CLAIMS, resources.STORAGE_CLASSES),
        *(resources.CSI_DRIVERS, resources.CSI_NODES, resources.STORAGE_CAPACITIES),
    }
)


class PartialView(Problem):
    """An answer from part of the cluster would be a guess."""

    def __init__(self, denied: Iterable[Resource]) -> None:
        self.kinds = sorted(resource.plural for resource in denied)
        self.cause = (
            f"you may not list {some(sorted(self.kinds, key=lambda kind: kind != 'nodes'), 3)} cluster-wide"
        )
        super().__init__(self.cause, "ask an administrator for that right")


@dataclass
class View:
    values: list[Any]
    denied: set[Resource] = field(default_factory=set)
    """Kinds that the user may not list, and that matter only to some pods."""

    def require_complete(self, more_pods: Iterable[Pod] = ()) -> None:
        """Raises PartialView if a kind that is missing could change what happens to a waiting pod."""
        waiting = [*more_pods, *(v for v in self.values if isinstance(v, Pod) and v.gated)]
        plans = (plan for v in self.values if isinstance(v, Workload) for plan in v.gangs)
        later = (role.template for plan in plans for role in plan.roles if role.upfront < role.count)
        if resources.RUNTIME_CLASSES in self.denied and any(pod.runtime_class for pod in (*waiting, *later)):
            raise PartialView([resources.RUNTIME_CLASSES])
        reasons = {v.status.reason for v in self.values if isinstance(v, PodGroup)}
        if resources.RESERVATIONS in self.denied and Reason.RESERVED in reasons:
            raise PartialView([resources.RESERVATIONS])
        lifted = any(
            isinstance(v, PodGroup) and v.status.priority_grant and not v.status.finished_at
            for v in self.values
        )
        if resources.PRIORITY_GRANTS in self.denied and lifted:
            raise PartialView([resources.PRIORITY_GRANTS])
        owners = {v.owner.kind for v in self.values if isinstance(v, PodGroup) and v.owner}
        volumes = _VOLUME_KINDS if any(pod.needs.volumes for pod in waiting) else ()
        if missing := [kind for kind in self.denied if kind in volumes or kind.kind in owners]:
            raise PartialView(missing)


def essential_kinds(informers: Informers) -> set[Resource]:
    """The kinds without which there is no view. Ask before workloads are discovered."""
    followed = {informer.resource for informer in informers.all} | set(resources.TAINT_RULE_VERSIONS)
    return followed - _VOLUME_KINDS - ADMISSION_KINDS - {resources.NODE_HEALTHS}


async def load_view(client: Client, only: frozenset[Resource] | None = None) -> View:
    informers = Informers(client)
    essential = essential_kinds(informers)
    if only:
        essential.discard(resources.NAMESPACES)  # They only say in which queue an ordinary pod counts.
    if only is None:
        await WorkloadDiscovery(informers).refresh()
    wanted = [informer for informer in informers.all if only is None or informer.resource in only]
    allowed = await asyncio.gather(*(load_kind(client, informer) for informer in wanted))
    await informers.server_version.load(client)
    denied = {informer.resource for informer, loaded in zip(wanted, allowed, strict=True) if not loaded}
    return view_of(informers.values(), denied, essential)


def view_of(values: Iterable[Any], denied: set[Resource], essential: set[Resource]) -> View:
    if denied & essential:
        raise PartialView(denied & essential)
    # A grant's stored phase is behind while the operator is down.
    return View(
        [each.as_of(time.time()) if isinstance(each, PriorityGrant) else each for each in values], denied
    )


async def load_kind(client: Client, informer: Informer[Any]) -> bool:
    """List one kind; False if the user may not. A kind that the cluster does not serve has no objects."""
    try:
        await informer.load(client)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        # The API server checks rights first, also for a kind that it does not serve.
        return error.status == 404 or not await serves(client, informer.resource)
    return True
