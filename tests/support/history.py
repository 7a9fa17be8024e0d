"""Records of history, made by hand."""

from msgspec.structs import replace

from tutti.model.history.records import DecisionRecord, UsageRecord


def usage(name, start, end, size=1, **fields):
    """A gang that held `size` GPUs for all of this time, and succeeded."""
    about = name, 0, 0, end, "ml", name, "default", "", "", "", 1
    record = UsageRecord(*about, start, start, start, end, size * (end - start), phase="Succeeded")
    return replace(record, **fields)


def decision(name, at, action, number=0, **fields):
    return replace(DecisionRecord(name, number, at, "ml", name, "default", 1, action), **fields)
