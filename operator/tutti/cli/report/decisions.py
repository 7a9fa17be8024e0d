"""`tutti history`: decisions in order, as sentences and as data."""

from msgspec.structs import asdict
from pydantic.alias_generators import to_camel

from tutti.cli.output import age, say, table
from tutti.model.history.records import DecisionRecord, Found
from tutti.model.raw import Json, format_time


def in_order(records: list[DecisionRecord]) -> list[DecisionRecord]:
    return sorted(records, key=lambda record: (record.at, record.number, record.namespace, record.gang))


def describe(record: DecisionRecord) -> str:
    """What a decision's fields say, beyond its action."""
    headline = [record.cause, record.for_gang and f"for {record.for_gang}"]
    if record.by:
        headline.append(f"{'approved ' * (record.action == 'Evicted')}by {record.by}")
    sentences = (
        " ".join(filter(None, headline)),
        record.message,
        record.rule and f"Rule: {record.rule}",
        record.lost_gpu_seconds and f"Lost {record.lost_gpu_seconds:,.0f} GPU-seconds of work",
        record.recovery_seconds and f"{age(record.recovery_seconds)} after the interruption",
    )
    return ". ".join(str(sentence).rstrip(".") for sentence in sentences if sentence)


def show(found: Found[DecisionRecord], subject: str) -> None:
    rows = [
        [
            format_time(each.at),
            f"{each.namespace}/{each.gang}",
            str(each.attempt),
            each.action,
            describe(each),
        ]
        for each in in_order(found.records)
    ]
    if rows:
        table(["TIME", "GANG", "ATTEMPT", "DECISION", "DETAIL"], rows, right="ATTEMPT")
    else:
        say(f"No decisions about {subject} in this period.")


def as_data(found: Found[DecisionRecord]) -> Json:
    decisions = [
        {to_camel(key): value for key, value in asdict(record).items() if value != ""}
        | {"at": format_time(record.at, precise=True)}
        for record in in_order(found.records)
    ]
    return {"complete": not found.gaps, "note": " ".join(found.gaps), "decisions": decisions}
