"""Sentences on a gang's stalls, time limit and GPU telemetry, for `explain` and the evidence."""

from collections.abc import Iterator

from tutti.cli.output import age
from tutti.model.gang_status import PodGroupStatus, Telemetry
from tutti.model.raw import format_time
from tutti.model.wording import plural, some


def progress_facts(status: PodGroupStatus, now: float) -> Iterator[str]:
    if status.stall:
        held = plural(round(status.usage.gpus, 2), "GPU")
        yield f"It has been silent for {age(now - status.stall.since)}, and holds {held}."
    for notice in status.stop_notices:
        yield f"{notice.message} It will be stopped at {format_time(notice.stop_at)}."
    if status.telemetry:
        yield from telemetry_facts(status.telemetry)
    if idle := status.usage.idle_gpu_seconds + status.idle_gpu_seconds_until(now):
        yield f"In all, it has held idle GPUs for {idle / 3600:.2f} GPU-hours."


def telemetry_facts(telemetry: Telemetry) -> Iterator[str]:
    means = (
        ("utilization", telemetry.utilization, "{:.0%}"),
        ("tensor cores", telemetry.tensor_active, "{:.0%}"),
        ("memory activity", telemetry.memory_active, "{:.0%}"),
        ("power", telemetry.power_watts, "{:.0f} W"),
    )
    shown = ", ".join(
        f"{name} {'unknown' if mean is None else form.format(mean)}" for name, mean, form in means
    )
    until = format_time(int(telemetry.at))
    yield f"Means of {plural(telemetry.gpus, 'GPU')} in the 5 minutes to {until}: {shown}."
    if telemetry.idle_gpus:
        yield f"Idle: {plural(telemetry.idle_gpus, 'GPU')}, in {some(telemetry.idle_pods)}."
    if telemetry.xid_errors:
        yield f"Last XID errors: {some(telemetry.xid_errors)}."
