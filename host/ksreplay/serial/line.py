"""Commands over a serial line that loses and damages bytes. Every command can safely be repeated."""

import asyncio
import contextlib
import itertools
import secrets
import time
from collections.abc import AsyncIterator, Iterable

from ksprotocols import serial
from ksprotocols.constants import SERIAL_BAUD, Serial, Status
from ksreplay.errors import BoardError
from ksreplay.serial import port as ports

_PATIENCE_S = 5
_TRIES = 12
"""A board is silent once both of these have run out."""
_ANSWER_S = 0.3
_BYTE_S = 10 / SERIAL_BAUD


class Line:
    def __init__(self, port: ports.Port) -> None:
        self.port = port
        self.retries = 0
        self._reader = serial.AnswerReader()
        # At random, so that an answer to the line's last user is not taken for ours.
        self._tags = itertools.count(secrets.randbits(31))

    async def _answer(self, tag: int) -> serial.Answer:
        while True:
            for answer in self._reader.feed(await self.port.read()):
                if answer.tag == tag:
                    return answer

    async def ask_any(self, kind: Serial, tries: Iterable[bytes]) -> bytes:
        """Sends the command with each of the arguments in turn until it is answered. Returns the payload."""
        tag, give_up_s = next(self._tags), time.monotonic() + _PATIENCE_S
        for number, arguments in enumerate(tries):
            if number >= _TRIES and time.monotonic() > give_up_s:
                break
            self.retries += number > 0
            await self.port.write(frame := serial.command(kind, tag, arguments))
            with contextlib.suppress(TimeoutError):
                answer = await asyncio.wait_for(self._answer(tag), _ANSWER_S + len(frame) * _BYTE_S)
                if answer.status != Status.OK:
                    raise BoardError(f"the board at {self.port.url} refused {kind.name}.")
                return answer.payload
        raise BoardError(
            f"no board answers at {self.port.url}. Check that this is the board's serial port, that it "
            "has power, and that no other program is using the port."
        )

    async def ask(self, kind: Serial, arguments: bytes = b"") -> bytes:
        return await self.ask_any(kind, itertools.repeat(arguments))

    async def info(self) -> serial.Info:
        return serial.Info.unpack(await self.ask(Serial.INFO))


@contextlib.asynccontextmanager
async def connected(url: str) -> AsyncIterator[Line]:
    async with ports.opened(url) as port:
        yield Line(port)
