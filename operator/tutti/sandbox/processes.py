"""A temporary folder and the programs that run in it, none of which outlive this process."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tutti.sandbox.errors import PortTaken, SandboxError

START_SECONDS = 120
PORT_ATTEMPTS = 5


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


async def retrying_ports(start: Callable[[], Awaitable[None]]) -> None:
    """Call `start`, which chooses its ports, again if another process gets to one first."""
    for _ in range(PORT_ATTEMPTS - 1):
        try:
            return await start()
        except PortTaken:
            continue
    return await start()


@dataclass(frozen=True)
class Program:
    name: str
    process: subprocess.Popen[bytes]
    log_path: Path
    log_start: int
    """Where this run's output begins: runs of one name share a log file."""

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def log(self) -> str:
        return self.log_path.read_bytes()[self.log_start :].decode(errors="replace")

    def last_words(self) -> str:
        return "\n".join(line[:400] for line in self.log().splitlines()[-5:])

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def require_running(self) -> None:
        if not self.running:
            failure = PortTaken if "address already in use" in self.log().lower() else SandboxError
            raise failure(f"{self.name} ended with status {self.process.returncode}:\n{self.last_words()}")

    async def wait_until(self, ready: Callable[[], Awaitable[object]]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not await ready():
            self.require_running()
            if time.monotonic() > deadline:
                raise SandboxError(f"{self.name} was not ready in {START_SECONDS} s:\n{self.last_words()}")
            await asyncio.sleep(0.1)


class Workspace:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="tutti-sandbox-"))
        self._programs: list[Program] = []
        # Its own process group, which the programs join: Ctrl-C reaches only us, and we stop them in order.
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("janitor.py"), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def spawn(self, name: str, *argv: str | Path, env: Mapping[str, str] | None = None) -> Program:
        """Start a program in the folder, with its output in NAME.log. `env` replaces the environment."""
        log_path = self.folder / f"{name}.log"
        with log_path.open("ab") as log:
            start = log.tell()
            try:
                process = subprocess.Popen(
                    argv,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self.folder,
                    env={**(os.environ if env is None else env), "TMPDIR": str(self.folder)},
                    process_group=self._janitor.pid,
                )
            except OSError as error:
                raise SandboxError(f"cannot run {argv[0]}: {error.strerror}") from error
        self._programs.append(Program(name, process, log_path, start))
        return self._programs[-1]

    def close(self) -> None:
        for program in reversed(self._programs):
            program.kill()
        shutil.rmtree(self.folder, ignore_errors=True)
        self._janitor.communicate()


def loopback_environment(**more: str) -> dict[str, str]:
    """This process's environment, less what would send a program to a proxy, a cluster or another etcd."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") and not name.startswith(("ETCD_", "KUBERNETES_", "KUBECONFIG"))
    } | more
