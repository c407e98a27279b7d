"""Signals that reach a command at awkward moments."""

import subprocess
import sys

LATE_SIGNAL = """
import asyncio, signal
from asyncio.selector_events import BaseSelectorEventLoop as Loop
from ksreplay.cli import running

close = Loop.close
Loop.close = lambda loop: (close(loop), signal.raise_signal(signal.SIGTERM))
print(running.run(asyncio.sleep(0, "done")))
"""


def test_a_signal_while_the_event_loop_closes_prints_nothing():
    """Wireshark sends one just as a capture ends, and shows what we print in a dialog."""
    done = subprocess.run([sys.executable, "-c", LATE_SIGNAL], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("done\n", "")
