"""Tables with a row per typing, as CMU's."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from ksprotocols.columns import unnamed_text
from ksprotocols.errors import TableError
from ksprotocols.table import Seconds, TimingTable
from ksprotocols.table_reader.body import read_body
from ksprotocols.table_reader.headings import TimingColumn
from ksprotocols.table_reader.keys import text_of
from ksprotocols.table_reader.labels import count_within, read_counter, read_subjects
from ksprotocols.table_reader.sheets import Sheet

Keys = tuple[str, ...]


def _phrase(pairs: Sequence[Keys]) -> list[str] | None:
    """The keys in typing order, if the pairs stand in that order or can be chained in one way only."""
    if all(first[1] == second[0] for first, second in pairwise(pairs)):
        return [pairs[0][0], *(pair[1] for pair in pairs)]
    following = {pair[0]: pair[1] for pair in pairs}
    phrase = list(following.keys() - following.values())
    if len(phrase) != 1:
        return None
    while phrase[-1] in following:
        phrase.append(following.pop(phrase[-1]))
    return phrase if len(phrase) == len(pairs) + 1 else None


def _by_keys(columns: Sequence[TimingColumn], wanted: Sequence[Keys]) -> list[TimingColumn] | None:
    waiting: dict[Keys, deque[TimingColumn]] = defaultdict(deque)
    for column in sorted(columns, key=lambda column: column.number):
        waiting[column.keys].append(column)
    found = [waiting[keys].popleft() for keys in wanted if waiting[keys]]
    return found if len(found) == len(wanted) == len(columns) else None


def _by_position(columns: Sequence[TimingColumn], count: int) -> list[TimingColumn] | None:
    numbered = all(column.number and not column.keys for column in columns)
    ordered = sorted(columns, key=lambda column: column.number) if numbered else list(columns)
    return ordered if len(ordered) == count else None


def _arrange(
    timings: dict[str, list[TimingColumn]], warn: Callable[[str], None]
) -> tuple[str, dict[str, list[TimingColumn] | None]]:
    """The text, and each kind's columns in its order; None for a kind that does not fit it."""
    leading = "DD" if timings["DD"] else "UD"
    if timings[leading][0].keys:
        for step in (1, -1):
            if phrase := _phrase([column.keys for column in timings[leading][::step]]):
                pairs: list[Keys] = list(pairwise(phrase))
                wanted: dict[str, list[Keys]] = {"DD": pairs, "UD": pairs, "H": [(key,) for key in phrase]}
                return text_of(phrase), {
                    kind: _by_keys(timings[kind][::step], wanted[kind]) for kind in wanted
                }
        warn(
            "its interval columns do not chain into one phrase, so they are taken in the file's order, as "
            "unnamed keys. If it is one phrase, a column is missing, misnamed or out of order."
        )
    count = len(timings[leading])
    return unnamed_text(count + 1), {
        kind: _by_position(timings[kind], count + (kind == "H")) for kind in timings
    }


def read_wide(sheet: Sheet, warn: Callable[[str], None]) -> TimingTable:
    timings = sheet.layout.timings
    text, arranged = _arrange(timings, warn)
    if not (arranged["DD"] or (arranged["H"] and arranged["UD"])):
        raise TableError(
            "it has no DD columns, and its H and UD columns do not pair up to give them. Add them."
        )
    if misfits := [kind for kind, columns in arranged.items() if timings[kind] and not columns]:
        warn(
            f"its {' and '.join(misfits)} columns do not match its {len(text)} keys one to one, "
            "and are not used."
        )
    body = read_body(sheet, warn)
    values: dict[str, Seconds] = {
        kind: np.column_stack([body.times[column.index_in_row] for column in columns])
        for kind, columns in arranged.items()
        if columns
    }
    if "DD" not in values:
        values["DD"] = values["H"][:, :-1] + values["UD"]
    if "H" in values and "UD" not in values:
        values["UD"] = values["DD"] - values["H"][:, :-1]
    subjects = read_subjects(body, warn)
    sessions, reps = (read_counter(body, role, subjects, warn) for role in ("session", "rep"))
    if sessions is None:
        sessions = np.ones(len(subjects), dtype=np.int64)
    if reps is None:
        reps = count_within(zip(subjects.tolist(), sessions.tolist(), strict=True))
    return TimingTable(text, subjects, sessions, reps, values["DD"], values.get("H"), values.get("UD"))
