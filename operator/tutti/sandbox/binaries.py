"""Finds the control plane's programs, fetching them from conda-forge the first time."""

import asyncio
import fcntl
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from rich.console import Console

from tutti.sandbox.errors import SandboxError

KUBERNETES = "1.34"
OVERRIDE = "TUTTI_SANDBOX_BIN"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
PACKAGES = (
    f"kubernetes-server {KUBERNETES}.*",
    f"kubernetes-client {KUBERNETES}.*",
    "etcd",
    "kubernetes-helm",
)
CHANNEL = "conda-forge"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tutti"


async def find_or_fetch() -> Path:
    """The folder that holds `PROGRAMS`."""
    if given := os.environ.get(OVERRIDE):
        folder = Path(given).expanduser().absolute()
        if missing := _missing(folder):
            raise SandboxError(f"{OVERRIDE} names {folder}, which lacks {', '.join(missing)}")
        return folder
    prefix = cache_folder() / f"kubernetes-{KUBERNETES}"
    try:
        if not _complete(prefix):
            async with _exclusive(cache_folder() / "fetch.lock"):
                if not _complete(prefix):
                    await _fetch(prefix)
    except OSError as error:
        raise SandboxError(f"cannot write to {cache_folder()}: {error}; set XDG_CACHE_HOME") from error
    return prefix / "bin"


def _missing(folder: Path) -> list[str]:
    return [name for name in PROGRAMS if not os.access(folder / name, os.X_OK)]


def _complete(prefix: Path) -> bool:
    return (prefix / "complete").exists() and not _missing(prefix / "bin")


@asynccontextmanager
async def _exclusive(path: Path) -> AsyncIterator[None]:
    """A lock among processes, which the kernel drops if its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        announced = False
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if not announced:
                    Console(stderr=True).print("Waiting for another process to fetch the control plane")
                    announced = True
                await asyncio.sleep(0.2)
        yield


async def _fetch(prefix: Path) -> None:
    # Whatever an interrupted run left has no "complete" mark, and is thrown away.
    downloads = cache_folder() / "downloads"
    for leftover in (prefix, downloads):
        shutil.rmtree(leftover, ignore_errors=True)
    await _install(prefix, downloads)
    shutil.rmtree(downloads, ignore_errors=True)
    if missing := _missing(prefix / "bin"):
        raise SandboxError(f"the fetched packages lack {', '.join(missing)}")
    (prefix / "complete").touch()


async def _install(prefix: Path, downloads: Path) -> None:
    try:
        import rattler
    except ImportError as error:
        raise SandboxError("the sandbox needs an extra: pip install 'tutti-operator[sandbox]'") from error

    console = Console(stderr=True, highlight=False, soft_wrap=True, markup=False)
    console.print(f"Fetching Kubernetes {KUBERNETES} and etcd from {CHANNEL} into {prefix}, once")
    try:
        client = rattler.Client.default_client()
        with console.status("Choosing packages"):
            records = await rattler.solve(
                [CHANNEL],
                PACKAGES,
                gateway=rattler.Gateway(cache_dir=downloads / "index", client=client),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
        console.print(f"Downloading {sum(record.size or 0 for record in records) / 1e6:.0f} MB")
        await rattler.install(
            records,
            prefix,
            cache_dir=downloads / "packages",
            client=client,
            execute_link_scripts=False,
            show_progress=True,
        )
    except Exception as error:  # rattler's errors share no base class
        cause = " ".join(str(error).split())
        raise SandboxError(
            f"cannot fetch the control plane from {CHANNEL}: {cause}. "
            f"Try again, or set {OVERRIDE} to a folder that holds {', '.join(PROGRAMS)}"
        ) from error
