"""The `tapped` fixture: a cluster with a fault-injecting proxy between the operator and the API server."""

import pytest

from tests.support.proxy import proxied_stage
from tutti.sandbox.plane import ALL_DRA_GATES, Options


@pytest.fixture(scope="session")
async def tapped_stage():
    async with proxied_stage(Options(feature_gates=ALL_DRA_GATES)) as opened:
        yield opened


@pytest.fixture
async def tapped(tapped_stage):
    """Like `cluster`, with `.proxy`, and with the optional DRA features on."""
    stage, proxy = tapped_stage
    proxy.reset()
    async with stage.test(operator=True) as cluster:
        cluster.proxy = proxy
        yield cluster
        proxy.reset()
        print(stage.operator.log())
