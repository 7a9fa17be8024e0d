"""Waiting for a condition, and watching that one lasts."""

import asyncio
import inspect
import time


async def _value(check):
    value = check()
    return await value if inspect.isawaitable(value) else value


def _describe(check, message):
    if message:
        return message() if callable(message) else message
    try:
        return inspect.getsource(check).strip()
    except (OSError, TypeError):
        return repr(check)


async def eventually(check, message=None, *, timeout=60):
    """Return the first true value of `check()`, which may be async. A failed assert counts as not yet."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            if last := await _value(check):
                return last
        except AssertionError as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"not within {timeout} s: {_describe(check, message)}\nlast: {last!r}")
        await asyncio.sleep(0.05)


async def consistently(check, message=None, *, seconds=1.0):
    """Fail if `check()` is false at any time in the next `seconds`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while True:
        assert await _value(check), f"stopped holding: {_describe(check, message)}"
        if time.monotonic() > deadline:
            return
        await asyncio.sleep(0.05)
