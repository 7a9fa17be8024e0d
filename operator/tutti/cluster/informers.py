"""Everything that Tutti follows in the cluster: one informer for each kind."""

import asyncio
from collections.abc import Callable
from typing import Any

from tutti.cluster.client import Client
from tutti.cluster.informer import Informer
from tutti.cluster.served import OptionalInformer, VersionPoller
from tutti.model import resources
from tutti.model.claims import Claim, ClaimTemplate
from tutti.model.csi import CsiDriver, CsiNode, StorageCapacity
from tutti.model.devices import DeviceClass, Slice, TaintRule
from tutti.model.group import PodGroup
from tutti.model.namespaces import Namespace
from tutti.model.node_health import NodeHealth
from tutti.model.nodes import Node
from tutti.model.pod_defaults import LimitRange, RuntimeClass
from tutti.model.pods import Pod
from tutti.model.priorities import DisruptionBudget, PriorityClass
from tutti.model.priority_grant import PriorityGrant
from tutti.model.queue import Queue
from tutti.model.reservation import Reservation
from tutti.model.resource_quotas import ResourceQuota
from tutti.model.volumes import StorageClass, Volume, VolumeClaim

Listener = Callable[[Any, Any], None]


class Informers:
    """The informers of all followed kinds, and one stream of their changes."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.pods = Informer(resources.PODS, Pod.from_json)
        self.claims = Informer(resources.CLAIMS, Claim.from_json)
        self.slices = Informer(resources.SLICES, Slice.from_json)
        self.device_classes = Informer(resources.DEVICE_CLASSES, DeviceClass.from_json)
        self.claim_templates = Informer(resources.CLAIM_TEMPLATES, ClaimTemplate.from_json)
        self.taint_rules = OptionalInformer(resources.TAINT_RULE_VERSIONS, TaintRule.from_json)
        self.server_version = VersionPoller(self._notify)
        self.groups = Informer(resources.POD_GROUPS, PodGroup.from_json)
        self.queues = Informer(resources.QUEUES, Queue.from_json)
        self.namespaces = Informer(resources.NAMESPACES, Namespace.from_json)
        self.nodes = Informer(resources.NODES, Node.from_json)
        self.node_healths = OptionalInformer([resources.NODE_HEALTHS], NodeHealth.from_json)
        self.reservations = OptionalInformer([resources.RESERVATIONS], Reservation.from_json)
        self.priority_grants = OptionalInformer([resources.PRIORITY_GRANTS], PriorityGrant.from_json)
        self.resource_quotas = Informer(resources.RESOURCE_QUOTAS, ResourceQuota.from_json)
        self.all: list[Informer[Any]] = [
            self.namespaces,
            self.nodes,
            self.node_healths,
            self.reservations,
            self.taint_rules,
            self.slices,
            self.device_classes,
            self.claim_templates,
            self.claims,
            Informer(resources.STORAGE_CLASSES, StorageClass.from_json),
            Informer(resources.VOLUMES, Volume.from_json),
            Informer(resources.VOLUME_CLAIMS, VolumeClaim.from_json),
            Informer(resources.CSI_DRIVERS, CsiDriver.from_json),
            Informer(resources.CSI_NODES, CsiNode.from_json),
            Informer(resources.STORAGE_CAPACITIES, StorageCapacity.from_json),
            Informer(resources.PRIORITY_CLASSES, PriorityClass.from_json),
            Informer(resources.DISRUPTION_BUDGETS, DisruptionBudget.from_json),
            Informer(resources.LIMIT_RANGES, LimitRange.from_json),
            Informer(resources.RUNTIME_CLASSES, RuntimeClass.from_json),
            self.resource_quotas,
            self.pods,
            self.priority_grants,
            self.queues,
            self.groups,
        ]
        self._listeners: list[Listener] = []
        self._watches: dict[Informer[Any] | VersionPoller, asyncio.Task[None]] = {}
        for informer in self.all:
            informer.listeners.append(self._notify)

    def values(self) -> list[Any]:
        version = [self.server_version.value] if self.server_version.value else []
        return version + [value for informer in self.all for value in informer.values()]

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Call `listener(old, new)` for all that is known and for each change, until the result is called."""
        for value in self.values():
            listener(None, value)
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def start(self) -> None:
        followers: list[Informer[Any] | VersionPoller] = [self.server_version, *self.all]
        for informer in followers:
            if informer not in self._watches:
                self._watches[informer] = asyncio.create_task(informer.run(self.client))

    def add(self, informer: Informer[Any]) -> None:
        """Follow a further kind, such as a workload whose CRD has appeared."""
        informer.listeners.append(self._notify)
        self.all.append(informer)
        if self._watches:
            self.start()

    def remove(self, informer: Informer[Any]) -> None:
        if watch := self._watches.pop(informer, None):
            watch.cancel()
        informer.clear()
        self.all.remove(informer)

    @property
    def complete(self) -> bool:
        return all(informer.synced.is_set() for informer in self.all)

    @property
    def unsynced(self) -> str:
        """The first lists that are not done, and why; empty once all are."""
        return "; ".join(
            f"listing {informer.resource.plural} {informer.problem}".strip()
            for informer in self.all
            if not informer.synced.is_set()
        )

    @property
    def essential(self) -> list[Informer[Any]]:
        """The informers without which nothing may be decided."""
        devices: list[Informer[Any]] = (
            [] if self.slices.empty else [self.slices, self.claims, self.taint_rules]
        )
        return [
            self.pods,
            self.groups,
            self.queues,
            self.reservations,
            self.priority_grants,
            self.nodes,
            *devices,
        ]

    @property
    def current(self) -> bool:
        """Whether the essential kinds are being watched right now. If not, silence means nothing."""
        return all(informer.connected for informer in self.essential)

    async def synced(self) -> None:
        while not self.complete:
            await next(informer for informer in self.all if not informer.synced.is_set()).synced.wait()

    async def close(self) -> None:
        for watch in self._watches.values():
            watch.cancel()
        await asyncio.gather(*self._watches.values(), return_exceptions=True)
        self._watches.clear()

    def _notify(self, old: object, new: object) -> None:
        for listener in self._listeners:
            listener(old, new)
