"""How the process is set up, and the checks that stop it with one clear line before it starts work."""

import asyncio
import os
import socket
import time
from dataclasses import dataclass
from ipaddress import ip_address

import structlog

from tutti.cluster.client import ApiError, Client
from tutti.model.resources import POD_GROUPS, QUEUES

log = structlog.get_logger()

LOOPBACK = "127.0.0.1"
LOCAL_NAMESPACE = "kube-system"
# A CRD that was applied a moment ago is not served yet.
CRD_WAIT_SECONDS = 3


class CannotStart(Exception):
    """The operator cannot start. The message says why, and what to do."""


@dataclass(frozen=True)
class Setup:
    """How this replica is reached, and whether it runs outside the cluster (`local`)."""

    local: bool
    address: str
    metrics_port: int
    webhook_port: int
    external_certificate: bool


def listen(address: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ip_address(address).version == 6 else socket.AF_INET
    try:
        return socket.create_server((address, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise CannotStart(f"cannot listen on {address} port {port} ({flag}): {cause}") from error


def metrics_listeners(setup: Setup) -> list[socket.socket]:
    # Loopback is where `kubectl port-forward` arrives.
    addresses = dict.fromkeys([setup.address, LOOPBACK])
    return [listen(address, setup.metrics_port, "--metrics-port") for address in addresses]


def host_and_port(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def require_crds(client: Client, patient: bool) -> None:
    """Raise CannotStart unless Tutti's CRDs are served. With `patient`, wait out an API server outage."""
    deadline = time.monotonic() + CRD_WAIT_SECONDS
    unseen = [POD_GROUPS, QUEUES]
    while unseen:
        try:
            await client.call("GET", unseen[0].path(), params={"limit": "1"}, seconds=10)
            unseen.pop(0)
        except ApiError as error:
            if error.transient and patient:
                log.warning("waiting for the API server", cause=str(error))
                await asyncio.sleep(2)
            elif error.status != 404:
                raise CannotStart(f"cannot list {unseen[0].plural}: {error}") from error
            elif time.monotonic() < deadline:
                await asyncio.sleep(0.1)
            else:
                name = f"{unseen[0].plural}.{unseen[0].group}"
                raise CannotStart(
                    f"the CRD {name} is missing: run `kubectl apply --server-side -f crds/`"
                ) from error
