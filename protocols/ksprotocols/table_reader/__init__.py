"""Reads a timing table."""

import csv
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ksprotocols.columns import hold_columns, interval_columns, text_from_columns
from ksprotocols.errors import TableError
from ksprotocols.table import TimingTable
from ksprotocols.table_writer import unguard_text

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_table(
    path: Path, *, unit: str | None = None, warn: Callable[[str], None] = warnings.warn
) -> TimingTable:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            header, *rows = csv.reader(file)
        text = text_from_columns([name for name in header if name.startswith("DD.")])
        cells = dict(zip(header, zip(*rows, strict=True), strict=True))
        dd_s, hold_s, ud_s = (
            np.array([[float(cell or "nan") for cell in cells[name]] for name in names]).T
            / _PER_SECOND[unit or "s"]
            if names[0] in cells
            else None
            for names in (interval_columns(text), hold_columns(text), interval_columns(text, "UD"))
        )
        assert dd_s is not None
        subjects = np.array([unguard_text(cell) for cell in cells["subject"]])
        sessions, reps = (np.array(cells[name]).astype(np.int64) for name in ("sessionIndex", "rep"))
    except (OSError, ValueError, KeyError, IndexError) as error:
        raise TableError(f"cannot read {path} as a timing table: {error}") from error
    return TimingTable(text, subjects, sessions, reps, dd_s, hold_s, ud_s)
