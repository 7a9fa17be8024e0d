"""Each node's state, from what is held against it and against the others."""

import math
from collections.abc import Collection, Mapping

from tutti.model.node_health import NodeHealthStatus, NodeState
from tutti.model.raw import format_time
from tutti.model.updates import updated
from tutti.policy.node_health import strikes


def judged(
    records: Mapping[str, NodeHealthStatus], peers: Collection[str], percent: float, now: float, lead: float
) -> dict[str, NodeHealthStatus]:
    """The records of the `peers`, each with its state. Maintenance begins `lead` seconds before its time."""
    records = {name: record for name, record in records.items() if name in peers}
    # A small cluster may avoid one node, unless that is all it has.
    cap = min(max(math.floor(len(peers) * percent / 100), percent > 0), len(peers) - 1)
    faulty = sum(bool(record.faults) for record in records.values())
    scores = {
        name: strikes.score(record.strikes, now) for name, record in records.items() if not record.faults
    }
    worst = sorted(scores, key=lambda name: (-scores[name], name))[:cap]
    suspects = {name for name in worst if scores[name] >= strikes.SUSPECT_SCORE}

    def state_of(name: str, record: NodeHealthStatus) -> tuple[NodeState, str]:
        at, faults = record.maintenance_at, ", ".join(record.faults)
        announced = f"maintenance is announced for {format_time(at)}" if at else "maintenance is announced"
        if faults and faulty <= cap:
            return NodeState.FAULTY, faults
        if at is not None and now >= at - lead:
            return NodeState.MAINTENANCE, announced
        if faults:
            return NodeState.SUSPECT, f"{faults}, but too many nodes report a fault for all to be avoided"
        if text := record.unreadable_maintenance:
            examples = "2027-03-01, 2027-03-01T0600Z or seconds since 1970"
            return NodeState.SUSPECT, f"the time in {text} cannot be read, so no gang moves; write {examples}"
        if at is not None or record.down:
            return NodeState.SUSPECT, "it is not ready" if record.down else announced
        return NodeState.SUSPECT if name in suspects else NodeState.HEALTHY, strikes.describe(record.strikes)

    states = {name: state_of(name, record) for name, record in records.items()}
    return {name: updated(records[name], state=state, message=why) for name, (state, why) in states.items()}
