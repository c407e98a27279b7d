"""The host side of ksreplay. docs/api.md describes this asyncio API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ksprotocols.errors import KsError

if TYPE_CHECKING:
    from ksreplay.emulator import emulate
    from ksreplay.machine import doctor, prepare
    from ksreplay.mqtt.messages import Row, Status
    from ksreplay.mqtt.watching import watch
    from ksreplay.result import Run
    from ksreplay.run import send
    from ksreplay.serial.control import board_info
    from ksreplay.sweeps import sweep

# Loaded on first use, so that the command line starts quickly.
_HOMES = {
    "board_info": "serial.control",
    "emulate": "emulator",
    "sweep": "sweeps",
    "doctor": "machine",
    "prepare": "machine",
    "Run": "result",
    "send": "run",
    "watch": "mqtt.watching",
    "Row": "mqtt.messages",
    "Status": "mqtt.messages",
}

__all__ = [
    "KsError",
    "Row",
    "Run",
    "Status",
    "board_info",
    "doctor",
    "emulate",
    "prepare",
    "send",
    "sweep",
    "watch",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
