"""Warnings, which go to the user as they come and onto the page."""

from collections.abc import Sequence

from ksprotocols.errors import Warn
from ksreplay.reports.page import Points, Section


class Remarks:
    def __init__(self, warn: Warn, known: Sequence[str] = ()) -> None:
        """A warning that holds any of the `known` words is dropped, since the page says as much."""
        self._warn, self._known = warn, known
        self._messages: dict[str, None] = {}

    def __call__(self, message: str) -> None:
        if message not in self._messages and not any(words in message for words in self._known):
            self._messages[message] = None
            self._warn(message)

    def about(self, name: str, message: str) -> None:
        """What was already said of the dataset is not said again of each run."""
        if message not in self._messages:
            self(f"{name}: {message}")

    def alerts(self) -> list[str]:
        return ["There were warnings, which report.html lists first."] if self._messages else []

    def sections(self) -> list[Section]:
        return (
            [Section("Warnings", [Points([("", each) for each in self._messages])])] if self._messages else []
        )
