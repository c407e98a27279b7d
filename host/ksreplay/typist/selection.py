"""Which rows of a source are meant."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ksprotocols.errors import TableError
from ksprotocols.table import TimingTable


@dataclass(frozen=True)
class Selection:
    """What is left out means any."""

    subject: str | None = None
    sessions: Collection[int] = ()
    run: str | None = None
    """Of those in a capture or on a broker."""

    def takes(self, subject: str, session: int) -> bool:
        return self.subject in (None, subject) and (not self.sessions or session in self.sessions)

    def of(self, name: str, table: TimingTable) -> TimingTable:
        chosen = table.take(
            np.array([*map(self.takes, table.subjects.tolist(), table.sessions.tolist())], bool)
        )
        absent = sorted(set(self.sessions) - set(chosen.sessions.tolist()))
        if absent or not len(chosen):
            whose = "" if self.subject is None else f" of the subject {self.subject!r}"
            where = f" in session {absent[0]}" if absent else ""
            raise TableError(f"{name} has no row{whose}{where}. Check --subject and --session.")
        return chosen
