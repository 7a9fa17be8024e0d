"""Which PriorityGrants cover a gang, and which of them lifts it.

A grant lifts the ceiling of the queue that it names, and of those below that one. The ceilings above it
stay, since whoever granted it may have no say there.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tutti.model.gang import Gang
from tutti.model.priorities import PriorityClass
from tutti.model.priority_grant import Lift, PriorityGrant
from tutti.model.queue import Queue


class GrantIndex:
    def __init__(self) -> None:
        self.by_namespace: defaultdict[str, dict[str, PriorityGrant]] = defaultdict(dict)

    def set(self, grant: PriorityGrant, *, present: bool) -> None:
        grants = self.by_namespace[grant.spec.namespace]
        if present:
            grants[grant.uid] = grant
        else:
            grants.pop(grant.uid, None)
        if not grants:
            del self.by_namespace[grant.spec.namespace]

    def applied_to(self, gang: Gang, path: Sequence[Queue], classes: Mapping[str, PriorityClass]) -> Gang:
        """The gang with its grants. `path` is its queue, that queue's parent, and so on."""
        group, levels = gang.group, [queue.name for queue in path]
        grants = sorted(
            (
                grant
                for grant in self.by_namespace.get(group.namespace, {}).values()
                if grant.spec.queue in levels and grant.names_gang(group.namespace, group.name)
            ),
            key=lambda grant: (grant.spec.expires, grant.name),
        )
        if not grants:
            return gang
        asked = gang.asked_priority(classes)
        usual, lifts = _capped(asked, path), []
        for grant in (grant for grant in grants if grant.active):
            above = path[levels.index(grant.spec.queue) + 1 :]
            if (priority := _capped(min(asked, grant.spec.max_priority), above)) > usual:
                lifts.append(Lift(grant, usual, priority))
        # Of equal ones, that which expires first is used first.
        return replace(
            gang, grants=tuple(grants), lift=max(lifts, key=lambda lift: lift.priority, default=None)
        )


def _capped(priority: int, queues: Sequence[Queue]) -> int:
    return min([priority, *(each.spec.max_priority for each in queues if each.spec.max_priority is not None)])
