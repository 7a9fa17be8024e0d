"""Starts the page's parts, and serves until the user interrupts."""

import asyncio
import os
import signal
import socket
from collections.abc import Sequence

from tutti.cli.common import Problem
from tutti.cli.output import note, write
from tutti.cli.ui.follower import Follower
from tutti.cli.ui.server import serving
from tutti.cli.ui.state import ClusterState
from tutti.cluster.client import Client
from tutti.runtime.interpreter import tune_interpreter


async def run(
    client: Client, port: int, namespace: str | None, grace_period: str, rates: Sequence[str]
) -> None:
    with listen(port) as listener:
        state = ClusterState(grace_period)
        async with Follower(client, state, namespace), serving(listener, client, state, rates) as address:
            tune_interpreter()
            interrupted = asyncio.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, interrupted.set)
            write(address + "\n")
            note("Open this address in your browser, and keep it to yourself. Ctrl-C stops the page.")
            await interrupted.wait()


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = f"cannot listen on port {port}: {os.strerror(error.errno or 0)}"
        raise Problem(cause, "choose another --port, or leave it out") from error
