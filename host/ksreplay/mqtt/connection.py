"""One MQTT 5 connection, which can be cancelled at any moment and leaves nothing behind.

This is the only module that knows aiomqtt. It overrides private methods, so pyproject.toml pins the release.
"""

import asyncio
import concurrent.futures
import contextlib
import logging
import socket
import ssl
import threading
from collections.abc import AsyncIterator, Awaitable
from typing import Any, NamedTuple, TypeVar

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from ksprotocols.errors import KsError
from ksreplay.mqtt.broker import PASSWORD_VARIABLE, Broker

Result = TypeVar("Result")

CONNECT_S = 5
_ANSWER_S = 15
_KEEPALIVE_S = 15
_MAX_WAITING_MESSAGES = 1000
_MAX_PACKET_BYTES = 1 << 18
_UNHEARD = logging.Logger(__name__, logging.CRITICAL + 1)


class BrokerError(KsError):
    """The broker is out of reach, silent or unwilling."""


class Letter(NamedTuple):
    """A message to publish."""

    topic: str
    payload: bytes
    retain_s: int = 0
    """How long the broker keeps it for watchers who come later."""


def _properties(packet: int, **values: int) -> Properties:
    properties = Properties(packet)  # type: ignore[no-untyped-call]
    for name, value in values.items():
        if value:
            setattr(properties, name, value)
    return properties


def _dial(broker: Broker) -> socket.socket:
    plain = socket.create_connection((broker.host, broker.port), CONNECT_S)
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return broker.tls.wrap_socket(plain, server_hostname=broker.host) if broker.tls else plain


async def _open_socket(broker: Broker) -> socket.socket:
    """aiomqtt would dial in the loop's executor, where a hung name server keeps the program from ending."""
    opened: concurrent.futures.Future[socket.socket] = concurrent.futures.Future()
    opened.set_running_or_notify_cancel()

    def dial() -> None:
        try:
            opened.set_result(_dial(broker))
        except OSError as error:
            opened.set_exception(error)

    threading.Thread(target=dial, daemon=True).start()
    try:
        return await asyncio.wrap_future(opened)
    except asyncio.CancelledError:
        opened.add_done_callback(lambda _: None if opened.exception() else opened.result().close())
        raise


class Connection(aiomqtt.Client):
    _refusal: ReasonCode | None = None

    async def post(self, letter: Letter) -> None:
        """Returns once the broker has accepted it."""
        expiry = _properties(PacketTypes.PUBLISH, MessageExpiryInterval=letter.retain_s)
        await self.publish(letter.topic, letter.payload, 1, bool(letter.retain_s), expiry, timeout=_ANSWER_S)
        if self._refusal is not None:
            raise aiomqtt.MqttCodeError(self._refusal)

    async def follow(self, topics: str) -> None:
        for code in await self.subscribe(topics, qos=1):
            if isinstance(code, ReasonCode) and code.is_failure:
                raise aiomqtt.MqttCodeError(code)

    def _begin(self, opened: socket.socket) -> None:
        self._client._create_socket = lambda: opened  # type: ignore[method-assign]
        super()._client_connect()

    def _client_connect(self) -> None:
        """`_begin` has done it, without blocking."""

    def _on_publish(
        self, client: Any, userdata: Any, mid: int, reason_code: ReasonCode, properties: Any
    ) -> None:
        """aiomqtt takes a refusal for an acknowledgement."""
        if reason_code.is_failure:
            self._refusal = reason_code
        super()._on_publish(client, userdata, mid, reason_code, properties)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        """aiomqtt does it a turn of the loop later, when the socket may be closed."""
        self._loop.add_writer(sock.fileno(), client.loop_write)

    async def _wait_for(self, fut: Awaitable[Result], timeout: float | None) -> Result:
        """aiomqtt's own waits on after the connection is lost, and can swallow a cancellation."""
        answer = asyncio.ensure_future(fut)
        either: list[asyncio.Future[Any]] = [answer, self._disconnected]
        try:
            await asyncio.wait(either, timeout=timeout or CONNECT_S, return_when="FIRST_COMPLETED")
            if answer.done():
                return answer.result()
            raise aiomqtt.MqttError("closed") if self._disconnected.done() else TimeoutError()
        finally:
            answer.cancel()

    def _drop(self) -> None:
        """With no goodbye, so that the broker publishes the will."""
        self._client._sock_close()
        for future in (self._connected, self._disconnected):
            if future.done() and not future.cancelled():
                future.exception()  # Or asyncio logs that nobody looked.


def _explain(error: Exception) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            return (
                f"has a certificate that cannot be trusted ({error.verify_message.rstrip('.')}). "
                "Check the host's name, and name its CA with ?ca=FILE"
            )
        case ssl.SSLError():
            return f"failed in TLS ({error.reason}). Check the port, and whether it wants mqtt://"
        case TimeoutError() | ConnectionResetError():
            return "gives no answer. Check the port, and whether it wants mqtt:// or mqtts://"
        case OSError():
            return f"is out of reach ({error.strerror}). Check the URL, and that the broker runs"
        case aiomqtt.MqttCodeError(rc=ReasonCode() as code):
            return (
                f"refuses us ({code}). Check the user, the password or {PASSWORD_VARIABLE}, and that the "
                "broker speaks MQTT 5 and allows these topics"
            )
    return "closed the connection. Check that it runs"


@contextlib.asynccontextmanager
async def connected(
    broker: Broker, name: str, *, will: Letter | None = None, session_s: int = 0
) -> AsyncIterator[Connection]:
    """Raises BrokerError. The broker holds messages for `name` for `session_s` after the connection ends."""
    connection = Connection(
        broker.host,
        broker.port,
        username=broker.user,
        password=broker.password,  # type: ignore[arg-type]  # paho takes bytes too.
        identifier=name,
        protocol=aiomqtt.ProtocolVersion.V5,
        keepalive=_KEEPALIVE_S,
        clean_start=not session_s,
        properties=_properties(
            PacketTypes.CONNECT, SessionExpiryInterval=session_s, MaximumPacketSize=_MAX_PACKET_BYTES
        ),
        will=will
        and aiomqtt.Will(
            will.topic,
            will.payload,
            1,
            bool(will.retain_s),
            _properties(PacketTypes.WILLMESSAGE, MessageExpiryInterval=will.retain_s),
        ),
        max_queued_incoming_messages=_MAX_WAITING_MESSAGES,
        logger=_UNHEARD,
    )
    try:
        with await _open_socket(broker) as opened:
            try:
                connection._begin(opened)
                yield await connection.__aenter__()
                await connection.__aexit__(None, None, None)
            finally:
                connection._drop()
    except (OSError, aiomqtt.MqttError) as error:
        raise BrokerError(f"the MQTT broker {broker} {_explain(error)}.") from None
