"""`watch`: the runs that publish to a broker, as a stream of events."""

import asyncio
import contextlib
import secrets
import time
import warnings
from collections.abc import AsyncGenerator

from ksprotocols.errors import Warn
from ksreplay.mqtt import messages
from ksreplay.mqtt.broker import parse
from ksreplay.mqtt.connection import BrokerError, Connection, connected
from ksreplay.mqtt.ledger import Ledger
from ksreplay.mqtt.messages import Row, Status

_RETRY_S = 0.5
_SESSION_S = 300
_TICK_S = 1


async def _events(connection: Connection, ledger: Ledger, warn: Warn) -> AsyncGenerator[Status | Row]:
    arrival = asyncio.ensure_future(anext(connection.messages))
    ticked_s = time.monotonic()
    try:
        while True:
            await asyncio.wait([arrival], timeout=_TICK_S)
            if time.monotonic() - ticked_s >= _TICK_S:  # Counted, so that our own stall is not a run's.
                ticked_s = time.monotonic()
                for status in ledger.wait(_TICK_S):
                    yield status
            if not arrival.done():
                continue
            payload = arrival.result().payload
            arrival = asyncio.ensure_future(anext(connection.messages))
            try:
                heard = messages.decode(payload) if payload else []  # An empty one clears a retained status.
            except messages.MessageError as error:
                warn(f"a message was passed over: {error}. Others like it will be too.")
                continue
            for event in filter(None, map(ledger.enter, heard)):
                yield event
    finally:
        if not arrival.cancel() and not arrival.cancelled():
            arrival.exception()


async def watch(
    url: str = "mqtt://127.0.0.1", *, warn: Warn = warnings.warn, note: Warn | None = None
) -> AsyncGenerator[Status | Row]:
    """Yields each run's `Status` when it changes, and each `Row` once, for as long as it is iterated.

    It raises KsError if the first connection fails; after that it reconnects. `note` is told each time that
    the subscription stands. The last status of runs that ended in the past day comes first.
    """
    broker, ledger, name = parse(url), Ledger(), f"kswatch{secrets.token_hex(8)}"
    warned: set[str] = set()
    was_online = False

    def warn_once(message: str) -> None:
        if message not in warned and len(warned) < 100:
            warned.add(message)
            warn(message)

    while True:
        try:
            async with connected(broker, name, session_s=_SESSION_S) as connection:
                await connection.follow(f"{broker.prefix}/+/+")
                was_online = True
                warned.clear()
                if note:
                    note(f"Watching {broker}")
                async with contextlib.aclosing(_events(connection, ledger, warn_once)) as events:
                    async for event in events:
                        yield event
        except BrokerError as error:
            if not was_online:
                raise
            warn_once(f"{error} Trying again.")
        await asyncio.sleep(_RETRY_S)
