"""What an observer follows. It needs none of Tutti's CRDs."""

from functools import partial

from tutti.cluster.client import Client
from tutti.cluster.informer import Informer
from tutti.cluster.informers import Informers
from tutti.cluster.served import OptionalInformer
from tutti.cluster.workloads import observed
from tutti.cluster.workloads.catalog import ADAPTERS, GROUP_ADAPTERS
from tutti.model.raw import Resource
from tutti.model.resources import CLAIMS, POD_GROUPS
from tutti.runtime.discovery import Factories, WorkloadDiscovery


def observing_informers(client: Client) -> tuple[Informers, WorkloadDiscovery]:
    informers = Informers(client)
    informers.pods.parse = observed.read_pod
    for informer in list(informers.all):
        may_be_absent = informer.resource.group in (POD_GROUPS.group, CLAIMS.group)
        if may_be_absent and not isinstance(informer, OptionalInformer):
            informers.remove(informer)
            informers.add(OptionalInformer([informer.resource], informer.parse))
    return informers, WorkloadDiscovery(informers, _all_workloads)


def _all_workloads(served: set[Resource]) -> Factories:
    # A kind with a delegate is found as that delegate, which has its name and its pod templates.
    factories: Factories = {
        adapter.resource: partial(Informer, adapter.resource, partial(observed.read_workload, adapter))
        for adapter in ADAPTERS
        if adapter.resource in served and not adapter.delegate
    }
    for adapter in GROUP_ADAPTERS:
        if resource := next((r for r in adapter.resources if r in served), None):
            factories[resource] = partial(Informer, resource, partial(observed.read_group, adapter))
    return factories
