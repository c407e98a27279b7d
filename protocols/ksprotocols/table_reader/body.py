"""The data below a sheet's headings, without the rules, unit rows and totals that people add."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from ksprotocols.errors import TableError, Warn
from ksprotocols.table_reader.delimited import Row
from ksprotocols.table_reader.headings import unit_named
from ksprotocols.table_reader.numbers import NumberReader
from ksprotocols.table_reader.sheets import Sheet
from ksprotocols.table_writer import summary_word

_BLOCK_CELLS = 3_000  # Larger blocks outgrow the processor's cache, and are slower.
_LARGEST_TIME = 1e19  # Above nanoseconds since 1970.
_DECORATION = re.compile(r"[-–—=:+|\s\x1a]*|\s*```\w*\s*")


@dataclass(frozen=True)
class Body:
    sheet: Sheet
    lines: list[int]
    times: dict[int, NDArray[np.float64]]
    """By the column's index."""
    texts: dict[str, list[str]]
    """By the column's role."""

    def place(self, row: int, column: int | None = None) -> str:
        line = f"{self.sheet.place} {self.lines[row]}"
        return line if column is None else f"{line}, column {self.sheet.layout.headings[column]}"


def _data_rows(sheet: Sheet) -> Iterator[Row]:
    layout = sheet.layout
    headings, times = layout.headings, layout.time_columns
    width, needed, probe = len(headings), max(layout.used) + 1, times[0]
    named = max(index for index, heading in enumerate(headings) if heading) + 1
    for line, cells in sheet.rows:
        if not (len(cells) > probe and cells[probe][-1:].isdigit() and cells[probe] != headings[probe]):
            # Files that were joined end to end repeat their headings, each with its byte-order mark.
            repeats = [cell.strip().lstrip("\ufeff").strip('"') for cell in cells] == headings
            if repeats or _DECORATION.fullmatch("".join(cells)):
                continue
            if len(cells) >= needed and (units := {i: unit for i in times if (unit := unit_named(cells[i]))}):
                layout.units.update(units)
                if len(units) == len(times):
                    continue
            if cells[0].startswith("#") and len(cells) < needed:
                continue
        if len(cells) < named or (len(cells) > width and "".join(cells[width:]).strip()):
            raise TableError(
                f"{sheet.place} {line} has {len(cells)} cells under {named} headings. Complete or "
                "remove it; if numbers have decimal commas, separate the cells with semicolons."
            )
        yield line, cells


def _without_summaries(rows: Iterator[Row], sheet: Sheet, warn: Warn) -> Iterator[Row]:
    """Drops closing rows such as Total and Mean. A subject of such a name has more rows than one."""
    label = min(sheet.layout.text_columns.values(), default=0)
    subject = sheet.layout.text_columns.get("subject", label)
    held: dict[str, Row] = {}
    real: set[str] = set()
    for row in rows:
        word = summary_word(row[1][subject])
        if word and word not in held and word not in real and not sheet.protects(row[1][subject]):
            held[word] = row
            continue
        if held or word:
            yield from held.values()
            real.update(held, [word or ""])
            held.clear()
        yield row
    for line, cells in held.values():
        warn(
            f"{sheet.place} {line} is left out, because {cells[subject]!r} looks like a summary of the table."
        )


def read_body(sheet: Sheet, warn: Warn) -> Body:
    time_columns, text_columns = sheet.layout.time_columns, sheet.layout.text_columns
    body = Body(sheet, [], {}, {role: [] for role in text_columns})

    def place(position: int) -> str:
        row, column = divmod(position, len(time_columns))
        return body.place(row, time_columns[column])

    numbers = NumberReader(place)
    rows = _without_summaries(_data_rows(sheet), sheet, warn)
    while block := list(islice(rows, _BLOCK_CELLS // len(time_columns) + 1)):
        body.lines.extend(line for line, _ in block)
        numbers.add([cells[column] for _, cells in block for column in time_columns])
        for role, column in text_columns.items():
            body.texts[role].extend(cells[column] for _, cells in block)
    if not body.lines:
        raise TableError("it has headings but no rows. Export it again with its data.")
    values = numbers.values()
    for position in np.flatnonzero(np.abs(values) > _LARGEST_TIME)[:1]:
        raise TableError(
            f"{place(int(position))}: {values[position]:g} is too large to be a time. Correct it."
        )
    body.times.update(zip(time_columns, values.reshape(-1, len(time_columns)).T, strict=True))
    return body
