"""Durations as Go writes them: `90s`, `1h30m`, `1.5h`."""

import re
from functools import lru_cache

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12}"
_UNIT = "|".join(_SECONDS)

PATTERN = f"^(?:0|(?:(?:{_NUMBER})(?:{_UNIT})){{1,6}})$"
"""Understood alike by Python and the API server, so that both accept the same durations."""


@lru_cache(maxsize=1024)
def parse_duration(text: str) -> float:
    """Seconds. Raises ValueError for anything but a duration of zero or more."""
    if not re.fullmatch(PATTERN, text):
        raise ValueError("not a duration; write it like 90s, 10m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(f"({_NUMBER})({_UNIT})", text))


def parse_age(text: str) -> float:
    """Seconds, from a duration that may have weeks and days: `2w`, `1d12h`. Raises ValueError otherwise."""
    found = re.fullmatch(f"(?:({_NUMBER})w)?(?:({_NUMBER})d)?(.*)", text.strip().lower())
    if not found or not found[0]:
        raise ValueError("not an age; write it like 7d or 12h")
    return (7 * float(found[1] or 0) + float(found[2] or 0)) * 86400 + parse_duration(found[3] or "0")


def format_duration(seconds: float) -> str:
    """The two largest units, for people to read: `45s`, `3m20s`, `26h5m`."""
    minutes, rest = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes}m" if minutes else f"{hours}h"
    if minutes:
        return f"{minutes}m{rest}s" if rest else f"{minutes}m"
    return f"{rest}s"
