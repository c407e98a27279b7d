"""From a dataset to the requests of a run, refusing by name what cannot be replayed."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from ksprotocols import constants as c
from ksprotocols.columns import interval_columns
from ksprotocols.errors import TableError
from ksprotocols.messages import Label, Request, RowId, Welcome
from ksprotocols.table import TimingTable
from ksreplay.links import Link
from ksreplay.transports import Transport


@dataclasses.dataclass(frozen=True)
class Plan:
    name: str
    """The dataset's, for messages."""
    table: TimingTable
    run_id: int
    transport: Transport
    link: Link

    def __post_init__(self) -> None:
        table = self.table
        if not len(table):
            raise TableError(f"{self.name} has no rows. Give a table with at least one.")
        if len(table.text) > c.MAX_KEYS:
            raise TableError(
                f"{self.name} has {len(table.text)} keys a row; the limit is {c.MAX_KEYS}. Split it."
            )
        long = np.strings.str_len(np.strings.encode(table.subjects, "utf-8")) > c.MAX_SUBJECT_BYTES
        self._refuse_rows(long, f"the subject has more than {c.MAX_SUBJECT_BYTES} bytes. Shorten it")
        huge = np.maximum(np.abs(table.sessions), np.abs(table.reps)) >= 2**31
        self._refuse_rows(huge, "the session or repetition does not fit 32 bits. Number them from 1")
        self._refuse_intervals(np.isnan(table.dd_s), "is empty")
        longest_s = c.MAX_INTERVAL_US / 1e6
        self._refuse_intervals(table.dd_s > longest_s, f"is too long: the limit is {longest_s:g} s")

    def _place(self, row: int) -> str:
        table = self.table
        subject = str(table.subjects[row])[:40]
        return f"{self.name}, row {row + 1} (subject {subject!r}, session {table.sessions[row]}, rep {table.reps[row]})"

    def _refuse_rows(self, bad: NDArray[np.bool_], why: str) -> None:
        if bad.any():
            raise TableError(f"{self._place(int(bad.argmax()))}: {why}.")

    def _refuse_intervals(self, bad: NDArray[np.bool_], why: str) -> None:
        if not bad.any():
            return
        row, position = map(int, np.argwhere(bad)[0])
        value_s = self.table.dd_s[row, position]
        interval = "the interval" if np.isnan(value_s) else f"the interval of {value_s:.9g} s"
        rows = int(bad.any(axis=1).sum())
        raise TableError(
            f"{self._place(row)}, column {interval_columns(self.table.text)[position]}: {interval} {why}. "
            f"Correct or remove {'this row' if rows == 1 else f'the {rows:,} rows like it'}; nothing was sent."
        )

    def check_against(self, welcome: Welcome) -> None:
        too_short = np.rint(self.table.dd_s * 1e6) < welcome.min_interval_us
        self._refuse_intervals(
            too_short, f"is too short: the board needs {welcome.min_interval_us} µs between keys"
        )

    def request(self, row: int) -> Request:
        table = self.table
        labels = table.subjects.item(row), table.sessions.item(row), table.reps.item(row)
        intervals_us = tuple([round(interval_s * 1e6) for interval_s in table.dd_s[row].tolist()])
        label = Label(RowId(self.run_id, row), *labels, table.text)
        return Request(label, intervals_us, nagle=self.transport.nagle, ack_delay_us=self.link.ack_delay_us)
