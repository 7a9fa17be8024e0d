"""Runs the commands of a page of the manual, and compares what they print with what it shows."""

import re
import shlex
from pathlib import Path

from tests.support.commands import tutti
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
DURATION = re.compile(r"\b(\d+[hms]){1,2}\b")
READING = ("get", "describe")
WAITING = ("wait", "drain")
WRITING = ("cancel", "retry", "approve", "clear")


def steps(page):
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return [step.split("\n", 1) for block in blocks for step in re.split(r"^\$ ", block, flags=re.M)[1:]]


def shows(printed, documented):
    """Durations and column widths may differ, and `...` stands for anything."""
    printed, documented = (" ".join(DURATION.sub("T", text).split()) for text in (printed, documented))
    return re.fullmatch(".*".join(map(re.escape, documented.split("..."))), printed)


def is_question(program, args):
    if program == "tutti":
        return not set(WRITING) & set(args[:2])
    return program == "kubectl" and args[0] in READING


async def follow(cluster, page, release=None):
    """Run it from the project's root; `helm` goes to `release`. Returns how many commands the page has."""
    for command, documented in steps(page):
        program, *args = shlex.split(command)

        async def check(program=program, args=args, documented=documented):
            if program == "helm":
                printed = await release.helm(*args)
            elif program == "kubectl":
                timeout = ["--timeout=60s"] * (args[0] in WAITING)
                result = await cluster.run(cluster.bin / "kubectl", *args, *timeout)
                assert result.returncode == 0, result.stderr
                printed = result.stdout
            else:
                says_no = documented.startswith("No:") or args[0] == "scan"
                printed = (await tutti(cluster, *args, code=int(says_no))).out
            assert shows(printed.replace(cluster.namespace, "default"), documented), printed
            return True

        # A reader is slower than this test, so a question may be asked again.
        await (eventually(check, command) if is_question(program, args) else check())
    return len(steps(page))
