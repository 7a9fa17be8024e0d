"""Builds the images with no daemon and no registry, on a base made of conda-forge's Python."""

import os
import re
import shutil
from pathlib import Path

import rattler

from e2e.shell import BUILDS, OPERATOR_IMAGE, ROOT, TEST_IMAGE, run
from tutti.sandbox.binaries import CHANNEL, cache_folder

BASE_IMAGE = "localhost/tutti-base:e2e"
PAUSE_IMAGE = "localhost/tutti-pause:e2e"
PYTHON = "3.12"
GLIBC = re.compile(
    r"/\S+/(?:ld-linux\S*|lib(?:c|m|dl|pthread|rt|util|resolv|stdc\+\+|gcc_s)\.so\.\d+)$", re.M
)
BASE = """FROM scratch
COPY . /
RUN ["/bin/busybox", "sh", "-c", "/bin/busybox --install -s /bin && mkdir -m 1777 /tmp"]
ENV PATH=/usr/local/bin:/bin PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels
"""
PAUSE = """FROM scratch
COPY bin/busybox /busybox
ENTRYPOINT ["/busybox", "sleep", "2147483647"]
"""


async def build(folder: Path) -> None:
    """Leave one archive for each image in `folder`."""
    root, wheels = cache_folder() / f"e2e-python-{PYTHON}", cache_folder() / "e2e-wheels"
    if not (root / "bin/busybox").exists():
        await _make_base(root)
    for locked in ("build", "runtime", "e2e"):
        download = ("download", "--no-deps", "--dest", wheels, "-r", ROOT / f"requirements/{locked}.txt")
        await run(root / "usr/local/bin/python", "-B", "-m", "pip", *download)

    storage = folder / "storage"
    buildah = (
        "buildah",
        "--root",
        storage / "images",
        "--runroot",
        storage / "run",
        "--storage-driver",
        "vfs",
    )
    bud = (*buildah, "bud", "--isolation", "chroot", "--pull-never", "--volume", f"{wheels}:/wheels:ro")
    for image, text in ((BASE_IMAGE, BASE), (PAUSE_IMAGE, PAUSE)):
        (folder / "Dockerfile").write_text(text)
        await run(*bud, "-t", image, "-f", folder / "Dockerfile", root)
    for arguments in BUILDS:
        await run(*bud, *arguments, "--build-arg", f"BASE={BASE_IMAGE}", ROOT)
    for index, image in enumerate((PAUSE_IMAGE, OPERATOR_IMAGE, TEST_IMAGE)):
        await run(*buildah, "push", image, f"docker-archive:{folder}/{index}.tar:{image}")
    shutil.rmtree(storage)


async def _make_base(root: Path) -> None:
    shutil.rmtree(root, ignore_errors=True)
    records = await rattler.solve(
        [CHANNEL], [f"python {PYTHON}.*", "pip"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, root / "usr/local", show_progress=False)
    loader = re.findall(r"^\s*(/\S+)", await run("ldd", "/bin/sh"), re.M)
    # Busybox comes last, and so shows that the rest is there.
    for path in (*GLIBC.findall(await run("ldconfig", "-p")), *loader, "/bin/busybox"):
        target = root / os.path.relpath(path, "/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)
