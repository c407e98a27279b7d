"""Opens a text file or a workbook, and finds the heading line in it."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ksprotocols.errors import TableError, Warn
from ksprotocols.table import LABEL_COLUMNS
from ksprotocols.table_reader.delimited import HEADING_SEARCH_LINES, Row, split, splittings
from ksprotocols.table_reader.headings import Layout, read_headings
from ksprotocols.table_writer import quoted

MAX_BYTES = 256 * 2**20
_HINT = re.compile(r"dd|pp|ud|rp|interval|press|down|time", re.IGNORECASE)  # Spares the rows of numbers.
_NO_HEADINGS = (
    f"none of its first {HEADING_SEARCH_LINES} lines holds the headings of a timing table. Name "
    "the columns as "
    "in subject,sessionIndex,rep,DD.a.b,DD.b.c or, with a row per key, user,session,press,release,key."
)


@dataclass(frozen=True)
class Sheet:
    layout: Layout
    rows: Iterator[Row]
    """Those below the headings."""
    place: str
    """What messages call a row, before its number."""
    text: str = ""
    """The whole of a text file."""

    def protects(self, cell: str) -> bool:
        """Whether the cell is in quotes, as `write_table` puts a subject that is to be taken literally."""
        return self.text.startswith(LABEL_COLUMNS[0]) and quoted(cell) in self.text


def open_sheet(path: Path, warn: Warn) -> Sheet:
    with path.open("rb") as file:
        _check_size(path.stat().st_size)
        data = b"".join(islice(iter(lambda: file.read(2**20), b""), MAX_BYTES // 2**20 + 1))
    _check_size(len(data))  # A pipe tells no size beforehand.
    if not data.strip():
        raise TableError("the file is empty. Save or export it again.")
    return _workbook_sheet(data, warn) if data.startswith(b"PK\x03\x04") else _text_sheet(data)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise TableError(f"it holds more than the limit of {MAX_BYTES // 2**20} MiB. Split it by subject.")


def _best(candidates: Iterable[tuple[Any, list[str]]]) -> tuple[Any, Layout] | None:
    """The first of the rows with the most headings that we know, so that a title never passes for them."""
    layouts = ((tag, read_headings(cells)) for tag, cells in candidates)
    best = max(layouts, key=lambda pair: len(pair[1].used), default=None)
    return best if best and best[1].used else None


def _text_sheet(data: bytes) -> Sheet:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TableError(
            f'line {line} is not UTF-8 text. Save a table as "CSV UTF-8" or .xlsx; turn a capture into one '
            "with `ksreplay convert`."
        ) from error
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")  # StringIO takes 4 bytes a character.
    head = list(islice(lines, HEADING_SEARCH_LINES))
    if not (found := _best(splittings(head, _HINT))):
        raise TableError(_NO_HEADINGS)
    (number, separator), layout = found
    return Sheet(layout, split(chain(head[number:], lines), separator, number + 1), "line", text)


def _worksheets(data: bytes) -> dict[str, list[Row]]:
    import openpyxl  # Slow to import, and text files do without it.

    _check_size(sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()))
    with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which we do not read.
        sheets = {}
        for worksheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            worksheet.reset_dimensions()  # Some writers state too small a range, which would cut off rows.
            sheets[worksheet.title] = [
                (number, ["" if cell is None else _cell_text(cell) for cell in cells])
                for number, cells in enumerate(worksheet.iter_rows(values_only=True), 1)
                if any(cell is not None for cell in cells)
            ]
    return sheets


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):  # The exponent keeps 1.234 from looking like a thousand and more.
        return str(int(cell)) if cell.is_integer() else f"{cell:.16e}"
    return str(cell).strip()


def _workbook_sheet(data: bytes, warn: Warn) -> Sheet:
    try:
        worksheets = _worksheets(data)
    except TableError:
        raise
    except Exception as error:  # A damaged workbook raises whatever the zip or XML layer does.
        raise TableError(
            f'it is no readable .xlsx workbook ({error}). Save it as .xlsx or "CSV UTF-8".'
        ) from error
    tables = {
        title: found for title, rows in worksheets.items() if (found := _best(rows[:HEADING_SEARCH_LINES]))
    }
    if not tables:
        raise TableError(_NO_HEADINGS)
    title, *others = tables
    if others:
        warn(f"only the sheet {title!r} is read, not the tables on {', '.join(map(repr, others))}.")
    heading_row, layout = tables[title]
    width = len(layout.headings)
    # In a workbook no cell can slip into another's column, so notes beside the table do no harm.
    rows = ((row, (cells + [""] * width)[:width]) for row, cells in worksheets[title] if row > heading_row)
    return Sheet(layout, rows, f"sheet {title!r}, row")
