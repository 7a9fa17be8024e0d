"""Fixtures that give a test a real control plane. Each pytest process starts one, when first asked."""

import signal
from contextlib import AsyncExitStack

import pytest

pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.support.tapped"]

# A shell ignores SIGINT in background jobs, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

LOG_LINES = 80
_operators = pytest.StashKey[list]()


@pytest.fixture(scope="session")
async def stage():
    from tests.support.cluster import Stage

    async with Stage.open() as opened:
        yield opened


@pytest.fixture
async def plane(stage, request):
    """An empty cluster with Tutti's CRDs and no operator: a `tests.support.cluster.Cluster`."""
    request.node.stash.setdefault(_operators, []).append(stage.operator)
    async with stage.test(operator=False) as view:
        yield view


@pytest.fixture
async def cluster(stage, request):
    """Like `plane`, with the operator ready. It serves many tests, so compare counters before and after."""
    request.node.stash.setdefault(_operators, []).append(stage.operator)
    async with stage.test(operator=True) as view:
        yield view


@pytest.fixture
async def private(request):
    """`await private(Options(...), operator=False)` starts a control plane for this test alone.

    To share one among a module's tests, use `Stage.open(options)` and `stage.test(...)` as above.
    """
    from tests.support.cluster import Stage

    async with AsyncExitStack() as stack:

        async def start(options=None, *, operator=False):
            own = await stack.enter_async_context(Stage.open(options))
            request.node.stash.setdefault(_operators, []).append(own.operator)
            return await stack.enter_async_context(own.test(operator=operator))

        yield start


@pytest.fixture(scope="session")
async def chromium():
    from tests.support.browser import chromium

    async with chromium() as started:
        yield started


@pytest.fixture
async def browser(chromium):
    """A `tests.support.browser.Browser`. No page may throw, or break its own security policy."""
    chromium.complaints.clear()
    await chromium.emulate()
    yield chromium
    await chromium.open("about:blank")
    assert not chromium.complaints


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for operator in item.stash.get(_operators, ()):
            if lines := operator.log().splitlines():
                report.sections.append(("Operator log", "\n".join(lines[-LOG_LINES:])))
    return report
