"""Runs the checks, and prints what they found."""

import asyncio
from collections import Counter
from collections.abc import Callable

from tutti.cli.common import Format
from tutti.cli.doctor import autoscaling, installation, quotas, surroundings
from tutti.cli.doctor.findings import Finding, Findings, Level, collect
from tutti.cli.doctor.trial import Trial, run_trial
from tutti.cli.matrix.view import show_cases
from tutti.cli.output import Piece, emit, heading, note, say, table
from tutti.cluster.client import Client
from tutti.model.wording import plural

CHECKS: dict[str, Callable[[Client], Findings]] = {
    "kubernetes": surroundings.kubernetes,
    "devices": surroundings.devices,
    "crds": installation.crds,
    "operator": installation.operator,
    "webhooks": installation.webhooks,
    "fence": installation.fence,
    "operator-rights": installation.operator_rights,
    "your-rights": installation.own_rights,
    "priorities": surroundings.priorities,
    "quotas": quotas.quotas,
    "autoscaling": autoscaling.autoscaling,
    "schedulers": surroundings.other_schedulers,
}
_STYLES = {
    Level.OK: "green",
    Level.NOTE: "cyan",
    Level.UNKNOWN: "dim",
    Level.WARNING: "yellow",
    Level.FAILED: "red",
}


async def run(client: Client, namespace: str | None, trial: Trial | None, output: Format | None) -> bool:
    """Run the checks and print the findings. Returns whether none failed."""
    client.namespace = namespace or client.namespace
    await client.call("GET", "/api")
    results = await asyncio.gather(*(collect(check(client)) for check in CHECKS.values()))
    found = [(name, finding) for name, findings in zip(CHECKS, results, strict=True) for finding in findings]
    healthy = all(finding.level is not Level.FAILED for _, finding in found)
    if not output:
        _show(found)
    if trial and not healthy:
        note("The four cases were not run. Mend what failed first.")
    cases = await run_trial(client, trial) if trial and healthy else []
    faults = [case for case in cases if case.fault]
    if output:
        findings = [{"check": name, **vars(finding)} for name, finding in found]
        matrix = [case.to_json() for case in cases] or None
        emit({"healthy": healthy and not faults, "findings": findings, "matrix": matrix}, output)
    elif cases:
        heading("The same job on plain Kubernetes and with Tutti")
        show_cases(cases)
        for case in faults:
            say(("failed ", "red"), f"{case.name}: {case.fault}")
    return healthy and not faults


def _show(found: list[tuple[str, Finding]]) -> None:
    rows: list[list[Piece]] = []
    for name, finding in found:
        rows.append([(finding.level, _STYLES[finding.level]), name, finding.text])
        if finding.fix:
            rows.append(["", "", f"Fix: {finding.fix}" if finding.level is not Level.NOTE else finding.fix])
    table((), rows)
    counts = Counter(finding.level for _, finding in found)
    unknown = f", {counts[Level.UNKNOWN]} not checked" if counts[Level.UNKNOWN] else ""
    say()
    say(f"{counts[Level.FAILED]} failed, {plural(counts[Level.WARNING], 'warning')}{unknown}.")
