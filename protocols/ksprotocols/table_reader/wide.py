"""Tables with a row per typing, as CMU's."""

import numpy as np

from ksprotocols.columns import BREAK, key_count
from ksprotocols.errors import TableError, Warn
from ksprotocols.table import Seconds, TimingTable
from ksprotocols.table_reader.body import read_body
from ksprotocols.table_reader.labels import count_within, read_counter, read_subjects
from ksprotocols.table_reader.sheets import Sheet
from ksprotocols.table_reader.spelling import spell


def read_wide(sheet: Sheet, warn: Warn) -> TimingTable:
    timings = sheet.layout.timings
    text, arranged = spell(timings, warn)
    if not (arranged["DD"] or (arranged["H"] and arranged["UD"])):
        raise TableError(
            "it has no DD columns, and its H and UD columns do not pair up to give them. Add them."
        )
    if misfits := [kind for kind, columns in arranged.items() if timings[kind] and not columns]:
        warn(
            f"its {' and '.join(misfits)} columns do not match its {key_count(text)} keys one to one, "
            "and are not used."
        )
    body = read_body(sheet, warn)
    values: dict[str, Seconds] = {
        kind: np.column_stack([body.times[column.index_in_row] for column in columns])
        for kind, columns in arranged.items()
        if columns
    }
    followed = [position < len(keys) - 1 for keys in text.split(BREAK) for position in range(len(keys))]
    if "DD" not in values:
        values["DD"] = values["H"][:, followed] + values["UD"]
    if "H" in values and "UD" not in values:
        values["UD"] = values["DD"] - values["H"][:, followed]
    subjects = read_subjects(body, warn)
    sessions, reps = (read_counter(body, role, subjects, warn) for role in ("session", "rep"))
    if sessions is None:
        sessions = np.ones(len(subjects), dtype=np.int64)
    if reps is None:
        reps = count_within(zip(subjects.tolist(), sessions.tolist(), strict=True))
    return TimingTable(text, subjects, sessions, reps, values["DD"], values.get("H"), values.get("UD"))
