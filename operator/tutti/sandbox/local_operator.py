"""The operator as a subprocess of a sandbox."""

import asyncio
import signal
import sys
from pathlib import Path

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tutti.sandbox.plane import answers
from tutti.sandbox.processes import Program, Workspace, free_ports, loopback_environment, retrying_ports


class LocalOperator:
    def __init__(self, workspace: Workspace, kubeconfig: Path, name: str = "operator") -> None:
        self.kubeconfig, self.name = kubeconfig, name
        self.program: Program | None = None
        self.port = 0
        self.log_path = workspace.folder / f"{name}.log"
        self._workspace = workspace

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def running(self) -> bool:
        return self.program is not None and self.program.running

    async def start(self, *flags: str, env: dict[str, str] | None = None, wait: bool = True) -> None:
        """Run `tutti run --local` with these flags, killing an earlier run, and wait until it is ready."""

        async def on_new_port() -> None:
            self.kill()
            (self.port,) = free_ports(1)
            command = ["-m", "tutti", "run", "--local", "--metrics-port", str(self.port), *flags]
            environment = loopback_environment(KUBECONFIG=str(self.kubeconfig), **env or {})
            self.program = self._workspace.spawn(self.name, sys.executable, *command, env=environment)
            if wait:
                await self.program.wait_until(self.ready)

        await retrying_ports(on_new_port)

    async def ready(self) -> bool:
        return await answers(f"{self.url}/readyz")

    def kill(self) -> None:
        if self.program:
            self.program.kill()

    def send(self, number: signal.Signals) -> None:
        if self.program:
            self.program.process.send_signal(number)

    async def stop(self) -> int | None:
        """Send SIGTERM and return the exit status, or None if the operator was never started."""
        self.send(signal.SIGTERM)
        while self.running:
            await asyncio.sleep(0.05)
        return self.program.process.returncode if self.program else None

    async def metrics_text(self) -> str:
        async with aiohttp.ClientSession() as session, session.get(f"{self.url}/metrics") as response:
            return await response.text()

    async def metric(self, name: str, /, **labels: str) -> float:
        """The sum of the samples of this name that have these labels; 0 if there is none."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(await self.metrics_text())
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )
