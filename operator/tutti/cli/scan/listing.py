"""One listing of what an observer follows, as far as the user's rights go."""

import asyncio
from dataclasses import dataclass
from typing import Any

from tutti.cli.capacity.snapshot import load_kind
from tutti.cli.common import Problem
from tutti.cluster.client import Client
from tutti.cluster.informer import Informer
from tutti.model.resources import CLAIMS, POD_GROUPS
from tutti.model.wording import some
from tutti.runtime.observing.informers import observing_informers


@dataclass(frozen=True)
class Listing:
    values: list[Any]
    whole: bool
    """Everything that a decision rests on was listed in the whole cluster."""
    gaps: list[str]
    """What could not be listed, and what the answer therefore lacks."""


async def list_cluster(client: Client, namespace: str | None) -> Listing:
    informers, discovery = observing_informers(client)
    fixed = set(informers.all)
    await discovery.refresh()
    await informers.server_version.load(client)
    denied = await _not_listed(client, informers.all)
    unseen = denied
    if namespace:
        for informer in denied:
            informer.namespace = namespace
        unseen = await _not_listed(client, denied)
    where = f"in namespace {namespace}" if namespace else "cluster-wide"
    if informers.pods in unseen:
        fix = "ask an administrator for that right" if namespace else "scan one namespace with -n"
        raise Problem(f"you may not list pods {where}", fix)
    gaps = []
    if kinds := _names([each for each in unseen if each not in fixed or each.resource == POD_GROUPS]):
        gaps.append(f"You may not list {kinds} {where}, so their gangs may be missing or of the wrong size.")
    if any(each.resource == CLAIMS for each in unseen):
        gaps.append(f"You may not list resourceclaims {where}, so GPUs held through DRA are not counted.")
    if kinds := _names([each for each in denied if each in fixed]):
        gaps.append(f"You may not list {kinds} cluster-wide, so what Tutti would have decided is left out.")
    return Listing(informers.values(), not fixed.intersection(denied), gaps)


async def _not_listed(client: Client, informers: list[Informer[Any]]) -> list[Informer[Any]]:
    allowed = await asyncio.gather(*(load_kind(client, informer) for informer in informers))
    return [informer for informer, listed in zip(informers, allowed, strict=True) if not listed]


def _names(informers: list[Informer[Any]]) -> str:
    return some([".".join(filter(None, (i.resource.plural, i.resource.group))) for i in informers], 3)
