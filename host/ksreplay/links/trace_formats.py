"""The text of a trace file as times and delays. Errors are raised without the file's name."""

import io
import re
from collections.abc import Sequence
from itertools import chain, islice

import numpy as np

from ksprotocols.errors import TableError
from ksprotocols.table_reader.delimited import HEADING_SEARCH_LINES, split, splittings
from ksprotocols.table_reader.headings import without_unit
from ksprotocols.table_reader.numbers import NumberReader
from ksprotocols.table_reader.units import PER_SECOND
from ksreplay.links.jitter import Floats

_COLUMNS = ("time", "delay")
_HINT = re.compile("delay", re.IGNORECASE)
_NO_TIME = "it covers no time. Give a trace of some length."


def _numbers(lines: Sequence[int], cells: Sequence[str], decimal_mark: str) -> Floats:
    """`cells` holds those of each line in turn. The first of each must be filled, and none be negative."""
    if not lines:
        raise TableError(_NO_TIME)
    width = len(cells) // len(lines)
    reader = NumberReader(lambda position: f"line {lines[position // width]}", decimal_mark)
    reader.add(cells)
    try:
        values = reader.values().reshape(-1, width)
    except TableError as doubt:
        raise TableError(f"{doubt} Then put commas between the columns.") from doubt
    bad = values < 0
    bad[:, 0] |= np.isnan(values[:, 0])
    for position in np.flatnonzero(bad)[:1]:
        raise TableError(
            f"line {lines[position // width]}: {cells[position][:40]!r} is not a number of 0 or more. "
            "Correct it."
        )
    return values


def _check_order(lines: Sequence[int], times_ms: Floats) -> None:
    for back in np.flatnonzero(np.diff(times_ms) < 0)[:1]:
        raise TableError(f"line {lines[back + 1]}: the time goes backwards. Sort the trace by time.")
    if not times_ms[-1]:
        raise TableError(_NO_TIME)


def _mahimahi(text: str) -> tuple[Floats, float, None]:
    """Each line is a millisecond at which the link can deliver one packet, and the last is the period."""
    cells = {number: line for number, line in enumerate(text.splitlines(), 1) if line.strip()}
    lines = list(cells)
    times_ms = _numbers(lines, list(cells.values()), ".")[:, 0]
    _check_order(lines, times_ms)
    return times_ms, times_ms[-1], None


def _columns(headings: Sequence[str]) -> list[tuple[int, str]] | None:
    """The index and the unit of each of `_COLUMNS`, if the headings name each once."""
    named = list(enumerate(without_unit(heading.strip().lower()) for heading in headings))
    found = [[(at, unit) for at, (name, unit) in named if name == wanted and unit] for wanted in _COLUMNS]
    return [each[0] for each in found] if all(len(each) == 1 for each in found) else None


def _headings(head: list[str]) -> tuple[int, str, int, list[tuple[int, str]]]:
    """Their line, their separator, their number, and the columns that count."""
    for (line, separator), headings in splittings(head, _HINT):
        if columns := _columns(headings):
            return line, separator, len(headings), columns
    raise TableError(
        f"none of its first {HEADING_SEARCH_LINES} lines names one column time_s or time_ms and one column "
        f"delay_s or delay_ms; it begins with {''.join(head)[:40]!r}. Correct it, or set the trace's format."
    )


def _csv(text: str) -> tuple[Floats, float, Floats]:
    rest = io.StringIO(text, newline="")
    head = list(islice(rest, HEADING_SEARCH_LINES))
    heading_line, separator, width, columns = _headings(head)
    lines, cells = [], []
    for line, row in split(chain(head[heading_line:], rest), separator, heading_line + 1):
        if not "".join(row).strip():
            continue
        if len(row) != width:
            raise TableError(
                f"line {line}: it has {len(row)} cells, and the headings {width}. Correct it; if numbers "
                "have decimal commas, separate the cells with semicolons."
            )
        lines.append(line)
        cells += [row[at] for at, _ in columns]
    # Delays often have three decimals, and 12.345 alone would not tell its mark from one that groups.
    decimal_mark = "." if separator == "," and "," not in "".join(cells) else ""
    ms_per_unit = [1000 / PER_SECOND[unit] for _, unit in columns]
    times_ms, delays_ms = (_numbers(lines, cells, decimal_mark) * ms_per_unit).T
    since_first_ms = times_ms - times_ms[0]
    _check_order(lines, since_first_ms)
    if np.isnan(delays_ms).all():
        raise TableError("it has no delay at all, so the link would never work. Fill in the delays.")
    mean_step_ms = since_first_ms[-1] / (len(lines) - 1)
    return since_first_ms, since_first_ms[-1] + mean_step_ms, delays_ms


READERS = {"csv": _csv, "mahimahi": _mahimahi}
