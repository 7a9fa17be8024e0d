"""A real PostgreSQL server on loopback, with its data in a temporary folder."""

import asyncio
import itertools
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import asyncpg

from tests.support.waiting import eventually
from tutti.sandbox.processes import free_ports


def _programs():
    """Debian keeps them off the PATH."""
    on_path = shutil.which("initdb")
    found = (
        Path(on_path).resolve()
        if on_path
        else max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    )
    assert found, "install PostgreSQL, or put its initdb on the PATH"
    return found.parent


class Postgres:
    def __init__(self, folder):
        self._folder, self._process, self._serial = folder, None, itertools.count()
        self._password = secrets.token_hex(8)
        (self.port,) = free_ports(1)
        # It refuses to run as root.
        self._user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None

    @classmethod
    @asynccontextmanager
    async def open(cls):
        with tempfile.TemporaryDirectory(prefix="tutti-postgres-") as folder:
            self = cls(Path(folder))
            await asyncio.to_thread(self._initialise)
            try:
                await self.start()
                yield self
            finally:
                await self.stop()

    def uri(self, database="postgres"):
        return f"postgresql://tutti:{self._password}@127.0.0.1:{self.port}/{database}?sslmode=disable"

    async def execute(self, statement, uri=None):
        connection = await asyncpg.connect(uri or self.uri())
        try:
            return await connection.execute(statement)
        finally:
            await connection.close()

    async def new_database(self):
        name = f"test_{next(self._serial)}"
        await self.execute(f"CREATE DATABASE {name}")
        return self.uri(name)

    async def start(self):
        settings = (
            "listen_addresses=127.0.0.1",
            f"port={self.port}",
            "unix_socket_directories=",
            "fsync=off",
        )
        command = [_programs() / "postgres", "-D", "data", *(f"--{each}" for each in settings)]
        self._process = subprocess.Popen(
            command, cwd=self._folder, user=self._user, stderr=subprocess.DEVNULL
        )
        await eventually(self._answers)

    async def stop(self):
        if self._process:
            self._process.send_signal(signal.SIGINT)
            await asyncio.to_thread(self._process.wait)

    def _initialise(self):
        (self._folder / "password").write_text(self._password)
        for path in (self._folder, self._folder / "password") if self._user else ():
            os.chown(path, self._user, -1)
        flags = (
            "--username=tutti",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--no-sync",
            "--no-locale",
            "-EUTF8",
        )
        command = [_programs() / "initdb", "-D", "data", *flags]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

    async def _answers(self):
        try:
            return await self.execute("SELECT 1")
        except (OSError, asyncpg.PostgresError):
            return False
