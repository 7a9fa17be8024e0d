"""Gets a command's records: the stored ones, brought up to date by the PodGroups that exist."""

from collections.abc import Callable, Iterable

from tutti.cluster.client import Client
from tutti.cluster.history.reading import read
from tutti.model.group import PodGroup
from tutti.model.history.records import Found, R, Selection
from tutti.model.resources import POD_GROUPS


async def find_records(
    client: Client,
    kind: type[R],
    selection: Selection,
    records_of: Callable[[PodGroup], Iterable[R]],
    *,
    summary: bool = False,
) -> Found[R]:
    groups = map(PodGroup.from_json, await client.items(POD_GROUPS, selection.namespace))
    live = [record for group in groups for record in records_of(group)]
    return await read(client, kind, selection, live, summary=summary)
