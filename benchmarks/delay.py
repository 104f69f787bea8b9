"""A TCP relay on loopback that adds a round-trip time, as a distant server would have."""

import asyncio
import multiprocessing
import socket
from contextlib import contextmanager, suppress


@contextmanager
def delayed(port, round_trip):
    """Yield a port that leads to `port`. The relay is a process, so it shares no interpreter."""
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        relay = multiprocessing.get_context("fork").Process(
            target=lambda: asyncio.run(_serve(listener, port, round_trip / 2)), daemon=True
        )
        relay.start()
        try:
            yield listener.getsockname()[1]
        finally:
            relay.kill()
            relay.join()


async def _serve(listener, port, delay):
    async def relay(near_reader, near_writer):
        # asyncio does this itself only for sockets that it has made.
        near_writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(
                _forward(near_reader, far_writer, delay), _forward(far_reader, near_writer, delay)
            )
        near_writer.close()

    server = await asyncio.start_server(relay, sock=listener)
    await server.serve_forever()


async def _forward(reader, writer, delay):
    loop = asyncio.get_running_loop()
    under_way = asyncio.Queue(256)

    async def deliver():
        while True:
            due, data = await under_way.get()
            await asyncio.sleep(due - loop.time())
            if not data:
                writer.close()
                return
            with suppress(OSError):
                writer.write(data)
                await writer.drain()

    delivering = asyncio.create_task(deliver())
    with suppress(OSError):
        while data := await reader.read(2**18):
            await under_way.put((loop.time() + delay, data))
    await under_way.put((loop.time() + delay, b""))
    await delivering
