"""A fifth case, for the sandbox only: there is room for all, but one worker never starts."""

import asyncio
import time
from dataclasses import dataclass

from tutti.cli.matrix import manifests
from tutti.cli.matrix.bench import CHOSEN_DEVICE, Bench
from tutti.cli.matrix.cases import JOB_NAME, WHOLE, Outcome, observe
from tutti.cli.output import say, table
from tutti.model.phases import Cause, Phase
from tutti.model.raw import Json
from tutti.model.wording import plural
from tutti.sandbox.behaviour import PREFIX

GRACE_SECONDS = 4
STEPS = ("stalled", "caught", "cancelled", "released", "retried")


@dataclass(frozen=True)
class Step:
    name: str
    seconds: float
    """Seconds since the job was submitted."""
    seen: str


@dataclass(frozen=True)
class Stall:
    plain: Outcome
    plain_seconds: float
    tutti: Outcome
    steps: list[Step]

    @property
    def fault(self) -> str | None:
        reached = {step.name for step in self.steps}
        # The first step is the kubelet's doing, and a busy machine can miss it.
        if missing := [name for name in STEPS[1:] if name not in reached]:
            return f"the job with a stuck worker was not {' or '.join(missing)}"
        return None

    def to_json(self) -> Json:
        return {
            "plain": vars(self.plain) | {"seconds": self.plain_seconds},
            "tutti": vars(self.tutti),
            "steps": [vars(step) for step in self.steps],
            "fault": self.fault,
        }


def _job(bench: Bench, gang: dict[str, str] | None) -> Json:
    size = bench.setup.devices
    fault = {"stall": "image-pull", "indexes": str(size - 1), "times": "1"}
    annotations = {PREFIX + key: value for key, value in fault.items()}
    return manifests.job(bench.setup, JOB_NAME, size, CHOSEN_DEVICE, gang=gang, pod_annotations=annotations)


async def stall_plain(bench: Bench) -> tuple[Outcome, float]:
    """The plain Job's state after as long as Tutti is given to notice, and how long that was."""
    size, began = bench.setup.devices, time.monotonic()
    job = await bench.submit(_job(bench, None))
    await bench.until(lambda: bench.running(job) == size - 1)
    await asyncio.sleep(GRACE_SECONDS + bench.setup.dwell)
    seen = observe(bench, job, size), round(time.monotonic() - began, 1)
    await bench.remove(job)
    return seen


async def stall_with_tutti(bench: Bench) -> tuple[Outcome, list[Step]]:
    size, began, steps = bench.setup.devices, time.monotonic(), dict[str, Step]()
    job = await bench.submit(_job(bench, WHOLE | {"grace-period": f"{GRACE_SECONDS}s", "backoff": "2s"}))

    def note(name: str, seen: str) -> None:
        steps.setdefault(name, Step(name, round(time.monotonic() - began, 1), seen))

    def look() -> None:
        status, running, held = bench.status(job), bench.running(job), len(bench.devices())
        counts = f"{running} of {size} run, {plural(held, 'GPU')} held"
        if running == size - 1 and held == size:
            note("stalled", counts)
        if (release := status.get("release") or {}).get("cause") == Cause.PARTIAL_START:
            note("caught", release["message"])
        live = [pod for pod in bench.pods(job) if "deletionTimestamp" not in pod["metadata"]]
        if steps and not live:
            note("cancelled", "every worker is told to stop")
        if "cancelled" in steps and not held:
            note("released", counts)
        if "released" in steps and running == size and status.get("phase") == Phase.RUNNING:
            note("retried", f"attempt {status['attempt']}: {running} of {size} run")

    bench.on_change = look
    await bench.until(lambda: "retried" in steps)
    bench.on_change = lambda: None
    return observe(bench, job, size), sorted(steps.values(), key=lambda step: STEPS.index(step.name))


def show_stall(stall: Stall) -> None:
    plain = stall.plain
    say("Plain Kubernetes")
    left = f"{plain.running} of {plain.workers} run, {plural(plain.held, 'GPU')} held"
    table((), [[f"{stall.plain_seconds:4.1f} s", ("stalled", "red"), f"  {left}"]], indent=2)
    say(f"With Tutti, given a grace period of {GRACE_SECONDS} s")
    rows = [
        (f"{step.seconds:4.1f} s", (step.name, "red" if step.name == "stalled" else "green"), step.seen)
        for step in stall.steps
    ]
    table((), rows, indent=2)
