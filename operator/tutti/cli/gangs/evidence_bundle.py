"""A gang's evidence as a directory of files, and as a summary for people."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from tutti import __version__
from tutti.cli.common import Problem
from tutti.cli.gangs.progress import telemetry_facts
from tutti.cli.output import clean, columns
from tutti.cluster.evidence.collect import FORMAT
from tutti.cluster.evidence.redaction import redact
from tutti.cluster.evidence.store import LISTS
from tutti.model.gang_status import PodGroupStatus
from tutti.model.group import PodGroup
from tutti.model.history.status import Action
from tutti.model.raw import Json, format_time
from tutti.model.wording import plural, some

SHOWN = 16


def assemble(group: PodGroup, records: list[Json], server_version: Json) -> Json:
    identity = {"namespace": group.namespace, "name": group.name, "uid": group.uid}
    return {
        "format": FORMAT,
        "podGroup": redact({**identity, "spec": group.spec.to_json(), "status": group.status.to_json()}),
        "versions": {"kubernetes": server_version.get("gitVersion"), "tutti": __version__},
        "attempts": records,
    }


def save(bundle: Json, directory: Path) -> None:
    files = {"podgroup.json": bundle["podGroup"], "versions.json": bundle["versions"]}
    for record in bundle["attempts"]:
        folder = f"attempt-{record['attempt']}"
        files[f"{folder}/attempt.json"] = {key: value for key, value in record.items() if key not in LISTS}
        files |= {f"{folder}/{key}.json": record[key] for key in LISTS}
    texts = {name: json.dumps(data, indent=2) + "\n" for name, data in files.items()}
    texts["summary.txt"] = summary(bundle)
    taken = [name for name in texts if (directory / name).exists()]
    if taken and _gang_of(directory) != bundle["podGroup"]["uid"]:
        raise Problem(
            f"{directory / taken[0]} exists and is not this gang's evidence", "choose another --dir"
        )
    for name, text in texts.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")


def _gang_of(directory: Path) -> object:
    try:
        return json.loads((directory / "podgroup.json").read_bytes())["uid"]
    except (OSError, ValueError, LookupError, TypeError):
        return None


def summary(bundle: Json) -> str:
    group, versions = bundle["podGroup"], bundle["versions"]
    status = group["status"]
    now = f"{status['phase']} in attempt {status['attempt']}" + _after(": ", status.get("message"))
    lines = [
        f"Gang {group['namespace']}/{group['name']} (UID {group['uid']})",
        "It has been deleted." if bundle.get("deleted") else now,
        f"Kubernetes {versions['kubernetes']}, tutti {versions['tutti']}",
    ]
    for record in bundle["attempts"]:
        lines += ["", *_attempt(record)]
    if not bundle["attempts"]:
        lines += ["", "No attempt has been stopped and the gang has no pods, so there is no more to show."]
    return "".join(clean(line) + "\n" for line in lines)


def _attempt(record: Json) -> Iterator[str]:
    how = "as it stands at" if record.get("live") else "saved at"
    yield f"Attempt {record['attempt']}, {how} {record['savedAt']}"
    yield from _verdict(record)
    missing = [member for member in record["members"] if not member.get("member")]
    yield f"  Pods: {record['podCount']}" + _after("; driver versions: ", _driver_versions(record))
    yield from _table("Not members", missing, "name", "role", "node", "phase", "qosClass", "trouble")
    yield from _table("Devices", record["devices"], "pool", "device", "uuid", "claim")
    yield from _table("Warnings", _warnings(record["events"]), "at", "name", "reason", "message")
    yield from (f"  Note: {gap}" for gap in record["gaps"])


def _warnings(events: list[Json]) -> list[Json]:
    """In order of time, and each once: Tutti posts its own on both the PodGroup and the workload."""
    first: dict[str, Json] = {}
    for event in sorted(events, key=lambda event: str(event.get("at")).rstrip("Z")):
        if event.get("type") == "Warning":
            about = event.get("name") if event.get("kind") in ("Pod", "ResourceClaim") else None
            first.setdefault(str((about, event.get("reason"), event.get("message"))), event)
    return list(first.values())


def _verdict(record: Json) -> Iterator[str]:
    try:
        status = PodGroupStatus.model_validate(record["podGroup"].get("status"))
    except ValidationError:
        return
    if status.release:
        yield f"  Stopped ({status.release.cause}): {status.release.message}"
    for decision in status.history.decisions if status.history else ():
        if decision.action == Action.APPROVED and decision.attempt == record["attempt"]:
            whom = _after(", for ", decision.for_gang)
            yield f"  Approved by {decision.by} at {format_time(decision.at)}{whom}"
    if status.telemetry:
        yield from (f"  {line}" for line in telemetry_facts(status.telemetry))
    for missing in status.shortfall.missing if status.shortfall else ():
        where = f"{plural(missing.count, 'member')} stuck at {missing.stage}"
        yield f"  {where}" + _after(": ", some(missing.pods)) + _after("; ", missing.detail)
    for entry in status.timeline:
        if entry.attempt == record["attempt"]:
            yield f"  {format_time(entry.at)}  {entry.stage}" + _after(", last: ", entry.slowest)


def _driver_versions(record: Json) -> str:
    found = {f"{d.get('driver')} {d['driverVersion']}" for d in record["devices"] if d.get("driverVersion")}
    return some(sorted(found))


def _table(title: str, rows: Sequence[Json], *keys: str) -> Iterator[str]:
    if rows:
        yield f"  {title}:"
        cells = [[str(row.get(key) or "-")[:200] for key in keys] for row in rows[:SHOWN]]
        yield from (line.plain for line in columns([[key.upper() for key in keys], *cells], indent=4))
        if len(rows) > SHOWN:
            yield f"    and {len(rows) - SHOWN} more"


def _after(separator: str, text: object) -> str:
    return f"{separator}{text}" if text else ""
