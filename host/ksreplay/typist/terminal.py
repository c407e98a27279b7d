"""The user's terminal, key by key. It tells when a prompted line's keys came, and keeps nothing else."""

import asyncio
import codecs
import contextlib
import os
import termios
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ksreplay.errors import TypingError

CONTROLLING = "/dev/tty"
_END_OF_FILE = "\x04"
_CORRECTIONS = "\b\x7f\x15\x17"  # Backspace, Delete, Ctrl-U and Ctrl-W.
# While this is on, xterm and its heirs put an escape sequence before pasted text, however slowly it comes.
_MARK_PASTES, _UNMARK_PASTES = "\x1b[?2004h", "\x1b[?2004l"


@dataclass
class Line:
    times_ns: list[int] = field(default_factory=list)
    """When each key came, Return included, on the monotonic clock. Whole only if there is no fault."""
    fault: str | None = None


def _fault(key: str) -> str:
    if key == "\x1b":
        return "it was pasted, or has a key that is no character"
    return "it was corrected" if key in _CORRECTIONS else "it is not the text"


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def write(self, text: str) -> None:
        data = text.encode(errors="replace")
        while data:
            data = data[os.write(self._descriptor, data) :]

    async def _read(self) -> tuple[int, bytes]:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._descriptor, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(self._descriptor)
        return time.monotonic_ns(), os.read(self._descriptor, 4096)

    async def line(self, prompt: str, wanted: str) -> Line:
        """Reads up to Return. What was typed before the prompt is dropped, and echo stops at a wrong key."""
        termios.tcflush(self._descriptor, termios.TCIFLUSH)
        self.write(prompt)
        line, decoder = Line(), codecs.getincrementaldecoder("utf-8")("replace")
        while True:
            time_ns, data = await self._read()
            if not data or _END_OF_FILE.encode() in data:
                raise TypingError("the terminal's input ended.")
            for key in decoder.decode(data).replace("\n", "\r"):
                if not line.fault and key == (wanted + "\r")[len(line.times_ns)]:
                    line.times_ns.append(time_ns)
                    self.write(key.strip("\r"))
                elif not line.fault:
                    line.fault = _fault(key)
                    self.write("" if key == "\r" else "  (press Return)")
                if key == "\r":
                    return line


def _key_by_key(settings: list[Any]) -> list[Any]:
    iflag, oflag, cflag, lflag, ispeed, ospeed, controls = settings
    controls = [*controls]
    controls[termios.VMIN], controls[termios.VTIME] = 1, 0
    # Ctrl-C still interrupts. Ctrl-Z and Ctrl-\ would leave the terminal as it is now, so they are mere keys.
    controls[termios.VSUSP] = controls[termios.VQUIT] = 0
    iflag &= ~(termios.IXON | termios.IGNCR | termios.ISTRIP)
    lflag = lflag & ~(termios.ICANON | termios.ECHO | termios.IEXTEN)
    lflag |= (
        termios.ISIG | termios.NOFLSH
    )  # Else Ctrl-C could empty the queue under a read, which would hang.
    return [iflag, oflag, cflag, lflag, ispeed, ospeed, controls]


@contextlib.contextmanager
def opened(path: str) -> Iterator[Terminal]:
    """However the block ends, the terminal gets its settings back, and keys left unread are dropped."""
    with contextlib.ExitStack() as stack:
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_NOCTTY)
            stack.callback(os.close, descriptor)
            settings = termios.tcgetattr(descriptor)
        except (OSError, termios.error) as error:
            raise TypingError(
                f"there is no terminal to type in ({path}: {error.args[1]}). Run this in one; over SSH, "
                "with ssh -t."
            ) from error
        if path == CONTROLLING and os.tcgetpgrp(descriptor) != os.getpgrp():
            raise TypingError("keys are read only in the foreground. Run this there.")
        terminal = Terminal(descriptor)
        try:
            termios.tcsetattr(descriptor, termios.TCSAFLUSH, _key_by_key(settings))
            terminal.write(_MARK_PASTES)
            yield terminal
        except termios.error as error:
            raise TypingError(f"the terminal is gone: {error.args[1]}.") from error
        finally:
            with contextlib.suppress(OSError, termios.error):  # It may have hung up.
                termios.tcsetattr(descriptor, termios.TCSAFLUSH, settings)
                terminal.write(_UNMARK_PASTES)
