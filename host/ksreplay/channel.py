"""One flow to a board, over TCP or UDP: the handshake, then one row after another."""

import asyncio
import os
from collections.abc import Callable
from typing import Any, TypeVar

from ksprotocols import constants as c
from ksprotocols import messages
from ksprotocols.constants import Reason
from ksprotocols.errors import ProtocolError
from ksprotocols.messages import End, Hello, Message, Refusal, Request, Welcome
from ksprotocols.records import RecordStream
from ksprotocols.replies import ReplyReader
from ksreplay.errors import BoardError
from ksreplay.transports import Transport

_REPEAT_S = 0.5
_ADVICE = {
    Reason.VERSION: "it speaks protocol version {detail}. Give it this release's firmware",
    Reason.MALFORMED: "it found the frame malformed. Give it this release's firmware",
    Reason.INTERVAL_SHORT: "interval {position} is too short for it. Correct or remove the row",
    Reason.INTERVAL_LONG: "interval {position} is too long for it. Correct or remove the row",
    Reason.BUSY: "it has no room for another flow or row. Use fewer --flows",
    Reason.NO_KEY: "it has no AES key. Give it one, or use a transport without AES",
    Reason.NO_ENTROPY: "it has no random seed, so it cannot do AES safely. Use a transport without AES",
    Reason.AUTHENTICATION: "an AES record failed its check: the key is wrong or the record was changed. "
    "Check --key",
    Reason.CIPHER: "it does not know the cipher. Give it this release's firmware",
    Reason.CLEARTEXT: "it is set to serve AES only. Use an AES transport",
}

Answer = TypeVar("Answer", Welcome, End)


class Channel(asyncio.BufferedProtocol, asyncio.DatagramProtocol):
    """Keys are read and thrown away: timings come from the capture, never from a socket."""

    welcome: Welcome

    def __init__(self, tcp: bool, on_activity: Callable[[], None]) -> None:
        self._tcp = tcp
        self._on_activity = on_activity
        self._buffer = memoryview(bytearray(2 * c.MAX_FRAME_BYTES))
        self._reader = ReplyReader()
        self._records: RecordStream | None = None
        self._answers: asyncio.Queue[Message | Exception | None] = asyncio.Queue()
        self._serial = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport: Any = transport
        if not self._tcp:
            self._transport.max_size = c.MAX_FRAME_BYTES  # asyncio allocates this much for each datagram.

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._on_activity()
        try:
            for message in self._reader.feed(self._buffer[:nbytes]):
                self._answers.put_nowait(message)
        except ProtocolError as error:
            self._answers.put_nowait(BoardError(f"the board's answer cannot be read: {error}"))

    def datagram_received(self, data: bytes, addr: object) -> None:
        self._on_activity()
        if len(data) > c.FRAME_HEAD_BYTES and data[2] not in (c.Kind.KEY, c.Kind.START):
            try:
                self._answers.put_nowait(messages.decode(data))
            except ProtocolError:
                return  # As good as lost, and the request is repeated.

    def error_received(self, exc: Exception) -> None:
        self._answers.put_nowait(BoardError(f"the board cannot be reached: {exc}"))

    def connection_lost(self, exc: Exception | None) -> None:
        self._answers.put_nowait(BoardError(f"the board closed the connection{f': {exc}' if exc else ''}"))

    def close(self) -> None:
        self._transport.close()

    def _write(self, frame: bytes) -> None:
        if self._tcp:
            self._transport.write(self._records.seal(frame) if self._records else frame)
        else:
            for datagram in messages.datagrams(frame):
                self._transport.sendto(datagram)

    async def _ask(self, question: Hello | Request, kind: type[Answer], what: str) -> Answer:
        """Over UDP it asks again and again; the sender's watchdog ends that if the board stays silent."""
        frame = messages.encode(question)
        wanted = question.label.id if isinstance(question, Request) else None
        repeat: asyncio.TimerHandle | None = None
        answer: Message | Exception | None = None
        try:
            while True:
                if answer is None:
                    self._write(frame)
                    if not self._tcp:
                        repeat = asyncio.get_running_loop().call_later(
                            _REPEAT_S, self._answers.put_nowait, None
                        )
                answer = await self._answers.get()
                if isinstance(answer, Exception):
                    raise answer
                if isinstance(answer, Refusal):
                    advice = _ADVICE[answer.reason].format(detail=answer.detail, position=answer.detail + 1)
                    raise BoardError(f"the board refused {what}: {advice}.")
                if isinstance(answer, kind) and getattr(answer, "id", None) == wanted:
                    return answer
        finally:
            if repeat:
                repeat.cancel()

    async def greet(self, cipher: c.Cipher, psk: bytes | None) -> None:
        hello = Hello(cipher, os.urandom(c.RANDOM_BYTES))
        self.welcome = await self._ask(hello, Welcome, "the handshake")
        if self.welcome.cipher != cipher:
            raise BoardError(f"the board answered with cipher {self.welcome.cipher.name}, not {cipher.name}.")
        if cipher:
            assert psk
            self._records, self._reader.records = (
                RecordStream(psk, cipher, hello.random, self.welcome.random, direction)
                for direction in (c.Direction.TO_BOARD, c.Direction.TO_HOST)
            )

    async def replay(self, request: Request) -> End:
        self._serial += 1
        return await self._ask(request._replace(serial=self._serial), End, f"row {request.label.id.row + 1}")


async def open_channel(
    host: str,
    port: int,
    transport: Transport,
    psk: bytes | None,
    on_activity: Callable[[], None] = lambda: None,
) -> Channel:
    """Connects to TCP on `port`, or to UDP on the next, and shakes hands."""
    loop = asyncio.get_running_loop()
    channel = Channel(transport.tcp, on_activity)
    try:
        if transport.tcp:
            await loop.create_connection(lambda: channel, host, port)
        else:
            await loop.create_datagram_endpoint(lambda: channel, remote_addr=(host, port + 1))
    except OSError as error:
        raise BoardError(f"cannot connect to the board at {host}:{port}: {error}") from error
    try:
        await channel.greet(transport.cipher, psk)
    except BaseException:
        channel.close()
        raise
    return channel
