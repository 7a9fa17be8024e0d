"""Where a kubeconfig's user gets a credential from: the file itself, a token file, or an `exec` plugin."""

import asyncio
import math
import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import aiohttp
import msgspec

from tutti.model.raw import Json

TOKEN_FILE_SECONDS = 60


class CredentialsError(aiohttp.ClientConnectionError):
    """No usable kubeconfig, service account or credential. A connection error, so that Kopf tries again."""


class PluginError(CredentialsError):
    """The kubeconfig's `exec` plugin gave no credential."""


@dataclass(frozen=True)
class Credential:
    authorization: str = field(default="", repr=False)
    key_pair: str = field(default="", repr=False)
    """A client certificate and its key, in PEM."""
    expires: float = field(default=math.inf, compare=False)


Source = Callable[[], Awaitable[Credential]]


class _ExecCredentialStatus(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


def constant(authorization: str) -> Source:
    async def give() -> Credential:
        return Credential(authorization)

    return give


def token_file(path: Path, last: str = "") -> Source:
    """While the file is missing or empty, as when it is being replaced, the `last` authorization serves."""

    async def read() -> Credential:
        nonlocal last
        try:
            token, problem = path.read_text().strip(), "it is empty"
        except (OSError, ValueError) as error:
            token, problem = "", str(error)
        last = f"Bearer {token}" if token else last
        if not last:
            raise CredentialsError(f"cannot use the token file {path}: {problem}")
        return Credential(last, expires=time.time() + TOKEN_FILE_SECONDS)

    return read


def plugin(stanza: Json, folder: Path, cluster: Any) -> Source:
    """`folder` holds the kubeconfig, and `cluster` is the library's node for the context's cluster."""
    # The asyncio provider hides a plugin's prompt to log in, and ignores `provideClusterInfo`.
    from kubernetes.config import ConfigException
    from kubernetes.config.exec_provider import ExecProvider
    from kubernetes.config.kube_config import ConfigNode

    command = str(folder / stanza["command"]) if os.sep in stanza["command"] else stanza["command"]
    provider = ExecProvider(ConfigNode("exec", stanza | {"command": command}), None, cluster)

    def failure(cause: str) -> PluginError:
        return PluginError(" ".join(f"the credential plugin {command} {cause}".split()))

    async def run() -> Credential:
        try:
            status = msgspec.convert(await asyncio.to_thread(provider.run), _ExecCredentialStatus)
        except OSError as error:
            raise failure(f"cannot be run: {error.strerror}. {stanza.get('installHint') or ''}") from error
        except (ConfigException, msgspec.ValidationError, AttributeError, TypeError, ValueError) as error:
            raise failure(f"failed: {str(error).removeprefix('exec: ')}") from error
        token, expiry = status.token.strip(), status.expiration_timestamp
        pair = (status.client_certificate_data, status.client_key_data)
        if not token and not all(pair):
            raise failure("gave neither a token nor a certificate with its key")
        return Credential(
            token and f"Bearer {token}",
            "\n".join(pair).strip(),
            expiry.timestamp() if expiry else math.inf,
        )

    return run
