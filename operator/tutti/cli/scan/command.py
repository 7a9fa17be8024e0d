"""What `tutti scan` finds, as text or as data."""

import time
from dataclasses import dataclass

from tutti.cli.common import Format, Problem
from tutti.cli.output import Piece, age, emit, heading, note, say, table
from tutti.cli.scan.listing import list_cluster
from tutti.cluster.client import Client
from tutti.model import names
from tutti.model.gang_status import Shortfall
from tutti.model.group import PodGroup
from tutti.model.namespaces import Namespace
from tutti.model.raw import Json, format_time
from tutti.model.wording import plural
from tutti.policy.lifecycle.diagnosis import describe
from tutti.policy.observing.observer import Finding, Observer


@dataclass(frozen=True)
class _Partial:
    """A job that holds GPUs while it is short of pods."""

    finding: Finding
    shortfall: Shortfall
    now: float

    @property
    def gpu_seconds(self) -> float:
        return self.finding.group.status.usage.stranded_gpu_seconds + self.shortfall.gpu_seconds

    def row(self) -> list[Piece]:
        group, status = self.finding.group, self.finding.group.status
        return [
            group.key,
            self.finding.source,
            f"{status.members.running} of {status.members.minimum}",
            f"{round(status.usage.gpus, 2):g}" if status.usage.gpus else "?",
            ("" if self.finding.dated else "up to ") + age(self.now - self.shortfall.since),
            f"{self.gpu_seconds / 3600:.1f}" if status.usage.gpus else "?",
        ]

    def data(self) -> Json:
        finding, status = self.finding, self.finding.group.status
        decision = finding.decision
        return {
            "namespace": finding.group.namespace,
            "name": finding.group.name,
            "kind": finding.source,
            "running": status.members.running,
            "minimum": status.members.minimum,
            "gpus": status.usage.gpus or None,
            "since": format_time(self.shortfall.since),
            "sinceIsProven": finding.dated,
            "gpuSeconds": round(self.gpu_seconds) if status.usage.gpus else None,
            "missing": [each.to_json() for each in self.shortfall.missing],
            "decision": decision and {"reason": decision.reason, "message": decision.message},
            "independence": finding.independence or None,
        }


async def run(client: Client, namespace: str | None, grace_period: str, output: Format | None) -> bool:
    """Returns whether no job is stranded."""
    listing = await list_cluster(client, namespace)
    known = {value.name for value in listing.values if isinstance(value, Namespace)}
    if namespace and known and namespace not in known:
        raise Problem(f"there is no namespace {namespace}", "see `kubectl get namespaces`")
    observer, now = Observer(grace_period, decides=listing.whole), time.time()
    for value in listing.values:
        observer.update(None, value)
    findings = [each for each in observer.look(now).values() if namespace in (None, each.group.namespace)]
    partial = [_Partial(each, short, now) for each in findings if (short := each.group.status.shortfall)]
    partial.sort(key=lambda each: (-each.gpu_seconds, each.finding.group.key))
    stranded = [each for each in partial if each.finding.stranded]
    independent = [each for each in partial if each.finding.independence]
    starting = [each for each in partial if not each.finding.stranded and not each.finding.independence]
    at_risk = [each for each in observer.without_requests() if namespace in (None, each[0].namespace)]
    gaps = listing.gaps + [
        f"{each.ref.kind} {each.namespace}/{each.ref.name} "
        f"is {'read without its annotations' if each.gangs else 'left out'}: {each.problem}."
        for each in observer.problems()
        if namespace in (None, each.namespace)
    ]
    for gap in gaps:
        note(gap)
    if output:
        data = {
            "stranded": [each.data() for each in stranded],
            "withinGracePeriod": [each.data() for each in starting],
            "independent": [each.data() for each in independent],
            "claimsWithoutRequests": [
                {"namespace": g.namespace, "name": g.name, "pods": n} for g, n in at_risk
            ],
            "incomplete": gaps,
        }
        emit(data, output)
    else:
        _show_stranded(stranded, sum(not each.independence for each in findings), namespace)
        _show_others(starting, independent, at_risk)
    return not stranded


_HEADER = ("JOB", "KIND", "RUNNING", "GPUS", "FOR", "GPU-HOURS")
_NUMBERS = "GPUS GPU-HOURS"


def _show_stranded(stranded: list[_Partial], gangs: int, namespace: str | None) -> None:
    where = f"in namespace {namespace}" if namespace else "in the cluster"
    if not stranded:
        say(f"No job is stranded, of {plural(gangs, 'gang')} with GPUs {where}.")
        return
    say((f"Running in part: {len(stranded)} of {plural(gangs, 'gang')} with GPUs {where}.", "red"))
    say()
    table(_HEADER, [each.row() for each in stranded], right=_NUMBERS)
    for each in stranded:
        heading(each.finding.group.key)
        say(f"  Missing: {describe(each.shortfall.missing)}.")
        if decision := each.finding.decision:
            say(f"  {decision.message}")
    say()
    say((f'If a job\'s pods work independently, annotate it with {names.MIN_MEMBER}: "1".', "dim"))


def _show_others(
    starting: list[_Partial], independent: list[_Partial], at_risk: list[tuple[PodGroup, int]]
) -> None:
    if starting:
        heading("Short of pods, and still within the grace period")
        table(_HEADER, [each.row() for each in starting], right=_NUMBERS, indent=2)
    if independent:
        heading("Short of pods, but not counted, as the pods seem to work independently")
        rows = [[*each.row()[:3], each.finding.independence] for each in independent]
        table((*_HEADER[:3], "WHY"), rows, indent=2)
        say((f"  If they need each other, annotate the job with {names.MIN_MEMBER}: all.", "dim"))
    if at_risk:
        heading("Members with claims and no requests, which Volcano starts without their gang")
        table(("JOB", "PODS"), [[group.key, str(count)] for group, count in at_risk], right="PODS", indent=2)
        say(("  Give each a CPU or memory request.", "dim"))
