"""Credentials as kubectl has them, for every HTTP session that talks to the API server.

`kubernetes.aio` reads the kubeconfig. What it does only once or not at all is done here: running a plugin,
reading a token file, and impersonation. A credential is renewed when it expires or is answered with 401, and
no request leaves without one.
"""

import asyncio
import os
import ssl
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import aiohttp
import yaml
from yarl import URL

from tutti.cluster import credential_sources as sources
from tutti.cluster.credential_sources import Credential, CredentialsError, PluginError, Source
from tutti.model.raw import Json

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


class Credentials:
    def __init__(
        self,
        configuration: Any,
        namespace: str,
        source: Source,
        impersonation: Sequence[tuple[str, str]] = (),
    ) -> None:
        self.server: str = configuration.host.rstrip("/")
        self.namespace = namespace
        self._origin = URL(self.server).origin()
        self._configuration, self._source, self._impersonation = configuration, source, impersonation
        # Python 3.13 began to refuse certificates without key identifiers. Go accepts them, and older EKS
        # clusters have them. The chain and the host name are still verified.
        configuration.disable_strict_ssl_verification = True
        self._tls = self._context("")
        self._credential = Credential(expires=0)
        self._stale = False
        self._renewal: asyncio.Task[None] | None = None

    @classmethod
    async def load(cls, kubeconfig: str | None = None, context: str | None = None) -> Self:
        """Use the given kubeconfig, else `$KUBECONFIG`, the pod's service account or ~/.kube/config."""
        from kubernetes.aio.config import ConfigException

        path = kubeconfig or os.environ.get("KUBECONFIG")
        in_pod = not path and "KUBERNETES_SERVICE_HOST" in os.environ
        path = path or "~/.kube/config"
        try:
            self = cls._of_pod() if in_pod else await cls._of_kubeconfig(path, context)
        except (ConfigException, yaml.YAMLError, OSError, *_MALFORMED) as error:
            what = "the pod's service account" if in_pod else f"the kubeconfig {path}"
            raise CredentialsError(f"cannot use {what}: {' '.join(str(error).split())}") from error
        await self._current()
        return self

    @classmethod
    def _of_pod(cls) -> Self:
        from kubernetes.aio.client import Configuration
        from kubernetes.aio.config.incluster_config import InClusterConfigLoader

        configuration, token = Configuration(), SERVICE_ACCOUNT / "token"
        InClusterConfigLoader(str(token), str(SERVICE_ACCOUNT / "ca.crt")).load_and_set(configuration)
        return cls(
            configuration, (SERVICE_ACCOUNT / "namespace").read_text().strip(), sources.token_file(token)
        )

    @classmethod
    async def _of_kubeconfig(cls, paths: str, context: str | None) -> Self:
        from kubernetes.aio.client import Configuration
        from kubernetes.aio.config.kube_config import KubeConfigLoader, KubeConfigMerger

        files = KubeConfigMerger(paths)
        # For kubectl the first file that names a context decides; for the library, the last.
        named = (each.get("current-context") for each in files.config_files.values())
        context = context or next(filter(None, named), None)
        loader = KubeConfigLoader(files.config, context, config_base_path=None)
        chosen = loader.current_context["context"]
        entry = files.config["users"].get_with_name(chosen.get("user"), safe=True)
        user: Json = entry["user"].value if entry else {}
        folder = Path(entry.path if entry else "").absolute().parent
        # Taken out, so that the library does not act on them.
        stanza, token_file = user.pop("exec", None), user.pop("tokenFile", None)

        configuration = Configuration()
        await loader.load_and_set(configuration)
        stated = configuration.api_key.get("BearerToken", "").strip()
        if token_file:
            source = sources.token_file(folder / token_file, stated)
        elif stanza and not stated and not configuration.cert_file:
            cluster = files.config["clusters"].get_with_name(chosen["cluster"])["cluster"]
            source = sources.plugin(stanza, folder, cluster)
        else:
            source = sources.constant(stated)
        return cls(configuration, chosen.get("namespace") or "default", source, _impersonation(user))

    def session(self, *middlewares: aiohttp.ClientMiddlewareType, **options: Any) -> aiohttp.ClientSession:
        """A session whose requests carry these credentials. `middlewares` run just before each is sent."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            proxy=self._configuration.proxy,
            trust_env=any(name.lower() == "https_proxy" for name in os.environ),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[self._authenticate, *middlewares],
            **options,
        )

    async def _authenticate(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if request.url.origin() != self._origin:
            raise CredentialsError(f"{self.server} redirects to another server, {request.url.origin()}")
        request.server_hostname = self._configuration.tls_server_name
        request.headers.extend(self._impersonation)
        used = await self._current()
        response = await send(self._signed(request))
        if response.status != 401:
            return response
        await response.read()
        self._stale = self._stale or used is self._credential
        # The server did nothing with the request, so even a write can be sent again.
        return response if await self._current() == used else await send(self._signed(request))

    def _signed(self, request: aiohttp.ClientRequest) -> aiohttp.ClientRequest:
        if self._credential.authorization:
            request.headers["Authorization"] = self._credential.authorization
        # aiohttp has no setter. It pools connections by context, so none with an old certificate is reused.
        request._ssl = self._tls
        return request

    async def _current(self) -> Credential:
        if self._stale or time.time() >= self._credential.expires:
            # One renewal serves all requests, and outlasts those that time out.
            if not self._renewal or self._renewal.done():
                self._renewal = asyncio.create_task(self._renew())
            await asyncio.shield(self._renewal)
        return self._credential

    async def _renew(self) -> None:
        renewed = await self._source()
        if renewed.key_pair != self._credential.key_pair:
            try:
                self._tls = self._context(renewed.key_pair)
            except ssl.SSLError as error:
                raise PluginError(f"the credential plugin's certificate is unusable: {error}") from error
        self._credential, self._stale = renewed, False

    def _context(self, key_pair: str) -> ssl.SSLContext:
        from kubernetes.aio.client.rest import RESTClientObject

        context: ssl.SSLContext = RESTClientObject(self._configuration).ssl_context
        if key_pair:
            # OpenSSL reads a key only from a file.
            with tempfile.NamedTemporaryFile("w") as file:
                file.write(key_pair)
                file.flush()
                context.load_cert_chain(file.name)
        return context


def _impersonation(user: Json) -> list[tuple[str, str]]:
    others = [
        *([("Impersonate-Uid", str(user["as-uid"]))] if user.get("as-uid") else ()),
        *(("Impersonate-Group", str(group)) for group in user.get("as-groups") or ()),
        *(
            (f"Impersonate-Extra-{quote(key, safe='')}", str(value))
            for key, values in (user.get("as-user-extra") or {}).items()
            for value in values
        ),
    ]
    if user.get("as"):
        return [("Impersonate-User", str(user["as"])), *others]
    if others:
        raise ValueError("as-uid, as-groups and as-user-extra need a user in `as`")
    return []
