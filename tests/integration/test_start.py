"""A start while the API server is in trouble."""

from tests.support.proxy import failure


async def test_registering_the_webhooks_outlasts_failing_writes(tapped):
    codes = [429, 409, 503]

    async def fail_registration(write):
        if write.resource.endswith("webhookconfigurations") and codes:
            return failure(codes.pop())
        return await write.send()

    tapped.proxy.intercept = fail_registration
    await tapped.operator.start()

    assert not codes
    assert "Traceback" not in tapped.operator.log()
