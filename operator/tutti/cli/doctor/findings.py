"""What a check finds."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from enum import StrEnum

from tutti.cluster.client import ApiError


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    UNKNOWN = "unknown"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True)
class Finding:
    level: Level
    text: str
    fix: str = ""


Findings = AsyncIterator[Finding]


async def collect(check: Findings) -> list[Finding]:
    """Run one check. One that the user's rights cut short says so, and neither passes nor fails."""
    found = []
    try:
        async for finding in check:
            found.append(finding)
    except ApiError as error:
        if error.status in (0, 401):
            raise
        fix = "Run it as a cluster administrator." if error.status == 403 else "Run it again."
        found.append(Finding(Level.UNKNOWN, f"Not checked: {error.message}", fix))
    return found
