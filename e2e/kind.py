"""The scenario on a kind cluster."""

import secrets
import tempfile
from pathlib import Path

from e2e import scenario
from e2e.shell import BUILDS, OPERATOR_IMAGE, ROOT, TEST_IMAGE, run
from tutti.sandbox.binaries import find_or_fetch


async def main() -> None:
    name = f"tutti-e2e-{secrets.token_hex(3)}"
    print("Building the images")
    for build in BUILDS:
        await run("docker", "build", *build, ROOT)
    with tempfile.TemporaryDirectory() as folder:
        kubeconfig = Path(folder, "kubeconfig")
        print(f"Starting the kind cluster {name}")
        try:
            await run("kind", "create", "cluster", "--name", name, "--kubeconfig", kubeconfig, "--wait", "3m")
            await run("kind", "load", "docker-image", "--name", name, OPERATOR_IMAGE, TEST_IMAGE)
            await scenario.play(
                await find_or_fetch(), kubeconfig, ("docker", "exec", f"{name}-control-plane", "ctr")
            )
        finally:
            await run("kind", "delete", "cluster", "--name", name, "--kubeconfig", kubeconfig)
