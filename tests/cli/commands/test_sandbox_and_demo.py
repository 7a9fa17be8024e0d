"""`tutti sandbox` and `tutti demo`, run as a user runs them."""

import asyncio
import json
import os
import shlex
import signal
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from typer.testing import CliRunner

from tests.support import objects as make
from tests.support.waiting import eventually
from tutti.cli.main import app
from tutti.cli.matrix.cases import TITLES, Case, Outcome
from tutti.cli.matrix.stall import STEPS, Stall, Step
from tutti.cluster.client import Client
from tutti.model.resources import POD_GROUPS, PODS
from tutti.sandbox.binaries import OVERRIDE, find_or_fetch
from tutti.sandbox.plane import ALL_DRA_GATES

MIG_FLEET = Path(__file__).parents[3] / "examples" / "fleets" / "mig.yaml"


@pytest.fixture
async def launch(tmp_path):
    """Starts `tutti` outside the checkout, with its temporary files in `tmp_path`."""
    started = []

    async def start(*args):
        environment = os.environ | {"TMPDIR": str(tmp_path), OVERRIDE: str(await find_or_fetch())}
        pipe = asyncio.subprocess.PIPE
        command = [sys.executable, "-m", "tutti", *args]
        started.append(
            await asyncio.create_subprocess_exec(*command, stdout=pipe, cwd=tmp_path, env=environment)
        )
        return started[-1]

    yield start
    for process in started:
        if process.returncode is None:
            process.kill()
            await process.wait()


async def invoke(*args):
    return await asyncio.to_thread(CliRunner().invoke, app, args)


async def test_the_sandbox_serves_a_fleet_and_leaves_nothing(launch, tmp_path):
    gates = ",".join(f"{name}=true" for name in ALL_DRA_GATES if name != "DRAPartitionableDevices")
    process = await launch("sandbox", "--fleet", MIG_FLEET, "--no-operator", "--feature-gates", gates)
    printed = (await process.stdout.readuntil(b"Ctrl-C")).decode()
    (kubeconfig,) = (
        shlex.split(line)[1].partition("=")[2] for line in printed.splitlines() if "KUBECONFIG" in line
    )

    async with await Client.connect(kubeconfig) as client:
        assert await client.items(POD_GROUPS) == []

        async def run(*wanted):
            """Submit one pod after another, and say which of them got a device."""
            placed = []
            for template in wanted:
                name = f"pod-{len(await client.items(PODS))}"
                await client.create(PODS, make.pod(name, template=template, namespace="default"))

                async def verdict(name=name):
                    status = (await client.get(PODS.path("default", name)))["status"]
                    refused = "cannot allocate" in json.dumps(status)
                    return "runs" if status["phase"] == "Running" else refused and "waits"

                placed.append(await eventually(verdict))
            return placed

        # Two static GPUs offer one 3g.20gb each.
        assert await run(*["mig-3g.20gb"] * 3) == ["runs", "runs", "waits"]
        # Of two partitionable GPUs, one goes whole, and the other has room for a 4g and a 3g.
        assert await run("gpu", "mig-4g.40gb", "gpu", "mig-3g.40gb", "mig-1g.10gb") == (
            ["runs", "runs", "waits", "runs", "waits"]
        )
        server = urlsplit(client.server)

    process.send_signal(signal.SIGINT)
    assert await process.wait() == 0
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((server.hostname, server.port))


async def test_a_wrong_fleet_is_refused_before_anything_starts(tmp_path):
    path = tmp_path / "fleet.yaml"
    path.write_text("version: 1\npools:\n- {name: a, node: 1}\n")
    result = await invoke("sandbox", "--fleet", str(path))
    assert result.exit_code == 2
    assert result.stderr == f"error: {path}: pools[0]: unknown key 'node'; did you mean nodes?\n"


async def test_without_the_extra_it_says_how_to_get_it(tmp_path):
    script = "import sys; sys.modules['rattler'] = None; from tutti.cli.main import main; main()"
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), OVERRIDE: ""}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", script, "demo", stderr=asyncio.subprocess.PIPE, env=environment
    )
    _, complaint = await process.communicate()
    assert process.returncode == 2
    assert complaint.decode().splitlines()[-1].endswith("pip install 'tutti-operator[sandbox]'")


async def test_the_demo_observes_the_difference(launch, tmp_path):
    process = await launch("demo", "-o", "json")
    seen = json.loads((await process.communicate())[0])
    assert (process.returncode, seen["ok"]) == (0, True), seen

    def counts(side):
        return [(case[side]["free"], case[side]["bound"], case[side]["held"]) for case in seen["cases"]]

    assert counts("plain") == [(4, 4, 4), (4, 4, 4), (8, 8, 8), (4, 4, 4)]
    assert counts("tutti") == [(4, 0, 0), (4, 0, 0), (8, 8, 8), (4, 0, 0)]
    stuck = seen["stuckWorker"]
    assert (stuck["plain"]["running"], stuck["plain"]["held"], stuck["tutti"]["running"]) == (7, 8, 8)
    assert [step["name"] for step in stuck["steps"]][-4:] == ["caught", "cancelled", "released", "retried"]
    assert list(tmp_path.iterdir()) == []


PARTIAL = Outcome(8, free=4, bound=4, running=4, held=4)
WAITING = Outcome(8, 4, 0, 0, 0, "Pending", "InsufficientCapacity", "4 of 8 fit")
WHOLE = Outcome(8, 8, 8, 8, 8, "Running")


@pytest.mark.parametrize(
    ("first", "steps", "complaint"),
    [
        (WAITING, STEPS, None),
        (PARTIAL, STEPS, "4 of 8 workers were bound and 4 devices held"),
        (Outcome(8, 4, 0, 0, 1, "Pending", "InsufficientCapacity"), STEPS, "1 devices held"),
        (Outcome(8, 4, 0, 0, 0, "Pending", "InvalidSpec"), STEPS, "waits with reason InvalidSpec"),
        (Outcome(8, 8, 0, 0, 0, "Pending"), STEPS, "0 of 8 workers ran, though there was room for all"),
        (WAITING, STEPS[:3], "was not released or retried"),
    ],
)
async def test_the_demo_prints_what_it_saw_and_fails_if_tutti_misbehaved(
    monkeypatch, first, steps, complaint
):
    cases = [
        Case(name, PARTIAL, seen) for name, seen in zip(TITLES, (first, WAITING, WHOLE, WAITING), strict=True)
    ]
    stall = Stall(Outcome(8, 8, 8, 7, 8), 5.0, WHOLE, [Step(name, 1.0, "seen") for name in steps])
    monkeypatch.setattr("tutti.cli.commands.demo.until_interrupted", lambda work: (cases, stall))
    result = await invoke("demo")
    assert result.exit_code == (1 if complaint else 0)
    assert (complaint or "") in result.stderr
    (row,) = (line for line in result.stdout.splitlines() if line.startswith("1."))
    assert row.endswith(
        f"4 of 8 run, 4 GPUs held  {first.running} of 8 run, {first.held} GPU{'s' * (first.held != 1)} held"
    )
