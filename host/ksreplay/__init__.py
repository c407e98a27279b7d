"""The host side of ksreplay. docs/api.md describes this asyncio API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ksprotocols.errors import KsError as KsError

if TYPE_CHECKING:
    from ksreplay.emulator import emulate as emulate
    from ksreplay.firmware.files import build_firmware as build_firmware
    from ksreplay.machine import doctor as doctor
    from ksreplay.machine import prepare as prepare
    from ksreplay.mqtt.messages import Row as Row
    from ksreplay.mqtt.messages import Status as Status
    from ksreplay.mqtt.watching import watch as watch
    from ksreplay.reports.folder import Report as Report
    from ksreplay.reports.reproduction import reproduce as reproduce
    from ksreplay.reports.runs_report import report as report
    from ksreplay.result import Run as Run
    from ksreplay.run import send as send
    from ksreplay.serial.control import board_console as board_console
    from ksreplay.serial.control import board_info as board_info
    from ksreplay.serial.control import board_set as board_set
    from ksreplay.serial.flashing import flash as flash
    from ksreplay.serial.self_test import board_test as board_test
    from ksreplay.stages import convert as convert
    from ksreplay.stages import evaluate as evaluate
    from ksreplay.sweeps import sweep as sweep
    from ksreplay.typist.guarding import guard as guard
    from ksreplay.typist.profiles import enroll as enroll
    from ksreplay.typist.recording import record as record
    from ksreplay.typist.verification import verify as verify
else:
    # The same names, loaded on first use so that the command line starts quickly.
    _HOMES = {
        "emulate": "emulator",
        "build_firmware": "firmware.files",
        "doctor": "machine",
        "prepare": "machine",
        "Row": "mqtt.messages",
        "Status": "mqtt.messages",
        "watch": "mqtt.watching",
        "Report": "reports.folder",
        "reproduce": "reports.reproduction",
        "report": "reports.runs_report",
        "Run": "result",
        "send": "run",
        "board_console": "serial.control",
        "board_info": "serial.control",
        "board_set": "serial.control",
        "flash": "serial.flashing",
        "board_test": "serial.self_test",
        "convert": "stages",
        "evaluate": "stages",
        "sweep": "sweeps",
        "guard": "typist.guarding",
        "enroll": "typist.profiles",
        "record": "typist.recording",
        "verify": "typist.verification",
    }
    __all__ = ["KsError", *_HOMES]

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
