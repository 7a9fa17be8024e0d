"""What the simulator found about a gang that waits, for `explain` and `fit`."""

from collections.abc import Iterator

from tutti.cli.blocks import Block, Bullet, Heading, Line, Table
from tutti.cli.output import Piece, age, cut
from tutti.fit.reports.funnel import RoleFunnel
from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.phases import Reason
from tutti.model.raw import Json, format_time
from tutti.model.wording import agreeing, plural, some
from tutti.policy.explaining.analysis import Analysis
from tutti.policy.explaining.holders import Holder
from tutti.policy.explaining.what_if import Suggestion
from tutti.policy.scheduling.amounts import label
from tutti.policy.world import World

HOLDERS_SHOWN = 8
LONGEST_CONSTRAINT = 96


def analysis_blocks(world: World, analysis: Analysis, now: float) -> Iterator[Block]:
    for role in analysis.roles:
        yield from _funnel(role)
    if analysis.forecast.evictions:
        yield Heading("At the expense of")
        for uid, notice in analysis.forecast.evictions.items():
            victim = world.gangs[uid]
            what = plural(len(notice.pods), "surplus pod") if notice.pods else "all of it"
            when = (
                f"within {age(notice.evict_at - now)}"
                if notice.evict_at is not None
                else "only if its queue allows"
            )
            yield Line(f"  {victim.key}: {what}, {when}. {notice.rule}")
    if analysis.holders:
        yield Heading("Running in its queue" if analysis.has_room else "What it needs is held by")
        rows = [_holder_row(holder, now) for holder in analysis.holders[:HOLDERS_SHOWN]]
        yield Table(("JOB", "PODS", "GPUS", "QUEUE", "EXPECTED END"), rows, right="PODS GPUS")
        if len(analysis.holders) > HOLDERS_SHOWN:
            yield Line(f"  ... and {len(analysis.holders) - HOLDERS_SHOWN} more; -o json lists them all.")
    yield from _suggestions(analysis, now)


def estimate_blocks(start: float | None, now: float) -> Iterator[Block]:
    if start is not None and start > now:
        when = f"{format_time(start)}, in {age(start - now)}"
        yield Line(f"It should start by {when}, if gangs run as long as they say and no others arrive.")


def _funnel(role: RoleFunnel) -> Iterator[Block]:
    who = f"Role {role.role}" if role.role else "Its pods"
    yield Heading(f"{who}: room for {_room(role)} of {role.pods}")
    rows: list[list[Piece]] = []
    for noun, steps in (("nodes", role.nodes), ("devices", role.devices)):
        for step in steps:
            removed: Piece = (str(step.removed), "yellow") if step.removed else "-"
            rows.append(
                [
                    noun if step is steps[0] else "",
                    cut(step.constraint, LONGEST_CONSTRAINT),
                    removed,
                    str(step.left),
                ]
            )
    yield Table(("", "CONSTRAINT", "REMOVED", "LEFT"), rows, right="REMOVED LEFT")


def _room(role: RoleFunnel) -> int:
    return min(role.fitting, role.pods) if role.nodes[-1].left else 0


def _holder_row(holder: Holder, now: float) -> list[Piece]:
    name = holder.key if holder.gang else f"{holder.key} ({holder.kind})"
    queue = holder.queue or "-"
    return [name, str(len(holder.pods)), f"{round(holder.gpus, 2):g}", queue, _when(holder.ends_at, now)]


def _when(at: float | None, now: float) -> str:
    if at is None:
        return "unknown"
    return f"in {age(at - now)}" if at > now else f"{age(now - at)} overdue"


def _expectation(at: float | None, now: float) -> str:
    if at is None:
        return ""
    return f", which is expected {_when(at, now)}" if at > now else f", which is {_when(at, now)}"


def _suggestions(analysis: Analysis, now: float) -> Iterator[Block]:
    starting = [each for each in analysis.suggestions if each.starts]
    if starting:
        yield Heading("It would start with any one of these changes (each was simulated)")
    for each in starting:
        yield Bullet(_sentence(each, analysis.gang, now))
    if others := [each for each in analysis.suggestions if not each.starts]:
        wait = analysis.forecast.wait
        gain = "It would get further" if wait and wait.reason is Reason.RESERVED else "Its pods would fit"
        yield Heading(f"{gain}, but it would still wait, with one of these")
    for each in others:
        yield Bullet(
            _sentence(each, analysis.gang, now),
            (f" Then: {each.then.message}" if each.then else "", "dim"),
        )
    if analysis.fitting is not None and not analysis.suggestions:
        yield Line()
        yield Line("No single change was found that would start it.")


# The suggestions that set one field: what is then so, the annotation, the field and its value.
_EDITS = {
    "LooserTopology": (
        "Its topology is preferred, not required",
        "topology-preferred",
        "topology.preferred",
        "{label}",
    ),
    "MixedModels": (
        "Its pods may have GPUs of different models",
        "device-models",
        "deviceModels",
        "PreferSame",
    ),
    "Preemptible": ("It is preemptible, so that it may borrow", "preemptible", "preemptible", "true"),
    "PreemptibleForReservation": (
        "It is preemptible, so that it can be evicted for the Reservation",
        "preemptible",
        "preemptible",
        "true",
    ),
    "ShorterDuration": (
        "It ends within {duration}, before the Reservation starts",
        "expected-duration",
        "expectedDuration",
        "{duration}",
    ),
    "OtherQueue": ("It is in queue {queue}", "queue", "queue", "{queue}"),
}
# The suggestions whose facts need no wording.
_PLAIN = {
    "NoSegments": "It has no segments that must each lie within one {label}.",
    "DropNodeSelector": "Its pods have no nodeSelector on {label}.",
    "AdmitNamespace": "The namespaceSelector of queue {queue} matches namespace {namespace}.",
}


# The suggestions that edit the gang's queue, and maybe its ancestors too.
_QUEUE_EDITS = {
    "HigherLimit": "{queue} has a limit of {limit}{on}",
    "HigherGuarantee": "{queue} is guaranteed {guaranteed}{on}",
    "HigherBudget": "{queue} has a budget of {gpuHours:.12g} GPU-hours",
    "NoBorrowingWindows": "{queue} has no borrowingWindows",
    "NoParent": "{queue} has no parent",
    "OpenQueue": "{queue} has the state Open",
}


def _worded(facts: Json) -> Json:
    amounts = {
        field: " and ".join(f"{amount} {label(name)}" for name, amount in facts[field].items())
        for field in facts.keys() & {"limit", "guaranteed"}
    }
    return facts | amounts | {"on": f" on the flavor {facts['flavor']}" if "flavor" in facts else ""}


def _setting(gang: Gang, annotation: str, field: str, value: object) -> str:
    derived = gang.workload and not gang.workload.adopted
    return f'{names.PREFIX}{annotation}: "{value}"' if derived else f"spec.{field}: {value}"


def _sentence(suggestion: Suggestion, gang: Gang, now: float) -> str:
    facts = suggestion.facts
    if suggestion.kind in _EDITS:
        words, annotation, field, value = (text.format_map(facts) for text in _EDITS[suggestion.kind])
        return f"{words} ({_setting(gang, annotation, field, value)})."
    match suggestion.kind:
        case "JobsEnd":
            when = _expectation(facts["expectedAt"], now)
            return f"{some(facts['jobs'], 6)} {'ends' if len(facts['jobs']) == 1 else 'all end'}{when}."
        case "LowerMinimum":
            minimum, roles = (
                facts["minMember"],
                ",".join(f"{r}={n}" for r, n in facts["roleMinimums"].items()),
            )
            also = f", with the role minimums {roles}" if roles else ""
            return f"Its minimum is {minimum} ({_setting(gang, 'min-member', 'minMember', minimum)}){also}."
        case "MoreNodes":
            nodes = f"{plural(facts['nodes'], 'more node')} like {facts['like']}"
            nodes += f", with {facts['within']}" if facts["within"] else ""
            if any(count % 1 for count in facts["gpus"].values()):
                return f"The cluster has {nodes}."  # Nobody can add 0.57 of a MIG profile.
            gpus = " and ".join(f"{count:g} more {model}" for model, count in facts["gpus"].items())
            return f"The cluster has {gpus} GPUs ({nodes})." if gpus else f"The cluster has {nodes}."
        case "SmallerSegments":
            size, derived = facts["size"], gang.workload and not gang.workload.adopted
            value = f"{facts['label']}={size}" if derived else size
            setting = _setting(gang, "topology-segment", "topology.segment.size", value)
            return f"Its segments have {size} pods ({setting})."
        case kind if kind in _QUEUE_EDITS:
            clauses = (
                _QUEUE_EDITS[kind].format_map(_worded(each)) for each in (facts, *facts.get("also", ()))
            )
            return f"Queue {', and queue '.join(clauses)}."
        case "ShorterMinRuntime":
            return f"The minRuntime of queue {some(facts['queues'])} is at most {facts['minRuntime']}."
        case "PriorityGrant":
            return f"A PriorityGrant on queue {facts['queue']} lifts its ceiling to {facts['maxPriority']}."
        case "Tolerate":
            return f"Its pods tolerate {' and '.join(facts['taints'])}."
        case "Uncordon":
            return f"{some(facts['nodes'])} {agreeing(len(facts['nodes']), 'are uncordoned')}."
        case "JoinReservation":
            return f"Queue {facts['queue']} is among the queues of Reservation {some(facts['reservations'])}."
        case "ReservationEnds":
            return f"Reservation {some(facts['reservations'])} is over, {_when(facts['expectedAt'], now)}."
    return _PLAIN[suggestion.kind].format_map(facts)


def analysis_data(world: World, analysis: Analysis) -> Json:
    wait = analysis.forecast.wait

    def stamp(at: float | None) -> str | None:
        return None if at is None else format_time(at)

    def steps(role: RoleFunnel, part: str) -> list[Json]:
        return [
            {"constraint": s.constraint, "removed": s.removed, "left": s.left} for s in getattr(role, part)
        ]

    return {
        "starts": analysis.starts,
        "reason": wait.reason if wait else None,
        "message": wait.message if wait else None,
        "estimatedStart": stamp(analysis.forecast.estimated_start),
        "needed": analysis.needed,
        "fitting": analysis.fitting,
        "roles": [
            {
                "role": r.role,
                "pods": r.pods,
                "fitting": _room(r),
                "nodes": steps(r, "nodes"),
                "devices": steps(r, "devices"),
            }
            for r in analysis.roles
        ],
        "holders": [
            {
                "job": h.key,
                "kind": h.kind,
                "pods": len(h.pods),
                "gpus": h.gpus,
                "expectedEnd": stamp(h.ends_at),
            }
            for h in analysis.holders
        ],
        "evictions": [
            {
                "gang": world.gangs[uid].key,
                "cause": n.cause,
                "pods": n.pods,
                "evictAt": stamp(n.evict_at),
                "rule": n.rule,
            }
            for uid, n in analysis.forecast.evictions.items()
        ],
        "suggestions": [
            {
                "kind": each.kind,
                "starts": each.starts,
                "thenWaitsFor": each.then.reason if each.then else None,
            }
            | {key: stamp(value) if key == "expectedAt" else value for key, value in each.facts.items()}
            for each in analysis.suggestions
        ],
    }
