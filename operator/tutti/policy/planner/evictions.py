"""Answers requests to evict a member. One that its gang needs is put off, while the gang gets notice.

All requests pass through here in order, so a drain cannot take more than a gang's surplus at once. An answer
never puts a drain off beyond the notice, whatever has become of the gang.
"""

from tutti.model.gang import Gang
from tutti.model.phases import ACTIVE, Cause
from tutti.model.pods import Pod
from tutti.model.raw import format_time
from tutti.policy.lifecycle.maintenance import can_do_without, notice_seconds
from tutti.policy.lifecycle.releasing import CONTROLLER_SECONDS
from tutti.policy.node_health.index import EvictionRequest
from tutti.policy.world import World

# Until its Job has been suspended, an evicted pod would count as one of the Job's failures.
_STOPPING_SECONDS = CONTROLLER_SECONDS + 5
# By then the watch shows a granted eviction, or it has not happened.
_GRANTED_SECONDS = 60.0


class Evictions:
    def __init__(self) -> None:
        self._granted_at: dict[str, float] = {}

    def refusal(self, world: World, gang: Gang, uid: str, now: float) -> str:
        """Why the member may not be evicted yet. Empty if it may."""
        self._granted_at = {key: at for key, at in self._granted_at.items() if at > now - _GRANTED_SECONDS}
        pod = next((pod for pod in gang.placed if pod.uid == uid and pod.node), None)
        if pod is None or _is_protected(world, pod):
            return ""
        if release := gang.status.release:
            stopping = gang.status.stopped and now < release.since + _STOPPING_SECONDS
            return (
                f"Tutti is stopping all of gang {gang.key}, and this pod will go with it" if stopping else ""
            )
        if gang.status.phase not in ACTIVE or can_do_without(gang, {uid, *self._granted_at}):
            self._granted_at[uid] = now
            return ""
        request = world.nodes.evictions.setdefault(uid, EvictionRequest(pod, now))
        given = (each.stop_at for each in gang.status.stop_notices if each.cause is Cause.NODE_MAINTENANCE)
        deadline = min([request.since + notice_seconds(world, gang), *given])
        if now >= deadline + _STOPPING_SECONDS:
            return ""
        return (
            f"gang {gang.key} cannot run without this pod, so all of it has notice to save its work, and "
            f"will leave by {format_time(deadline)}"
        )


def _is_protected(world: World, pod: Pod) -> bool:
    """Whether the API server is going to refuse the eviction itself, so that the gang need not move."""
    budgets = [budget for budget in world.disruption_budgets.values() if budget.covers(pod)]
    return len(budgets) > 1 or any(budget.allowed < 1 for budget in budgets)
