"""Flows to a board, over TCP or UDP, in our dialect or the paper's."""

import asyncio
import os
import resource
from collections.abc import Callable

from ksprotocols.messages import Welcome
from ksreplay.channels.base import Channel
from ksreplay.channels.ours import OurChannel
from ksreplay.channels.paper import PaperChannel
from ksreplay.errors import BoardError, OptionError
from ksreplay.transports import Transport

__all__ = ["Channel", "allow_sockets", "open_channel", "probe"]

_PROBE_TIMEOUT_S = 5
_SPARE_FILES = 256


def allow_sockets(count: int) -> None:
    """Raises this process's limit on open files, which is usually 1,024, if that many more would pass it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = len(os.listdir("/proc/self/fd")) + count + _SPARE_FILES  # noqa: PTH208
    if needed > hard:
        raise OptionError(
            f"{count:,} flows need {needed:,} open files, and the system allows {hard:,}. "
            "Lower --boards or --flows, or raise `ulimit -Hn`."
        )
    if needed > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


async def open_channel(
    host: str, port: int, transport: Transport, psk: bytes | None, on_activity: Callable[[], None]
) -> Channel:
    """Connects to TCP on `port`, or to UDP on the next, and shakes hands."""
    loop = asyncio.get_running_loop()
    channel = (PaperChannel if transport.paper else OurChannel)(transport, on_activity)
    try:
        if transport.tcp:
            await loop.create_connection(lambda: channel, host, port)
        else:
            await loop.create_datagram_endpoint(lambda: channel, remote_addr=(host, port + 1))
    except OSError as error:
        raise BoardError(
            f"cannot connect to the board at {host}:{port}: {error}. Check that it is running."
        ) from error
    try:
        await channel.greet(psk)
    except BaseException:
        channel.close()
        raise
    return channel


async def probe(host: str, port: int, transport: Transport, psk: bytes | None) -> Welcome | None:
    """What the board says of itself, which the paper's does not."""
    try:
        async with asyncio.timeout(_PROBE_TIMEOUT_S):
            channel = await open_channel(host, port, transport, psk, lambda: None)
    except TimeoutError:
        raise BoardError(
            f"the board at {host}:{port} did not answer within {_PROBE_TIMEOUT_S} s. Check the address; "
            "the paper's own board needs --dialect paper."
        ) from None
    channel.close()
    return channel.welcome
