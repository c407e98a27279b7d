"""Reads timing tables as people have them. docs/tables.md lists the accepted forms.

file → `sheets` (rows of text under a heading line) → `wide` or `events` (a table in the file's own
unit) → `units` (seconds). Errors and warnings are raised without the file's name, which is added here.
"""

import warnings
from pathlib import Path

from ksprotocols.errors import TableError, Warn
from ksprotocols.table import TimingTable
from ksprotocols.table_reader.events import read_events
from ksprotocols.table_reader.sheets import open_sheet
from ksprotocols.table_reader.units import in_seconds
from ksprotocols.table_reader.wide import read_wide


def read_table(path: Path, *, unit: str | None = None, warn: Warn = warnings.warn) -> TimingTable:
    """`unit` is "s", "ms", "us" or "ns". Whatever is guessed or left out is told to `warn`."""

    def warn_of_file(message: str) -> None:
        warn(f"{path}: {message}")

    try:
        sheet = open_sheet(Path(path), warn_of_file)
        read = read_wide if sheet.layout.is_wide else read_events
        table = read(sheet, warn_of_file)
        if ignored := sheet.layout.ignored:
            listed = ", ".join(map(repr, ignored[:5])) + (" and more" if len(ignored) > 5 else "")
            warn_of_file(f"these columns are not used: {listed}.")
        return in_seconds(table, unit, sheet, warn_of_file)
    except TableError as error:
        raise TableError(f"{path}: {error}") from error
    except OSError as error:
        raise TableError(f"cannot read {path}: {error.strerror}. Check its name and permissions.") from error
