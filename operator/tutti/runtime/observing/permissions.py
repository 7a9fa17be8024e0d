"""What an observer may do. The chart's roles for `mode: observe` are generated from this."""

from typing import cast

from tutti.cluster.client import Client
from tutti.cluster.informers import Informers
from tutti.cluster.lease import OBSERVER_LEASE_NAME
from tutti.cluster.workloads.adapter import rule
from tutti.cluster.workloads.catalog import ADAPTERS, GROUP_ADAPTERS
from tutti.model.raw import Json
from tutti.model.resources import LEASES, MUTATING_WEBHOOKS
from tutti.runtime.install.permissions import READ, history_rules, merged
from tutti.runtime.webhooks.registration import NAME


def cluster_rules() -> list[Json]:
    followed = [
        *(informer.resource for informer in Informers(cast(Client, None)).all),
        *(adapter.resource for adapter in ADAPTERS if not adapter.delegate),
        *(adapter.resources[0] for adapter in GROUP_ADAPTERS),
    ]
    # They show whether a Tutti admits gangs.
    webhooks = rule(MUTATING_WEBHOOKS, "get") | {"resourceNames": [NAME]}
    return merged([*(rule(resource, *READ) for resource in followed), *history_rules(), webhooks])


def namespace_rules() -> list[Json]:
    return [rule(LEASES, "get", "create", "update") | {"resourceNames": [OBSERVER_LEASE_NAME]}]
