"""The list of gangs: those that wait and why, those that run, and those that have ended."""

from tutti.cli.gangs.listing import reasons, unseen
from tutti.cli.ui.state import Snapshot
from tutti.cli.ui.visit import Page, Visit
from tutti.model.group import PodGroup
from tutti.model.phases import FINISHED, Phase


async def listing(visit: Visit) -> Page:
    return await visit.site.state.read(lambda snapshot: _listing(visit, snapshot))


def _listing(visit: Visit, snapshot: Snapshot) -> Page:
    groups, tree = snapshot.groups, snapshot.world.queue_tree

    def queues_of(group: PodGroup) -> tuple[str, ...]:
        return tree[group.queue].path if group.queue in tree else (group.queue,)

    found = [
        group
        for group in groups
        if visit.allows("namespace", group.namespace)
        and visit.allows("queue", *queues_of(group))
        and visit.allows("phase", group.status.phase)
        and visit.allows("reason", *_reasons(group))
        and visit.finds(group.key, group.queue, group.status.phase, group.status.message, *_reasons(group))
    ]
    ended = [group for group in found if group.status.phase in FINISHED]
    values = {
        "waiting": [group for group in found if group.status.phase is Phase.PENDING],
        "running": sorted(
            (group for group in found if group.status.phase not in (Phase.PENDING, *FINISHED)),
            key=lambda group: not _reasons(group),
        ),
        "ended": sorted(ended, key=lambda group: -(group.status.finished_at or 0)),
        "observed": {uid: finding.source for uid, (finding, _) in snapshot.observed.items()},
        "reasons": _reasons,
        "unseen": any(unseen(group, visit.now) for group in found),
        "all_namespaces": sorted({group.namespace for group in groups}),
        "all_queues": sorted({name for group in groups for name in queues_of(group)}),
        "all_reasons": sorted({reason for group in groups for reason in _reasons(group)}),
        "phases": list(Phase),
    }
    return Page("gangs.html", "Gangs", values)


def _reasons(group: PodGroup) -> list[str]:
    return list(dict.fromkeys([*reasons(group), *["Stalled"] * bool(group.status.stall)]))
