"""`--matrix`: the demo's four cases on the user's cluster, in a namespace that is removed afterwards."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import typer

from tutti.cli.common import Problem
from tutti.cli.matrix.cases import Case, run_matrix
from tutti.cli.matrix.manifests import Setup
from tutti.cli.output import note
from tutti.cluster.client import ApiError, Client
from tutti.model.fleet.objects import GPU_CLASS
from tutti.model.resources import DEVICE_CLASSES, NAMESPACES
from tutti.model.wording import plural, some


@dataclass(frozen=True)
class Trial:
    devices: int
    minutes: float
    device_class: str | None
    image: str


async def run_trial(client: Client, trial: Trial) -> list[Case]:
    device_class, seconds = trial.device_class or await _only_class(client), trial.minutes * 60
    async with _unwinding_on_termination(), _scratch_namespace(client) as namespace:
        note(
            f"Running four cases in namespace {namespace}, on at most {trial.devices} devices of "
            f"{device_class}, for at most {plural(trial.minutes, 'minute')}."
        )
        # Should this process be killed, the Jobs end by themselves after ten times the patience.
        setup = Setup(namespace, device_class, trial.devices, trial.image, patience=min(120, seconds / 5))
        try:
            async with asyncio.timeout(seconds):
                return await run_matrix(client, setup, lambda step: note(f"  {step}"))
        except TimeoutError:
            cause = f"the cases did not end within {plural(trial.minutes, 'minute')}"
            raise Problem(cause, "allow more with --minutes") from None


@asynccontextmanager
async def _unwinding_on_termination() -> AsyncIterator[None]:
    """Clean up as on Ctrl-C. Raising SIGINT would not do: a shell's background jobs ignore it."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    received: list[int] = []

    def stop(number: int) -> None:
        if task and not received:
            received.append(number)
            task.cancel()

    signals = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    handled = [number for number in signals if signal.getsignal(number) is signal.SIG_DFL]
    for number in handled:
        loop.add_signal_handler(number, stop, number)
    try:
        yield
    except asyncio.CancelledError:
        if received:
            raise typer.Exit(128 + received[0]) from None
        raise
    finally:
        for number in handled:
            loop.remove_signal_handler(number)


async def _only_class(client: Client) -> str:
    found = await client.get(DEVICE_CLASSES.path()) or {}
    classes = [item["metadata"]["name"] for item in found.get("items") or ()]
    if GPU_CLASS in classes:
        return GPU_CLASS
    if len(classes) == 1:
        return str(classes[0])
    if classes:
        raise Problem(
            f"the cluster has several device classes ({some(classes)})", "choose with --device-class"
        )
    raise Problem("the cases use DRA, and the cluster has no DeviceClass", "install a DRA driver")


@asynccontextmanager
async def _scratch_namespace(client: Client) -> AsyncIterator[str]:
    made = (await client.create(NAMESPACES, {"metadata": {"generateName": "tutti-doctor-"}}))["metadata"]
    try:
        yield made["name"]
    finally:
        try:
            await client.delete(NAMESPACES.path(name=made["name"]), made["uid"])
            note(f"Deleted namespace {made['name']}.")
        except ApiError as error:
            note(f"Clean up with `kubectl delete namespace {made['name']}`: {error}")
