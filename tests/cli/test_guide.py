"""Runs the commands of the getting-started guide, and compares what they print with what it shows."""

import re
import shlex
from pathlib import Path

from tests.support.commands import tutti
from tests.support.waiting import eventually
from tutti.cli.commands.sandbox import DEFAULT_FLEET
from tutti.model.fleet import parse_fleet

ROOT = Path(__file__).parents[2]
DURATION = re.compile(r"\b(\d+[hms]){1,2}\b")
WRITING = ("cancel", "retry")


def steps():
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/getting-started.md").read_text(), re.DOTALL)
    return [step.split("\n", 1) for block in blocks for step in re.split(r"^\$ ", block, flags=re.M)[1:]]


def shows(printed, documented):
    """Durations and column widths may differ, and `...` stands for anything."""
    printed, documented = (" ".join(DURATION.sub("T", text).split()) for text in (printed, documented))
    return re.fullmatch(".*".join(map(re.escape, documented.split("..."))), printed)


async def test_the_guide_is_true(cluster, monkeypatch):
    monkeypatch.chdir(ROOT)
    await cluster.add_fleet(parse_fleet([DEFAULT_FLEET]))
    assert len(steps()) > 10
    for command, documented in steps():
        program, *args = shlex.split(command)

        async def check(program=program, args=args, documented=documented):
            if program == "kubectl":
                printed = await cluster.kubectl(*args, *["--timeout=60s"] * (args[0] == "wait"))
            else:
                printed = (await tutti(cluster, *args, code=int(documented.startswith("No:")))).out
            assert shows(printed.replace(cluster.namespace, "default"), documented), printed
            return True

        # A reader is slower than this test, so a question may be asked again.
        await (check() if program == "kubectl" or args[0] in WRITING else eventually(check, command))
