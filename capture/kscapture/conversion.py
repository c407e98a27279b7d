"""From captures to one timing table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kscapture import summary
from kscapture.errors import CaptureError, NoKeystrokesError, SeveralRunsError
from kscapture.findings import Findings, Run
from kscapture.packets import NO_TIME, Ints
from kscapture.scan import KEY_FILE, Captures, scan
from ksprotocols.columns import typed_text, unnamed_text
from ksprotocols.table import Seconds, TimingTable

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Conversion:
    table: TimingTable
    """In the dataset's row order, or in capture order where rows carry no identity."""
    rows: Ints
    """Each row's index in the dataset that was sent, or −1."""
    attempts: Ints
    """Which replay of the row this is, or −1."""
    run: str
    warnings: list[str]

    def to_frame(self) -> pd.DataFrame:
        return self.table.to_frame()


def intervals_s(times_ns: Ints) -> Seconds:
    known = times_ns != NO_TIME
    return np.where(known[:, 1:] & known[:, :-1], np.diff(times_ns) / 1e9, np.nan)


def _best_attempts(rows: Ints, attempts: Ints, times_ns: Ints) -> Ints:
    """For each row its highest attempt, and of several copies of that, the first that has most keys."""
    order = np.lexsort(((times_ns == NO_TIME).sum(axis=1), -attempts, rows))
    return order.compress(np.diff(rows[order], prepend=-1) != 0)


def _text(run: Run, phrase: str | None) -> str:
    if phrase is None:
        return run.text
    text = typed_text(phrase)
    if run.text in (phrase, text):
        return run.text
    if run.text != unnamed_text(len(run.text)):
        raise CaptureError(f"run {run.name} carries a text of its own, which is not {phrase!r}. Omit --text.")
    if len(text) != len(run.text):
        raise CaptureError(
            f"the rows of run {run.name} have {len(run.text)} keys, but {phrase!r} and Return make "
            f"{len(text)}. Correct --text, or omit it."
        )
    return text


def _from_run(findings: Findings, run: Run, phrase: str | None) -> Conversion:
    rows, attempts, sessions, reps = np.frombuffer(run.numbers, np.int64).reshape(-1, 4).T
    times_ns = np.frombuffer(run.times_ns, np.int64).reshape(len(run), -1)
    warnings = sorted(run.caveats)
    if run.id is None:
        order = np.argsort(rows, kind="stable")
        rows, attempts = np.full((2, len(order)), -1)
        sessions, reps = np.ones_like(order), np.arange(1, len(order) + 1)
        keys = {path.with_name(KEY_FILE) for path in findings.paths}
        if findings.key is None and run.name.startswith("aes"):
            warnings += [f"{key} may be the key: add --key {key}" for key in sorted(keys) if key.is_file()]
    else:
        order = _best_attempts(rows, attempts, times_ns)
        rows, attempts, sessions, reps = (column[order] for column in (rows, attempts, sessions, reps))
        if spare := len(run) - len(order):
            warnings.append(f"{summary.count(spare, 'row')} left out: a later attempt or a copy was kept")
    subjects = np.array(run.subjects, np.str_)[order]
    table = TimingTable(_text(run, phrase), subjects, sessions, reps, intervals_s(times_ns[order]))
    return Conversion(table, rows, attempts, run.name, warnings)


def _pick(findings: Findings, wanted: int | str | None) -> Run:
    runs = list(findings.runs.values())
    name = f"{wanted:016x}" if isinstance(wanted, int) else wanted
    chosen = [run for run in runs if name in (None, run.name)]
    if len(chosen) == 1:
        return chosen[0]
    files = summary.files(findings)
    if not runs:
        raise NoKeystrokesError(f"{files}: no finished row of keystrokes. {summary.contents(findings)}")
    listed = summary.listing([f"{run.name} ({summary.count(len(run), 'row')})" for run in runs])
    if not chosen:
        raise NoKeystrokesError(f"{files}: no finished row of run {name}. Pick one of {listed}.")
    raise SeveralRunsError(
        f"{files}: {len(runs)} runs, which do not share a table: {listed}. Pick one with --run."
    )


def convert(
    captures: Captures, *, key: bytes | None = None, text: str | None = None, run: int | str | None = None
) -> Conversion:
    """The timings in capture files or run folders, from packet timestamps alone."""
    findings = scan(captures, key)
    conversion = _from_run(findings, _pick(findings, run), text)
    conversion.warnings[:0] = summary.warnings(findings, conversion.run)
    if negative := int((conversion.table.dd_s < 0).sum()):
        conversion.warnings.append(
            f"{summary.count(negative, 'negative interval')}: datagrams were reordered, or the capture's "
            "clock went backwards"
        )
    return conversion
