"""What kube-proxy does for a Service: passes each connection to one of its endpoints."""

import asyncio
from contextlib import asynccontextmanager, suppress


@asynccontextmanager
async def relay(host, port, endpoints):
    """Yields the port. `endpoints()` gives (host, port) pairs; it takes the first that answers."""
    connections = {}

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)
                await writer.drain()
        writer.close()

    async def connect(reader, writer):
        connections[writer] = asyncio.current_task()
        for endpoint in endpoints():
            with suppress(OSError):
                far_reader, far_writer = await asyncio.open_connection(*endpoint)
                await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
                break
        writer.close()
        del connections[writer]

    server = await asyncio.start_server(connect, host, port)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for writer in connections:
            writer.transport.abort()
        await asyncio.gather(*connections.values())
