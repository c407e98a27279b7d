"""A Malta board in a QEMU process of our own."""

import asyncio
import contextlib
import os
import socket
import struct
from collections import deque
from collections.abc import AsyncIterator
from pathlib import Path

from ksprotocols import constants as c
from ksreplay.errors import BoardError
from ksreplay.programs import QEMU, SETPRIV

LOOPBACK = "127.0.0.1"
_BOOT_BLOCK = struct.Struct(f"<IBB{c.SEED_BYTES}s{c.PSK_BYTES}s")
_BOOT_TIMEOUT_S = 8
_STOP_TIMEOUT_S = 1
_PORT_TRIES = 5
_PORT_TAKEN = "Could not set up host forwarding rule"
_CAPTURE_FAILED = "network dump write error"
# setpriv asks the kernel to kill QEMU when we die; the shell covers our dying before it could ask.
_UNLESS_ORPHANED = 'test "$PPID" = "$0" && exec "$@"'


class QemuBoard:
    """A running board: TCP on `port`, and UDP on the next."""

    host = LOOPBACK

    def __init__(self, process: asyncio.subprocess.Process, port: int, capture: Path | None) -> None:
        self.process = process
        self.port = port
        self._capture = capture
        self._said: deque[str] = deque(maxlen=5)
        self._ready = asyncio.Event()
        self.failure = asyncio.create_task(self._listen())
        """Ends, with the error to raise, when the board can no longer be trusted."""

    async def _listen(self) -> BoardError:
        assert self.process.stdout
        async for raw in self.process.stdout:
            line = raw.decode(errors="replace").strip()
            if line == c.CONSOLE_READY:
                self._ready.set()
            elif line.startswith(c.CONSOLE_PANIC):
                return BoardError(
                    f"the firmware stopped: {line}. This is a bug in ksreplay; please report it."
                )
            elif _CAPTURE_FAILED in line:
                return BoardError(f"QEMU cannot write {self._capture}. Is the disk full? Free some room.")
            elif "icount sleep disabled" not in line:  # QEMU's remark on our idle loop.
                self._said.append(line)
        status = await self.process.wait()
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        said = "".join(f"\n  {line}" for line in self._said)
        return BoardError(f"QEMU {how}. Run `ksreplay doctor`, and check the machine's free memory.{said}")

    async def wait_ready(self) -> None:
        ready = asyncio.create_task(self._ready.wait())
        try:
            await asyncio.wait([ready, self.failure], timeout=_BOOT_TIMEOUT_S, return_when="FIRST_COMPLETED")
        finally:
            ready.cancel()
        if self.failure.done():
            raise self.failure.result()
        if not self._ready.is_set():
            raise BoardError(
                f"the firmware did not start in QEMU within {_BOOT_TIMEOUT_S} s. Run `ksreplay doctor`."
            )

    async def stop(self) -> None:
        """SIGTERM lets QEMU finish the packet that it is writing, but a hung one ignores it."""
        try:
            with contextlib.suppress(ProcessLookupError, TimeoutError):
                self.process.terminate()
                await asyncio.wait_for(self.process.wait(), _STOP_TIMEOUT_S)
        finally:
            with contextlib.suppress(ProcessLookupError):
                self.process.kill()
            self.failure.cancel()
            await self.process.wait()


def _free_port() -> int:
    """A TCP port whose successor is free for UDP. Two QEMUs can share a UDP port, but never the TCP one."""
    while True:
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            tcp.bind((LOOPBACK, 0))
            port: int = tcp.getsockname()[1]
            with contextlib.suppress(OSError, OverflowError):
                udp.bind((LOOPBACK, port + 1))
                return port


def _arguments(image: Path, port: int, boot_block: int, capture: Path | None) -> list[str]:
    forwards = f"hostfwd=tcp:{LOOPBACK}:{port}-:{c.TCP_PORT},hostfwd=udp:{LOOPBACK}:{port + 1}-:{c.UDP_PORT}"
    arguments = [
        *(
            "-M",
            "malta",
            "-m",
            "32",
            "-nodefaults",
            "-no-user-config",
            "-display",
            "none",
            "-serial",
            "stdio",
        ),
        *("-icount", "shift=2,sleep=off", "-kernel", str(image)),
        *("-device", f"loader,file=/proc/self/fd/{boot_block},addr={c.BOOT_BLOCK_ADDRESS},force-raw=on"),
        *("-netdev", f"user,id=net,ipv6=off,{forwards}", "-device", "pcnet,netdev=net,addr=0b,romfile="),
    ]
    if capture:
        arguments += ["-object", f"filter-dump,id=dump,netdev=net,file={str(capture).replace(',', ',,')}"]
    return arguments


async def _launch(
    image: Path, capture: Path | None, psk: bytes | None, settings: int, core: int | None
) -> QemuBoard:
    port = _free_port()
    settings |= c.Setting.SEED | (c.Setting.KEY if psk else 0)
    # In memory, so that the seed and the key are on no disk and on no command line.
    with open(os.memfd_create("boot"), "wb", buffering=0) as boot:
        seed = os.urandom(c.SEED_BYTES)
        boot.write(_BOOT_BLOCK.pack(c.BOOT_BLOCK_MAGIC, c.Clock.VIRTUAL, settings, seed, psk or b""))
        process = await asyncio.create_subprocess_exec(
            *(SETPRIV.require(), "--pdeathsig", "KILL", "/bin/sh", "-c", _UNLESS_ORPHANED, str(os.getpid())),
            *([] if core is None else ["taskset", "--cpu-list", str(core)]),
            *(QEMU.require(), *_arguments(image, port, boot.fileno(), capture)),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            pass_fds=[boot.fileno()],
            start_new_session=True,  # Ctrl-C is for us; we stop QEMU in our own time.
        )
    return QemuBoard(process, port, capture)


@contextlib.asynccontextmanager
async def virtual_board(
    image: Path,
    *,
    capture: Path | None = None,
    psk: bytes | None = None,
    settings: int = 0,
    core: int | None = None,
) -> AsyncIterator[QemuBoard]:
    """Boots a board on the virtual clock, pinned to `core`, and stops it on the way out."""
    for tries_left in reversed(range(_PORT_TRIES)):
        board = await _launch(image, capture, psk, settings, core)
        try:
            try:
                await board.wait_ready()
            except BoardError as error:
                if tries_left and _PORT_TAKEN in str(error):
                    continue
                raise
            yield board
            return
        finally:
            await board.stop()
