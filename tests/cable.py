"""A serial cable in software, between ksreplay and an emulated board, that a test can tamper with."""

import asyncio
import contextlib
import socket


async def _carry(reader, writer, tamper):
    writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(ConnectionError), contextlib.closing(writer):
        while data := await reader.read(4096):
            writer.write(tamper(data))


@contextlib.asynccontextmanager
async def cable(url, to_board=bytes, to_host=bytes):
    """Yields the URL of the cable's free end."""

    async def connect(host_reader, host_writer):
        reader, writer = await asyncio.open_connection(*url.removeprefix("socket://").split(":"))
        await asyncio.gather(_carry(host_reader, writer, to_board), _carry(reader, host_writer, to_host))

    with contextlib.closing(await asyncio.start_server(connect, "127.0.0.1", 0)) as server:
        yield f"socket://127.0.0.1:{server.sockets[0].getsockname()[1]}"
