"""Gets a gang's evidence: the saved attempts, and the current one as it stands."""

from collections.abc import Callable

from tutti.cli.common import NoSuchGang, find_group
from tutti.cli.gangs.evidence_bundle import assemble
from tutti.cluster.client import ApiError, Client
from tutti.cluster.evidence.store import collect_evidence, find_deleted, load_evidence
from tutti.model import names
from tutti.model.group import PodGroup
from tutti.model.pods import Pod
from tutti.model.raw import Json
from tutti.model.resources import PODS
from tutti.policy.world import World


async def gather(client: Client, name: str, namespace: str | None, warn: Callable[[str], None]) -> Json:
    """The bundle. `warn` is told of each part that is left out."""
    group, deleted = await _find(client, name, namespace)
    records = await load_evidence(client, group, lambda text: warn(f"{text}, and is left out"))
    if not deleted and all(record["attempt"] != group.status.attempt for record in records):
        records += await _current_attempt(client, group, warn)
    return assemble(group, records, await client.get("/version") or {}) | {"deleted": deleted}


async def _find(client: Client, name: str, namespace: str | None) -> tuple[PodGroup, bool]:
    """The gang, and whether it has been deleted."""
    its_namespace, _, its_name = name.rpartition("/")
    try:
        return await find_group(client, name, namespace), False
    except NoSuchGang:
        if group := await find_deleted(client, its_name, its_namespace or namespace):
            return group, True
        raise


async def _current_attempt(client: Client, group: PodGroup, warn: Callable[[str], None]) -> list[Json]:
    try:
        found = await client.items(PODS, group.namespace, labelSelector=f"{names.POD_GROUP}={group.name}")
    except ApiError as error:
        if error.status != 403:
            raise
        warn("you may not list pods here, so the current attempt is left out")
        return []
    gang = World.of([group, *map(Pod.from_json, found)]).gangs[group.uid]
    return [{**await collect_evidence(client, gang, (), {}), "live": True}] if gang.pods else []
