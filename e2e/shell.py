"""What both kinds of cluster share: paths, image names and running a program."""

import asyncio
import subprocess
from pathlib import Path

from tutti.sandbox.errors import SandboxError

ROOT = Path(__file__).resolve().parent.parent
OPERATOR_IMAGE = "localhost/tutti:e2e"
TEST_IMAGE = "localhost/tutti-test:e2e"
BUILDS = (
    ("-t", OPERATOR_IMAGE, "-f", ROOT / "Dockerfile"),
    ("-t", TEST_IMAGE, "-f", ROOT / "e2e/image/Dockerfile", "--build-arg", f"OPERATOR={OPERATOR_IMAGE}"),
)


async def run(*argv: str | Path, env: dict[str, str] | None = None) -> str:
    """The program's output. If it fails, so does the run."""
    process = await asyncio.create_subprocess_exec(
        *argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=env
    )
    output = (await process.communicate())[0].decode(errors="replace")
    if process.returncode:
        raise SandboxError(f"{' '.join(map(str, argv))} failed:\n{output[-4000:]}")
    return output
