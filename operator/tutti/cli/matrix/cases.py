"""The four cases, and what Tutti must do in each."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from tutti.cli.common import Problem
from tutti.cli.matrix import manifests
from tutti.cli.matrix.bench import CHOSEN_DEVICE, Bench
from tutti.cli.matrix.manifests import Setup
from tutti.cluster.client import Client
from tutti.model.phases import BEING_CREATED, Phase, Reason
from tutti.model.raw import Json

JOB_NAME = "train"
WHOLE = {"min-member": "all"}

_KEPT_OUT = (Reason.QUEUE_CLOSED, Reason.QUEUE_FORBIDDEN, Reason.QUOTA_EXCEEDED)

TITLES = {
    "no-cpu-requests": "Without CPU requests",
    "cpu-requests": "With CPU requests",
    "room-for-all": "With room for all",
    "after-cancellation": "Again after a cancellation",
}


@dataclass(frozen=True)
class Outcome:
    """What was seen of one job."""

    workers: int
    free: int
    """Devices that were free when the job was submitted."""
    bound: int
    """Workers that were ever given a node."""
    running: int
    held: int
    """Devices allocated to the job at the end."""
    phase: str | None = None
    reason: str | None = None
    message: str | None = None


@dataclass(frozen=True)
class Case:
    name: str
    plain: Outcome
    tutti: Outcome

    @property
    def fault(self) -> str | None:
        """How Tutti misbehaved, or None if it did not."""
        seen = self.tutti
        if seen.free >= seen.workers:
            if not seen.bound == seen.running == seen.held == seen.workers:
                return f"{seen.running} of {seen.workers} workers ran, though there was room for all"
            return None if seen.phase == Phase.RUNNING else f"the gang runs, but its phase is {seen.phase}"
        if seen.bound or seen.held:
            return f"{seen.bound} of {seen.workers} workers were bound and {seen.held} devices held"
        if seen.reason != Reason.INSUFFICIENT_CAPACITY:
            return f"the gang waits with reason {seen.reason}, not {Reason.INSUFFICIENT_CAPACITY}"
        return None

    def to_json(self) -> Json:
        return {"name": self.name, "plain": vars(self.plain), "tutti": vars(self.tutti), "fault": self.fault}


async def run_matrix(client: Client, setup: Setup, progress: Callable[[str], None]) -> list[Case]:
    """All four cases on a cluster that has Tutti. Raises Problem if the experiment cannot be set up."""
    async with Bench.open(client, setup) as bench:
        plain = await run_side(bench, progress, tutti=False)
        return side_by_side(plain, await run_side(bench, progress, tutti=True))


def side_by_side(plain: list[Outcome], tutti: list[Outcome]) -> list[Case]:
    return [Case(*each) for each in zip(TITLES, plain, tutti, strict=True)]


async def run_side(bench: Bench, progress: Callable[[str], None], *, tutti: bool) -> list[Outcome]:
    """The cases of `TITLES`, in order. A plain Job is one without Tutti's annotation."""
    setup, outcomes, titles = bench.setup, [], iter(TITLES.values())
    others = manifests.job(setup, "other-work", setup.devices // 2, CHOSEN_DEVICE)

    async def trial(*, cpu: bool) -> None:
        progress(f"{'Tutti' if tutti else 'Plain Kubernetes'}: {next(titles)}")
        free = setup.devices - len(bench.devices())
        gang = WHOLE if tutti else None
        job = await bench.submit(
            manifests.job(setup, JOB_NAME, setup.devices, CHOSEN_DEVICE, gang=gang, cpu=cpu)
        )
        await bench.until(lambda: _settled(bench, job, free, tutti))
        await asyncio.sleep(setup.dwell)
        outcomes.append(observe(bench, job, free))
        await _require_fair(bench, outcomes[-1], tutti)
        await bench.remove(job)

    busy = await bench.start(others)
    await trial(cpu=False)
    await trial(cpu=True)
    await bench.remove(busy)
    # This job is deleted while it runs, which is the cancellation; the last one has its name.
    await trial(cpu=True)
    busy = await bench.start(others)
    await trial(cpu=True)
    await bench.remove(busy)
    return outcomes


async def _require_fair(bench: Bench, seen: Outcome, tutti: bool) -> None:
    """Raise Problem if the gang waits, on a cluster in use, for a cause outside the experiment."""
    if not seen.bound and seen.reason in (*_KEPT_OUT, Reason.BEHIND_OTHER_GANG):
        fix = "let the queue default admit new namespaces" if seen.reason in _KEPT_OUT else "try again later"
        raise Problem(f"the cases cannot be judged: {seen.reason}: {seen.message}", fix)
    expected = 0 if tutti and seen.free < seen.workers else seen.free
    if seen.running < expected and (lost := await bench.lost_devices()):
        raise Problem(
            f"the cases cannot be judged: other work has taken {len(lost)} of their devices",
            "try again when the cluster is quieter",
        )


def observe(bench: Bench, job: Json, free: int) -> Outcome:
    status = bench.status(job)
    return Outcome(
        workers=job["spec"]["parallelism"],
        free=free,
        bound=bench.ever_bound(job),
        running=bench.running(job),
        held=len(bench.devices(job)),
        **{key: status.get(key) for key in ("phase", "reason", "message")},
    )


def _settled(bench: Bench, job: Json, free: int, tutti: bool) -> bool:
    workers, running, status = bench.setup.devices, bench.running(job), bench.status(job)
    if status.get("reason") in _KEPT_OUT:
        return True
    if free >= workers:
        return running == workers and (not tutti or status.get("phase") == Phase.RUNNING)
    in_part = running >= free and running + bench.refused(job) == workers
    return in_part or status.get("reason") not in (None, *BEING_CREATED)
