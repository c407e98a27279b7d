"""The host side of ksreplay. docs/api.md describes this asyncio API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ksprotocols.errors import KsError

if TYPE_CHECKING:
    from ksreplay.emulator import emulate
    from ksreplay.firmware.files import build_firmware
    from ksreplay.machine import doctor, prepare
    from ksreplay.mqtt.messages import Row, Status
    from ksreplay.mqtt.watching import watch
    from ksreplay.reports.folder import Report
    from ksreplay.reports.reproduction import reproduce
    from ksreplay.reports.runs_report import report
    from ksreplay.result import Run
    from ksreplay.run import send
    from ksreplay.serial.control import board_console, board_info, board_set
    from ksreplay.serial.flashing import flash
    from ksreplay.serial.self_test import board_test
    from ksreplay.stages import convert, evaluate
    from ksreplay.sweeps import sweep
    from ksreplay.typist.guarding import guard
    from ksreplay.typist.profiles import enroll
    from ksreplay.typist.recording import record
    from ksreplay.typist.verification import verify

# Loaded on first use, so that the command line starts quickly.
_HOMES = {
    "board_console": "serial.control",
    "board_info": "serial.control",
    "board_set": "serial.control",
    "board_test": "serial.self_test",
    "build_firmware": "firmware.files",
    "convert": "stages",
    "evaluate": "stages",
    "flash": "serial.flashing",
    "emulate": "emulator",
    "sweep": "sweeps",
    "doctor": "machine",
    "prepare": "machine",
    "Report": "reports.folder",
    "report": "reports.runs_report",
    "reproduce": "reports.reproduction",
    "Run": "result",
    "send": "run",
    "record": "typist.recording",
    "enroll": "typist.profiles",
    "verify": "typist.verification",
    "guard": "typist.guarding",
    "watch": "mqtt.watching",
    "Row": "mqtt.messages",
    "Status": "mqtt.messages",
}

__all__ = [
    "KsError",
    "Report",
    "Row",
    "Run",
    "Status",
    "board_console",
    "board_info",
    "board_set",
    "board_test",
    "build_firmware",
    "convert",
    "doctor",
    "emulate",
    "enroll",
    "evaluate",
    "flash",
    "guard",
    "prepare",
    "record",
    "report",
    "reproduce",
    "send",
    "sweep",
    "verify",
    "watch",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
