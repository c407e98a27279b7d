"""Somebody at a real pseudo-terminal, and a FIFO in place of their keyboard's event device."""

import asyncio
import concurrent.futures
import os
import select
import subprocess
import termios
import time

from boards import PATIENCE_S
from ksreplay.typist.keyboard import EV_KEY, EVENT

ENTER, LEFT_SHIFT = 28, 42


class Typist:
    def __init__(self):
        self._master, self._slave = os.openpty()
        self.path = os.ttyname(self._slave)
        self._settings = termios.tcgetattr(self._slave)
        self.screen, self._seen = "", 0
        self._process = None
        self._pool = concurrent.futures.ThreadPoolExecutor(1)

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()
        os.close(self._master)
        self._pool.shutdown()
        os.close(self._slave)

    def start(self, *words):
        """Runs a program with this as its controlling terminal."""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._slave)
        self._process = subprocess.Popen(["setsid", "--ctty", *map(str, words)], **streams)
        self._has_ended, self._result = lambda: self._process.poll() is not None, self._process.wait
        return self._process

    def call(self, function, *arguments, **options):
        """Runs a coroutine of the API on this terminal, in a thread."""
        future = self._pool.submit(asyncio.run, function(*arguments, **{"terminal": self.path} | options))
        self._has_ended, self._result = future.done, future.result

    def sees(self, text="> "):
        """Waits for more output with this text, by default a prompt. False if the program ends first."""
        deadline_s = time.monotonic() + PATIENCE_S
        while (found := self.screen.find(text, self._seen)) < 0:
            assert time.monotonic() < deadline_s, self.screen
            has_ended = self._has_ended()
            if select.select([self._master], [], [], 0.02)[0]:
                self.screen += os.read(self._master, 4096).decode(errors="replace")
            elif has_ended:
                return False
        self._seen = found + len(text)
        return True

    def type(self, keys, delays_s=()):
        """`delays_s` are those before the second key and on; by default 10 ms."""
        for key, delay_s in zip(keys, [*delays_s, 0] if delays_s else [0.01] * len(keys), strict=True):
            os.write(self._master, key.encode())
            time.sleep(delay_s)

    def agree(self):
        assert self.sees("Type yes to agree: "), self.screen
        self.type(["yes\r"])

    def obey(self, delays_s=lambda _: (), before=lambda _: None):
        """Types what each prompt asks for, also again where a busy machine made keys arrive together."""
        while self.sees():
            label, _, line = self.screen[: self._seen].rpartition("[")[2].partition("] Type  ")
            keys = line.removesuffix("  > ") + "\r"
            before(keys)
            self.type(keys, delays_s(int(label.partition("/")[0])))
        return self.result()

    def result(self):
        """The exit status or the return value, once it is checked that the terminal is as it was."""
        assert not self.sees("\0")
        assert termios.tcgetattr(self._slave) == self._settings
        assert self.screen.count("\x1b[?2004h") == self.screen.count("\x1b[?2004l")
        assert "Traceback" not in self.screen, self.screen
        return self._result()


class Keyboard:
    def __init__(self, path):
        os.mkfifo(path)
        self.path, self._descriptor = path, os.open(path, os.O_RDWR)

    def close(self):
        os.close(self._descriptor)

    def report(self, events):
        """Takes (milliseconds from now, code, value[, type]), and returns after the last press."""
        now_us = time.monotonic_ns() // 1000 + 1
        packed = (
            EVENT.pack(*divmod(now_us + round(1000 * at_ms), 1_000_000), *(kind or [EV_KEY]), code, value)
            for at_ms, code, value, *kind in sorted(events, key=lambda event: event[0])
        )
        os.write(self._descriptor, b"".join(packed))
        time.sleep(max(event[0] for event in events if event[2] == 1) / 1000 + 0.001)


def strokes(*keys):
    """Events from (code, press, release)."""
    return [event for code, press, release in keys for event in ((press, code, 1), (release, code, 0))]
