"""`tutti fit`: runs the scheduler on a manifest's gangs, in a copy of the cluster or on a fleet."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from tutti.cli.blocks import show_blocks
from tutti.cli.capacity.advice import analysis_blocks, analysis_data, estimate_blocks
from tutti.cli.capacity.delegates import stored_sources
from tutti.cli.capacity.manifests import (
    Files,
    GangName,
    Manifests,
    documents_in,
    interpret,
    read_manifests,
    value_of,
)
from tutti.cli.capacity.snapshot import ADMISSION_KINDS, PartialView, load_view
from tutti.cli.commands.sandbox import load_fleet
from tutti.cli.common import Format, Problem
from tutti.cli.output import emit, heading, note, say, table
from tutti.cluster.client import Client
from tutti.model import names
from tutti.model.claims import ClaimTemplate
from tutti.model.declared_features import FEATURES
from tutti.model.devices import DeviceClass, Slice
from tutti.model.fleet import fleet_objects
from tutti.model.gang_spec import PodGroupSpec
from tutti.model.group import PodGroup
from tutti.model.namespaces import Namespace
from tutti.model.placement import Assignment
from tutti.model.pod_defaults import LimitRange, PodDefaults, RuntimeClass
from tutti.model.pods import Pod
from tutti.model.priorities import PriorityClass
from tutti.model.quantity import UNIT
from tutti.model.queue import Queue
from tutti.model.raw import Json
from tutti.model.reservation import Reservation
from tutti.model.resource_quotas import ResourceQuota
from tutti.model.volumes import VolumeClaim
from tutti.model.wording import plural, some
from tutti.model.workload import GangPlan
from tutti.policy.explaining.analysis import Analysis
from tutti.policy.explaining.submission import Submitter, judge_in_order
from tutti.policy.scheduling.forecast import Forecast
from tutti.policy.world import World

MAX_GANGS = 500
NODES_SHOWN = 16
# Applying the file would change these. Claims, nodes and the like keep the state that they have.
_REPLACED = (
    ClaimTemplate,
    DeviceClass,
    LimitRange,
    PriorityClass,
    Queue,
    Reservation,
    ResourceQuota,
    RuntimeClass,
)


@dataclass(frozen=True)
class Question:
    sources: Sequence[str]
    namespace: str | None
    output: Format | None


async def in_cluster(client: Client, question: Question) -> bool:
    files, namespace = read_manifests(question.sources), question.namespace or client.namespace
    stored = await stored_sources(client, documents_in(files), namespace)
    manifests = _interpret(question, files, namespace, stored)
    try:
        view = await load_view(client)
        view.require_complete(manifests.pods)
    except PartialView as partial:
        raise Problem(partial.cause, "ask for that right, or describe the nodes with --fleet") from partial
    if unseen := sorted(kind.plural for kind in view.denied & ADMISSION_KINDS):
        note(f"Left out, as you may not list them cluster-wide: {some(unseen)}.")
    return _answer(_merged(view.values, manifests.others), manifests, question.output)


def in_fleet(fleet: str, question: Question) -> bool:
    if fleet == "-" and fleet in question.sources:
        raise Problem("standard input can be only one of the files")
    manifests = _interpret(question, read_manifests(question.sources), question.namespace or "default", [])
    values = [value_of(raw) for raw in fleet_objects(load_fleet(fleet), features=FEATURES)]
    templates = [value for value in values if isinstance(value, ClaimTemplate)]
    namespaces = {pod.namespace for pod in manifests.pods} - {"default"}
    values += [replace(each, namespace=namespace) for each in templates for namespace in namespaces]
    runtimes = [RuntimeClass(name, {}, {}) for name in {pod.runtime_class for pod in manifests.pods} - {""}]
    values = _merged([*values, *runtimes], manifests.others)
    return _answer(values, manifests, question.output, imagined=True)


def _interpret(question: Question, files: Files, namespace: str, stored: list[Json]) -> Manifests:
    return interpret(files, namespace, strict_namespace=bool(question.namespace), stored=stored)


def _merged(stored: list[Any], from_file: list[Any]) -> list[Any]:
    def key(value: Any) -> object:
        return type(value), getattr(value, "namespace", ""), getattr(value, "name", id(value))

    merged = {key(value): value for value in stored}
    for value in from_file:
        if isinstance(value, _REPLACED) or key(value) not in merged:
            merged[key(value)] = value
    return list(merged.values())


def _answer(values: list[Any], manifests: Manifests, output: Format | None, imagined: bool = False) -> bool:
    now = time.time()
    world = World.of(_with_namespaces(values, manifests))
    new = list(_submitted(values, manifests, world.pod_defaults, now))
    if sum(isinstance(value, PodGroup) for value in new) > MAX_GANGS:
        raise Problem(f"{manifests.source} makes more than {MAX_GANGS} gangs", "split it")
    if imagined:
        new, assumed = _taken_for_granted(values, new)
        values += assumed
        for value in assumed:
            world.update(None, value)
    _require_priority_classes(values, manifests)
    if manifests.ignored:
        note(f"Left out, as Tutti does not place them: {some(manifests.ignored)}.")
    for queue in (value for value in manifests.others if isinstance(value, Queue)):
        for problem in queue.spec.name_problems():
            note(f"Queue {queue.name}: {problem}.")
    if gates := {gate for pod in manifests.pods for gate in pod.gates} - {names.GATE}:
        note(f"Judged as if these scheduling gates were lifted: {some(sorted(gates))}.")
    analyses = judge_in_order(world, [value for value in values if isinstance(value, Slice)], new, now)
    starts = all(analysis.starts for analysis in analyses)
    if output:
        emit({"starts": starts, "gangs": [_data(world, analysis) for analysis in analyses]}, output)
        return starts
    for index, analysis in enumerate(analyses):
        if index:
            say()
        _show(world, analysis, now)
    return starts


def _with_namespaces(values: list[Any], manifests: Manifests) -> list[Any]:
    """Add the manifests' namespaces, labelled with their names as the API server would, for selectors."""
    labels: dict[str, dict[str, str]] = {pod.namespace: {} for pod in manifests.pods}
    labels |= {value.name: value.labels for value in values if isinstance(value, Namespace)}
    spaces = [Namespace(name, own | {"kubernetes.io/metadata.name": name}) for name, own in labels.items()]
    return [*spaces, *(value for value in values if not isinstance(value, Namespace))]


def _submitted(
    values: list[Any], manifests: Manifests, defaults: PodDefaults, now: float
) -> Iterator[object]:
    stored = {(v.namespace, v.name): v for v in values if isinstance(v, PodGroup)}
    taken = {*stored, *((v.namespace, v.gang) for v in values if isinstance(v, Pod))}
    templates = {(v.namespace, v.name): v for v in values if isinstance(v, ClaimTemplate)}
    submitter = Submitter(templates, defaults, now)

    def unused(namespace: str, name: str) -> str:
        if (namespace, name) in taken:
            note(f"The name {namespace}/{name} is in use, so the file is judged as one more job.")
        while (namespace, name) in taken:
            name += "-new"
        taken.add((namespace, name))
        return name

    for workload in manifests.workloads:
        if workload.suspended:
            note(f"{workload.ref.kind} {workload.ref.name} is suspended, and is judged as if it were not.")
        plans = tuple(replace(plan, name=unused(workload.namespace, plan.name)) for plan in workload.gangs)
        yield from submitter.workload(replace(workload, gangs=plans, suspended=False))
    for (namespace, name), pods in manifests.members.items():
        spec = _spec_of((namespace, name), pods, manifests, stored)
        name = name or (pods[0].name if len(pods) == 1 else "pods")
        yield from submitter.gang(namespace, GangPlan(unused(namespace, name), spec, ()), pods)


def _spec_of(
    key: GangName, pods: list[Pod], manifests: Manifests, stored: dict[GangName, PodGroup]
) -> PodGroupSpec:
    if not key[1]:
        return PodGroupSpec(min_member=len(pods))
    if spec := manifests.groups.get(key) or (stored[key].spec if key in stored else None):
        return spec
    raise Problem(
        f"{manifests.source}: pods name the PodGroup {key[1]}, which does not exist", "add it to the file"
    )


def _taken_for_granted(values: list[Any], new: list[Any]) -> tuple[list[object], list[object]]:
    """For a fleet: `new` less its volumes, and stand-ins for the queues and priorities that it names."""
    known = {(type(v), v.name) for v in values if isinstance(v, Queue | PriorityClass)}
    wanted: set[tuple[type, str]] = set()
    kept: list[object] = []
    for value in new:
        if isinstance(value, PodGroup):
            wanted |= {(Queue, value.spec.queue), (PriorityClass, value.spec.priority_class_name or "")}
        elif isinstance(value, Pod):
            wanted |= {(PriorityClass, value.needs.priority_class)}
            wanted |= {(VolumeClaim, volume.name) for volume in value.needs.volumes if not volume.ephemeral}
            value = replace(value, needs=msgspec.structs.replace(value.needs, volumes=()))
        kept.append(value)
    implied = Queue.implied_default()
    missing = [(kind, name) for kind, name in wanted - known - {(Queue, implied.name)} if name]
    if missing:
        listed = sorted(f"{kind.__name__} {name}" for kind, name in missing)
        note(f"Assumed to exist and to set no limit: {some(listed)}.")
    queues = [replace(implied, name=name) for kind, name in missing if kind is Queue]
    return kept, [*queues, *(PriorityClass(name, 0) for kind, name in missing if kind is PriorityClass)]


def _require_priority_classes(values: list[Any], manifests: Manifests) -> None:
    known = {"", *(value.name for value in values if isinstance(value, PriorityClass))}
    if unknown := {pod.needs.priority_class for pod in manifests.pods} - known:
        cause = f"{manifests.source}: there is no PriorityClass {min(unknown)}, so its pods would be refused"
        raise Problem(cause, "see `kubectl get priorityclasses`")


def _show(world: World, analysis: Analysis, now: float) -> None:
    name, expected = (analysis.gang.key, "bold"), analysis.forecast
    if expected.admission is None:
        verdict = "would start after evictions" if _will_evict(expected) else "would wait"
        say(("No: ", "red"), name, f" {verdict}: ", (expected.wait.reason if expected.wait else "", "yellow"))
        say(expected.wait.message if expected.wait else "It is far back in a long line.")
        show_blocks(estimate_blocks(expected.estimated_start, now))
        show_blocks(analysis_blocks(world, analysis, now))
        return
    assignments, gang = expected.admission.placement.assignments, analysis.gang
    by_node: defaultdict[str, list[Assignment]] = defaultdict(list)
    for assignment in assignments:
        by_node[assignment.node].append(assignment)
    where = f"{plural(len(assignments), 'pod')} on {plural(len(by_node), 'node')}"
    say(("Yes: ", "green"), name, f" would start now, with {where}, evicting nobody.")
    if left := len(gang.waiting) - len(assignments):
        say(f"Its other {plural(left, 'pod')} may join as room appears.")
    if later := sum(each.count for each in expected.admission.reserved):
        say(f"Room would be kept for {plural(later, 'pod')} of its later stages.")
    if backfill := expected.admission.backfill:
        say(f"It would pass {backfill.passed}, on the promise of its expected duration.")
    heading("Where")
    rows = [[node, _roles(own), some(_devices(own), 8) or "-"] for node, own in sorted(by_node.items())]
    table(("NODE", "PODS", "DEVICES"), rows[:NODES_SHOWN], indent=2)
    if len(rows) > NODES_SHOWN:
        say(f"  ... and {plural(len(rows) - NODES_SHOWN, 'more node')}; -o json lists them all.")


def _will_evict(expected: Forecast) -> bool:
    return any(notice.evict_at is not None for notice in expected.evictions.values())


def _roles(assignments: list[Assignment]) -> str:
    return ", ".join(
        f"{count} {role}".strip() for role, count in Counter(s.pod.role for s in assignments).items()
    )


def _devices(assignments: list[Assignment]) -> list[str]:
    named = {
        device: None
        for assignment in assignments
        for hold in assignment.claims
        for device in hold.allocation.devices
    }
    counted: Counter[str] = Counter()
    for assignment in assignments:
        counted.update(
            {name: amount // UNIT for name, amount in assignment.pod.needs.requests.items() if "/" in name}
        )
    return [*(device.device for device in named), *(f"{count} {name}" for name, count in counted.items())]


def _data(world: World, analysis: Analysis) -> Json:
    admission, group = analysis.forecast.admission, analysis.gang.group
    placement = [
        {
            "role": assignment.pod.role,
            "node": assignment.node,
            "devices": [str(device) for hold in assignment.claims for device in hold.allocation.devices],
        }
        for assignment in (admission.placement.assignments if admission else ())
    ]
    return {
        "namespace": group.namespace,
        "name": group.name,
        **analysis_data(world, analysis),
        "placement": placement,
    }
