"""Finds the pods and claims that a ResourceQuota has refused, of which only Events tell.

The API server has no cache of Events, so a watch would cost it work for each one in the cluster. They are
listed instead, and only in namespaces where gangs wait with their pods under a quota.
"""

import asyncio
from collections.abc import Callable

import structlog

from tutti.cluster.client import ApiError
from tutti.cluster.informers import Informers
from tutti.model.phases import Phase
from tutti.model.resource_quotas import QuotaRefusals
from tutti.model.resources import EVENTS

log = structlog.get_logger()

_INTERVAL_SECONDS = 5.0
_REASONS = ("FailedCreate", "FailedResourceClaimCreation")


async def follow_quota_refusals(informers: Informers, on_change: Callable[[object, object], None]) -> None:
    """Report each change of a namespace's `QuotaRefusals`, until cancelled."""
    known: dict[str, QuotaRefusals] = {}
    while True:
        await asyncio.sleep(_INTERVAL_SECONDS)
        wanted = _namespaces_with_waiting_gangs(informers)
        for namespace in sorted(wanted | known.keys()):
            try:
                found = await _refusals_in(informers, namespace) if namespace in wanted else None
            except ApiError as error:
                log.warning("Events cannot be listed", namespace=namespace, cause=error.message)
                continue
            if found != known.get(namespace):
                on_change(known.pop(namespace, None), found)
                known |= {namespace: found} if found else {}


def _namespaces_with_waiting_gangs(informers: Informers) -> set[str]:
    limited = {namespace for namespace, _ in informers.resource_quotas.keys}
    return {
        group.namespace
        for group in (informers.groups.values() if limited else ())
        if group.namespace in limited
        and (
            group.status.quota_yield or (group.status.phase is Phase.PENDING and group.status.members.created)
        )
    }


async def _refusals_in(informers: Informers, namespace: str) -> QuotaRefusals | None:
    events = [
        event
        for reason in _REASONS
        for event in await informers.client.items(EVENTS, namespace, fieldSelector=f"reason={reason}")
    ]
    found = QuotaRefusals.from_events(namespace, events)
    return found if found.refusals else None
