"""Tells workload discovery when a CRD comes, changes or goes."""

from typing import Any

import kopf

from tutti.model.resources import CRDS
from tutti.runtime.handlers.registry import registry


@kopf.on.event(CRDS.group, CRDS.version, CRDS.plural, registry=registry)
async def crd_changed(memo: Any, **_: Any) -> None:
    memo.context.crds_changed()
