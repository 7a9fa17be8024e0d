"""What the simulator found about a gang that waits, for `explain` and `fit`."""

from tutti.cli.output import Piece, age, cut, heading, plural, say, some, table
from tutti.fit.reports.funnel import RoleFunnel
from tutti.model import names
from tutti.model.gang import Gang
from tutti.model.raw import Json, format_time
from tutti.policy.explaining.analysis import Analysis
from tutti.policy.explaining.holders import Holder
from tutti.policy.explaining.what_if import Suggestion
from tutti.policy.scheduling.amounts import label
from tutti.policy.world import World

HOLDERS_SHOWN = 8
LONGEST_CONSTRAINT = 96


def show_analysis(world: World, analysis: Analysis, now: float) -> None:
    for role in analysis.roles:
        _show_funnel(role)
    if analysis.forecast.evictions:
        heading("At the expense of")
        for uid, notice in analysis.forecast.evictions.items():
            victim = world.gangs[uid]
            what = plural(len(notice.pods), "surplus pod") if notice.pods else "all of it"
            when = (
                f"within {age(notice.evict_at - now)}"
                if notice.evict_at is not None
                else "only if its queue allows"
            )
            say(f"  {victim.key}: {what}, {when}. {notice.rule}")
    if analysis.holders:
        heading("Running in its queue" if analysis.has_room else "What it needs is held by")
        rows = [_holder_row(holder, now) for holder in analysis.holders[:HOLDERS_SHOWN]]
        table(("JOB", "PODS", "GPUS", "QUEUE", "EXPECTED END"), rows, right="PODS GPUS", indent=2)
        if len(analysis.holders) > HOLDERS_SHOWN:
            say(f"  ... and {len(analysis.holders) - HOLDERS_SHOWN} more; -o json lists them all.")
    _show_suggestions(analysis, now)


def _show_funnel(role: RoleFunnel) -> None:
    who = f"Role {role.role}" if role.role else "Its pods"
    heading(f"{who}: room for {_room(role)} of {role.pods}")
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
    table(("", "CONSTRAINT", "REMOVED", "LEFT"), rows, right="REMOVED LEFT", indent=2)


def _room(role: RoleFunnel) -> int:
    return min(role.fitting, role.pods) if role.nodes[-1].left else 0


def _holder_row(holder: Holder, now: float) -> list[Piece]:
    name = holder.key if holder.gang else f"{holder.key} ({holder.kind})"
    queue = holder.gang.spec.queue if holder.gang else "-"
    return [name, str(len(holder.pods)), f"{round(holder.gpus, 2):g}", queue, _when(holder.ends_at, now)]


def _when(at: float | None, now: float) -> str:
    if at is None:
        return "unknown"
    return f"in {age(at - now)}" if at > now else f"{age(now - at)} overdue"


def _expectation(at: float | None, now: float) -> str:
    if at is None:
        return ""
    return f", which is expected {_when(at, now)}" if at > now else f", which is {_when(at, now)}"


def _show_suggestions(analysis: Analysis, now: float) -> None:
    starting = [each for each in analysis.suggestions if each.starts]
    if starting:
        heading("It would start with any one of these changes (each was simulated)")
    for each in starting:
        say("  - ", _sentence(each, analysis.gang, now))
    if others := [each for each in analysis.suggestions if not each.starts]:
        heading("Its pods would fit, but it would still wait, with one of these")
    for each in others:
        say(
            "  - ",
            _sentence(each, analysis.gang, now),
            (f" Then: {each.then.message}" if each.then else "", "dim"),
        )
    if analysis.fitting is not None and not analysis.suggestions:
        say()
        say("No single change was found that would start it.")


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
    "OtherQueue": ("It is in queue {queue}", "queue", "queue", "{queue}"),
}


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
        case "HigherLimit":
            limits = " and ".join(f"{amount} {label(name)}" for name, amount in facts["limit"].items())
            return f"Queue {facts['queue']} has a limit of {limits}."
        case "Tolerate":
            return f"Its pods tolerate {' and '.join(facts['taints'])}."
        case "DropNodeSelector":
            return f"Its pods have no nodeSelector on {facts['label']}."
        case "Uncordon":
            return f"{some(facts['nodes'])} {'is' if len(facts['nodes']) == 1 else 'are'} uncordoned."
        case "OpenQueue":
            return f"Queue {facts['queue']} has the state Open."
    return f"The namespaceSelector of queue {facts['queue']} matches namespace {facts['namespace']}."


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
