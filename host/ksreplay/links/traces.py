"""Recorded delays that a link plays in a loop."""

import csv
import dataclasses
import hashlib
import io
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ksprotocols.errors import KsError
from ksreplay.links.jitter import Floats

_MAX_BYTES = 64 << 20
_MS_PER_UNIT = {"s": 1000.0, "ms": 1.0}


@dataclasses.dataclass(frozen=True, eq=False)
class Trace:
    times_ms: Floats
    length_ms: float
    delays_ms: Floats | None
    """From each time to the next; NaN is an outage. None if the times are chances to deliver."""
    sha256: str

    def look_up(self, at_ms: Floats) -> tuple[Floats, Floats]:
        """How long a key must wait until the link can carry it, and the delay that it then has."""
        at_ms = at_ms % self.length_ms
        if self.delays_ms is None:
            return self.times_ms[np.searchsorted(self.times_ms, at_ms)] - at_ms, np.zeros_like(at_ms)
        step = np.searchsorted(self.times_ms, at_ms, side="right") - 1
        working = np.flatnonzero(~np.isnan(self.delays_ms))
        loops, place = np.divmod(np.searchsorted(working, step), len(working))
        resumes_ms = self.times_ms[working[place]] + loops * self.length_ms
        return np.maximum(resumes_ms - at_ms, 0), self.delays_ms[working[place]]


def _number(cell: str, place: str) -> float:
    try:
        if 0 <= (value := float(cell)) < math.inf:
            return value
    except ValueError:
        pass
    raise KsError(f"{place}: {cell[:40]!r} is not a number of 0 or more, with a decimal point. Correct it.")


def _check_order(path: Path, lines: list[int], times_ms: list[float]) -> None:
    if (back := np.flatnonzero(np.diff(times_ms) < 0)).size:
        raise KsError(f"{path}, line {lines[back[0] + 1]}: the time goes backwards. Sort the trace by time.")
    if not times_ms or times_ms[-1] == 0:
        raise KsError(f"{path} covers no time. Give a trace of some length.")


def _mahimahi(path: Path, text: str) -> tuple[Floats, float, None]:
    """Each line is a millisecond at which the link can deliver one packet, and the last is the period."""
    numbered = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    times_ms = [_number(line, f"{path}, line {number}") for number, line in numbered]
    _check_order(path, [number for number, _ in numbered], times_ms)
    return np.array(times_ms), times_ms[-1], None


def _rows(path: Path, text: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), skipinitialspace=True)
    try:
        yield from ((reader.line_num, row) for row in reader if any(cell.strip() for cell in row))
    except csv.Error as error:
        raise KsError(f"{path}, line {reader.line_num}: {error}. Save it as CSV.") from error


def _csv(path: Path, text: str) -> tuple[Floats, float, Floats]:
    rows = _rows(path, text)
    line, headings = next(rows, (1, []))
    headings = [heading.strip().lower() for heading in headings]

    def column(name: str) -> tuple[int, float]:
        found = [
            (at, ms)
            for at, head in enumerate(headings)
            for unit, ms in _MS_PER_UNIT.items()
            if head == f"{name}_{unit}"
        ]
        if len(found) != 1:
            raise KsError(
                f"{path}, line {line}: a trace's first line must name one column {name}_s or {name}_ms, "
                f"with commas between columns; it has {','.join(headings)[:60]!r}. Correct it, or set the "
                "trace's format."
            )
        return found[0]

    (time_at, time_scale), (delay_at, delay_scale) = column("time"), column("delay")
    lines, times_ms, delays_ms = [], [], []
    for line, row in rows:
        place = f"{path}, line {line}"
        if len(row) != len(headings):
            raise KsError(f"{place}: it has {len(row)} cells, and the headings {len(headings)}. Correct it.")
        lines.append(line)
        times_ms.append(_number(row[time_at], place) * time_scale)
        delays_ms.append(_number(row[delay_at], place) * delay_scale if row[delay_at].strip() else math.nan)
    since_first_ms = [time_ms - times_ms[0] for time_ms in times_ms]
    _check_order(path, lines, since_first_ms)
    if np.isnan(delays_ms).all():
        raise KsError(f"{path} has no delay at all, so the link would never work. Fill in the delays.")
    mean_step_ms = since_first_ms[-1] / (len(lines) - 1)
    return np.array(since_first_ms), since_first_ms[-1] + mean_step_ms, np.array(delays_ms)


READERS = {"csv": _csv, "mahimahi": _mahimahi}


def read_trace(path: Path, form: str) -> Trace:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise KsError(f"{path} is over {_MAX_BYTES >> 20} MiB. Cut the trace shorter.")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise KsError(
            f"cannot read the trace {path}: {error.strerror}. It is sought beside its profile."
        ) from error
    except UnicodeDecodeError as error:
        raise KsError(f"{path} is not UTF-8 text ({error}). Save it as CSV in UTF-8.") from error
    return Trace(*READERS[form](path, text), hashlib.sha256(content).hexdigest())
