"""The webhook certificate, judged by whether the real API server accepts it."""

import base64
import socket
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from aiohttp import web

from tests.support.installation import route_service
from tests.support.objects import manifest
from tests.support.operator import HOME
from tests.support.waiting import eventually
from tutti.model.resources import SECRETS
from tutti.runtime.webhooks import readiness, registration, server, tls
from tutti.runtime.webhooks.certificates import FIELDS, SECRET_NAME, Certificates

HOST = registration.service_host(HOME)
PATH = SECRETS.path(HOME, SECRET_NAME)


def at_service(path):
    return {"service": {"namespace": HOME, "name": "tutti", "path": path}}


@pytest.fixture
async def served(plane):
    """A `Tls` behind the Service, which closes each connection so that every check shakes hands anew."""

    async def once(review, call):
        response = await server.answer(review, call)
        response.force_close()
        return response

    contexts, listener = tls.Tls(), socket.create_server(("127.0.0.1", 0))
    routes = [web.post(f"/{name}", partial(once, review)) for name, review in readiness.REVIEWS.items()]
    runner = await server.serve(routes, [listener], contexts.server)
    for kind in registration.KINDS:
        await plane.apply(registration.configuration(kind, readiness.HOOKS, at_service))
    await route_service(plane.sandbox, listener.getsockname()[1])
    yield contexts
    await runner.cleanup()
    await plane.client.delete(PATH)


async def store(plane, *parts):
    data = {key: base64.b64encode(part).decode() for key, part in zip(FIELDS, parts, strict=True)}
    await plane.client.delete(PATH)
    await plane.apply(manifest("v1", "Secret", SECRET_NAME, namespace=HOME, data=data))


async def accepted(plane):
    return await readiness.await_webhooks(plane.client, plane.namespace, 60) == ""


async def test_an_ageing_certificate_is_replaced_only_once_its_successor_is_trusted(plane, served):
    old = tls.issue(HOST, datetime.now(UTC) - timedelta(days=300))
    await store(plane, old.certificate, old.key, old.bundle)
    served.serve(old)
    await registration.publish_bundle(plane.client, old.bundle)
    assert await accepted(plane)

    certificates = Certificates(plane.client, HOME, served, external=False, overlap=1)
    await certificates.sync()
    assert served.served == old.certificate

    async def switched():
        if problem := await readiness.webhook_problem(plane.client, plane.namespace):
            pytest.fail(problem)
        await certificates.sync()
        return served.served != old.certificate

    await eventually(switched)
    assert await accepted(plane)
    other_replica = tls.Tls()
    await Certificates(plane.client, HOME, other_replica, external=False).sync()
    assert other_replica.served == served.served


async def test_a_missing_or_unusable_secret_is_replaced(plane, served):
    certificates = Certificates(plane.client, HOME, served, external=False)
    await certificates.sync()
    assert await accepted(plane)
    good, other = tls.issue(HOST), tls.issue("elsewhere")
    for parts in (
        (b"junk", b"", b""),
        (good.certificate, other.key, good.bundle),
        (other.certificate, other.key, other.bundle),
    ):
        await store(plane, *parts)
        await certificates.sync()
        assert served.served != parts[0]
        assert await accepted(plane)


async def test_an_external_certificate_is_only_read_and_a_broken_one_changes_nothing(plane, served):
    certificates = Certificates(plane.client, HOME, served, external=True)
    with pytest.raises(ValueError, match="not been issued"):
        await certificates.sync()
    for pair in (tls.issue(HOST), tls.issue(HOST, datetime.now(UTC) - timedelta(days=300))):
        await store(plane, pair.certificate, pair.key, pair.bundle)
        await certificates.sync()
        assert served.served == pair.certificate
    await registration.publish_bundle(plane.client, pair.bundle)

    await store(plane, tls.issue(HOST).certificate, b"junk", b"")
    with pytest.raises(OSError, match="PEM"):
        await certificates.sync()
    assert await accepted(plane)
