"""Credentials as kubectl has them: plugins, token files, impersonation, and older certificates."""

import asyncio
import base64
import json
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from tests.support.commands import tutti
from tests.support.objects import cluster_role, manifest, pod_group
from tests.support.operator import Operator
from tests.support.waiting import eventually
from tutti.cluster import credential_sources, credentials
from tutti.cluster.client import ApiError, Client
from tutti.cluster.credential_sources import CredentialsError
from tutti.sandbox.credentials import key_pem, new_key

VERSION = "client.authentication.k8s.io/v1"
PAST = "2020-01-01T00:00:00Z"


class Plugin:
    """An `exec` plugin beside the kubeconfig, which prints what it was last told to."""

    def __init__(self, folder, **stanza):
        self.answer, self._calls = folder / "answer", folder / "calls"
        script = f'#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> {self._calls}\ncat {self.answer}\n'
        (folder / "login").write_text(script)
        (folder / "login").chmod(0o700)
        self.user = {"exec": {"apiVersion": VERSION, "command": "./login", **stanza}}

    def give(self, **status):
        self.answer.write_text(
            json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status})
        )

    @property
    def calls(self):
        return [json.loads(line) for line in self._calls.read_text().splitlines()]


def kubeconfig(folder, server, user, **cluster):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "u", "user": user}],
    }
    (folder / "config").write_text(json.dumps(config))
    return str(folder / "config")


def real_kubeconfig(plane, folder, user):
    cluster = json.loads(plane.kubeconfig.read_text())["clusters"][0]["cluster"]
    return kubeconfig(folder, cluster.pop("server"), user, **cluster)


async def identity(client):
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    answer = await client.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
    return answer["status"]["userInfo"]


@asynccontextmanager
async def serving(tls=None):
    """A server that notes each request's token in `seen`, and refuses those in `revoked`."""

    async def handle(request):
        server.seen.append(token := request.headers.get("Authorization", "").removeprefix("Bearer "))
        return web.json_response({}, status=401 if token in server.revoked else 200)

    app = web.Application()
    app.router.add_route("*", "/", handle)
    server = TestServer(app)
    await server.start_server(ssl=tls)
    server.seen, server.revoked, server.url = [], set(), str(server.make_url(""))
    try:
        yield server
    finally:
        await server.close()


async def test_a_plugin_runs_again_only_when_its_token_has_expired_or_is_refused(tmp_path):
    plugin = Plugin(tmp_path, provideClusterInfo=True)
    plugin.give(token="expired", expirationTimestamp=PAST)
    async with (
        serving() as server,
        await Client.connect(kubeconfig(tmp_path, server.url, plugin.user)) as client,
    ):
        plugin.give(token="second")
        await asyncio.gather(*(client.call("GET", "/") for _ in range(5)))
        assert server.seen == ["second"] * 5 and len(plugin.calls) == 2

        server.revoked.add("second")
        plugin.give(token="third")
        await asyncio.gather(*(client.call("POST", "/", {}) for _ in range(5)))
        assert server.seen.count("third") == 5 and len(plugin.calls) == 3
    assert plugin.calls[0]["spec"]["cluster"]["server"] == server.url


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "returned 1.*No such file"),
        ("Please log in", "failed to decode"),
        ("null", "failed"),
        ({}, "neither a token nor a certificate"),
        ({"clientCertificateData": "x"}, "neither a token nor a certificate"),
        ({"clientCertificateData": "x", "clientKeyData": "y"}, "certificate is unusable"),
        ({"token": "t", "expirationTimestamp": "soon"}, "expirationTimestamp"),
    ],
)
async def test_a_failed_plugin_is_an_error_and_nothing_is_sent(tmp_path, answer, cause):
    plugin = Plugin(tmp_path)
    plugin.give(token="expired", expirationTimestamp=PAST)
    async with (
        serving() as server,
        await Client.connect(kubeconfig(tmp_path, server.url, plugin.user)) as client,
    ):
        plugin.answer.unlink()
        if isinstance(answer, dict):
            plugin.give(**answer)
        elif answer:
            plugin.answer.write_text(answer)
        with pytest.raises(CredentialsError, match=f"credential plugin.*{cause}"):
            await Client.connect(str(tmp_path / "config"))
        with pytest.raises(ApiError, match=f"credential plugin.*{cause}") as failure:
            await client.call("GET", "/")
        assert failure.value.transient and not server.seen

        plugin.give(token="mended")
        await client.call("GET", "/")
        assert server.seen == ["mended"]


async def test_a_leader_that_is_deposed_while_its_plugin_runs_does_not_write(tmp_path):
    plugin = Plugin(tmp_path)
    plugin.give(token="expired", expirationTimestamp=PAST)
    async with (
        serving() as server,
        await Client.connect(kubeconfig(tmp_path, server.url, plugin.user)) as client,
    ):
        client.may_write = lambda: len(plugin.calls) == 1
        with pytest.raises(ApiError, match="not the leader"):
            await client.call("POST", "/", {})
        assert not server.seen


async def test_a_token_file_is_read_again_and_may_be_empty_for_a_moment(tmp_path, monkeypatch):
    monkeypatch.setattr(credential_sources, "TOKEN_FILE_SECONDS", 0)
    async with serving() as server:
        path = kubeconfig(tmp_path, server.url, {"tokenFile": "token"})
        with pytest.raises(CredentialsError, match="token file"):
            await Client.connect(path)
        (tmp_path / "token").write_text("first\n")
        async with await Client.connect(path) as client:
            for content in ("", "second\r\n"):
                (tmp_path / "token").write_text(content)
                await client.call("GET", "/")
        assert server.seen == ["first", "second"]


async def test_a_pods_token_is_read_again_when_it_is_refused(plane, tmp_path, monkeypatch):
    host, port = plane.client.server.removeprefix("https://").split(":")
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", port)
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    (tmp_path / "ca.crt").write_bytes(plane.control_plane.authority.certificate)
    (tmp_path / "namespace").write_text("home")
    (tmp_path / "token").write_text("revoked")
    async with await Client.connect() as client:
        with pytest.raises(ApiError) as refusal:
            await identity(client)
        assert refusal.value.status == 401
        (tmp_path / "token").write_text(plane.control_plane.admin["token"])
        assert ((await identity(client))["username"], client.namespace) == ("admin", "home")


async def test_a_plugins_new_certificate_replaces_the_old_one_on_open_connections(plane, tmp_path):
    plugin = Plugin(tmp_path)

    def issue(name):
        certificate, key = (pem.decode() for pem in plane.control_plane.authority.issue(name))
        plugin.give(clientCertificateData=certificate, clientKeyData=key, expirationTimestamp=PAST)

    issue("first")
    async with await Client.connect(real_kubeconfig(plane, tmp_path, plugin.user)) as client:
        assert (await identity(client))["username"] == "first"
        issue("second")
        assert (await identity(client))["username"] == "second"


async def test_impersonation_gives_the_identity_that_kubectl_gets(plane, tmp_path):
    other = {
        "as": "ml",
        "as-uid": "7",
        "as-groups": ["a", "b"],
        "as-user-extra": {"example.com/k": ["1", "2"]},
    }
    path = real_kubeconfig(plane, tmp_path, plane.control_plane.admin | other)
    theirs = json.loads(await plane.sandbox.kubectl("auth", "whoami", "-o", "json", kubeconfig=path))
    async with await Client.connect(path) as client:
        assert await identity(client) == theirs["status"]["userInfo"]
    assert 'User "ml" cannot list' in (await tutti(plane, "list", kubeconfig=path, code=2)).err

    with pytest.raises(CredentialsError, match="need a user"):
        await Client.connect(real_kubeconfig(plane, tmp_path, {"token": "t", "as-groups": ["a"]}))


async def test_the_operator_and_kopf_renew_and_impersonate(plane, tmp_path):
    """The plugin's account may only impersonate, and Kopf alone sees that a finished gang is due to go."""
    account = manifest("v1", "ServiceAccount", "login")
    subject = {"kind": "ServiceAccount", "name": "login", "namespace": plane.namespace}
    rule = {"apiGroups": [""], "resources": ["users", "groups"], "verbs": ["impersonate"]}
    await plane.apply(account, *cluster_role("impersonate", subject, [rule]))
    issued = await plane.sandbox.service_account_kubeconfig(plane.namespace, "login")
    plugin = Plugin(tmp_path)
    plugin.give(token="never-accepted")
    user = plugin.user | {"as": "operator", "as-groups": ["system:masters"]}
    # The first run gives a token that the API server refuses, and later ones a good one.
    good = plugin.answer.read_text().replace(
        "never-accepted", json.loads(issued.read_text())["users"][0]["user"]["token"]
    )
    (tmp_path / "good").write_text(good)
    with (tmp_path / "login").open("a") as script:
        script.write(f"cp {tmp_path / 'good'} {plugin.answer}\n")

    group = pod_group("done", 1, ttlSecondsAfterFinished=0)
    await plane.apply(group)
    await plane.patch(group, {"status": {"phase": "Succeeded", "finishedAt": PAST}}, "status")
    operator = Operator(plane.sandbox.workspace, real_kubeconfig(plane, tmp_path, user), "with-plugin")

    async def expired():
        return not await plane.get(group)

    try:
        await operator.start()
        await eventually(expired)
    finally:
        await operator.uninstall(plane.client)
    assert len(plugin.calls) >= 2


async def test_of_several_kubeconfigs_the_first_names_the_context(tmp_path):
    first = kubeconfig(tmp_path, "http://127.0.0.1:1", {"token": "t"})
    (tmp_path / "second").write_text("current-context: other")
    loaded = await credentials.Credentials.load(f"{first}:{tmp_path / 'second'}")
    assert loaded.server == "http://127.0.0.1:1"


def without_key_identifiers(name, key, issuer_key, extension):
    now = datetime.now(UTC)
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, "kubernetes"))
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
    )
    signed = builder.add_extension(extension, critical=True).sign(issuer_key, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)


async def test_certificates_need_no_key_identifiers_but_are_still_verified(tmp_path):
    authority_key, key, is_ca = new_key(), new_key(), x509.BasicConstraints(True, None)
    names = x509.SubjectAlternativeName([x509.DNSName("kubernetes")])
    (tmp_path / "pair").write_bytes(without_key_identifiers("api", key, authority_key, names) + key_pem(key))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pair")

    async def ask(server, trusted_key, name):
        authority = without_key_identifiers("kubernetes", trusted_key, trusted_key, is_ca)
        cluster = {
            "certificate-authority-data": base64.b64encode(authority).decode(),
            "tls-server-name": name,
        }
        async with await Client.connect(
            kubeconfig(tmp_path, server.url, {"token": "t"}, **cluster)
        ) as client:
            return await client.call("GET", "/")

    async with serving(tls) as server:
        assert await ask(server, authority_key, "kubernetes") == {}
        for wrong in ((new_key(), "kubernetes"), (authority_key, "another")):
            with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
                await ask(server, *wrong)
