"""What kube-proxy does for a Service: passes each connection to one of its endpoints."""

import asyncio
from contextlib import suppress


class Relay:
    def __init__(self, host, port, endpoints):
        """`endpoints()` gives (host, port) pairs, and a connection takes the first that answers."""
        self.host, self.port, self._endpoints = host, port, endpoints
        self._connections = {}

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._connect, self.host, self.port)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await self.hang_up()

    async def hang_up(self):
        for writer in self._connections:
            writer.transport.abort()
        await asyncio.gather(*self._connections.values())

    async def _connect(self, reader, writer):
        self._connections[writer] = asyncio.current_task()
        for endpoint in self._endpoints():
            with suppress(OSError):
                far_reader, far_writer = await asyncio.open_connection(*endpoint)
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))
                break
        writer.close()
        del self._connections[writer]


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
    writer.close()
