"""Logs with a row per key, or a row per press and per release."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ksprotocols.columns import RETURN, unnamed_text
from ksprotocols.errors import TableError, Warn
from ksprotocols.table import TimingTable
from ksprotocols.table_reader.body import Body, read_body
from ksprotocols.table_reader.keys import key_called, text_of
from ksprotocols.table_reader.labels import read_counter, read_subjects
from ksprotocols.table_reader.sheets import Sheet

_EVENT = re.compile(r"(?:key)?[\s_-]?(?:(down|press|pressed|d|p)|up|release|released|u|r)")

_RETURN_CODES = ("10", "13")  # Browsers differ.

Identity = tuple[str, int, int]


@dataclass(slots=True)
class _Stroke:
    row: int
    key: str
    press: float
    release: float = math.nan


def _in_time_order(strokes: list[_Stroke]) -> list[_Stroke]:
    if any(math.isnan(stroke.press) for stroke in strokes):
        return strokes
    return sorted(strokes, key=lambda stroke: stroke.press)


def _oldest_first(strokes: list[_Stroke]) -> list[_Stroke]:
    """Turns round a log that has its newest line first. Sorting would mix typings whose clocks restart."""
    steps = np.diff([stroke.press for stroke in strokes])
    return strokes[::-1] if (steps < 0).sum() > (steps > 0).sum() else strokes


def _paired(body: Body, events: list[_Stroke]) -> list[_Stroke]:
    """Gives each press its release. Presses of a key that is still down are the keyboard's auto-repeat."""
    strokes, down, repeats = [], dict[str, _Stroke](), set()
    for event in events:
        word, key = body.texts["event"][event.row], event.key.lower()
        if not (match := _EVENT.fullmatch(word.strip().lower())):
            place = body.place(event.row, body.sheet.layout.roles["event"])
            raise TableError(f"{place}: {word[:40]!r} is neither a press nor a release. Write down or up.")
        if match[1]:
            strokes.append(event)
            if down.setdefault(key, event) is not event:
                repeats.add(event.row)
        elif key in down:
            down.pop(key).release = event.press
    logs_releases = len(strokes) < len(events)
    return [stroke for stroke in strokes if not (logs_releases and stroke.row in repeats)]


def _cut_at_return(strokes: list[_Stroke]) -> list[list[_Stroke]]:
    ends = [place + 1 for place, stroke in enumerate(strokes) if key_called(stroke.key) == RETURN]
    if len(ends) < 2:
        return [strokes]
    parts = (strokes[start:stop] for start, stop in zip([0, *ends], [*ends, len(strokes)], strict=True))
    return [part for part in parts if part]


def _typings(body: Body, warn: Warn) -> Iterator[tuple[Identity, list[_Stroke]]]:
    layout, count = body.sheet.layout, len(body.lines)
    subjects = read_subjects(body, warn)
    sessions, reps = (read_counter(body, role, subjects, warn) for role in ("session", "rep"))
    labels = (
        subjects.tolist(),
        *([1] * count if each is None else each.tolist() for each in (sessions, reps)),
    )
    cells = body.texts.get("key") or body.texts.get("code") or [""] * count
    names = {cell: unicodedata.normalize("NFC", cell.strip(" ") or cell) for cell in set(cells)}
    if "key" not in body.texts:
        names = {cell: "Return" if name in _RETURN_CODES else name for cell, name in names.items()}
    times = [body.times[column].tolist() for column in layout.time_columns]
    groups: dict[Identity, list[_Stroke]] = defaultdict(list)
    for row, (identity, cell, *moments) in enumerate(
        zip(zip(*labels, strict=True), cells, *times, strict=True)
    ):
        groups[identity].append(_Stroke(row, names[cell], *moments))
    for (subject, session, rep), strokes in groups.items():
        strokes = _oldest_first(strokes)
        if "event" in body.texts and "press" not in layout.roles:
            returns = sum(key_called(stroke.key) == RETURN for stroke in strokes)
            is_one_typing = reps is not None or returns <= 2  # Its press and its release.
            strokes = _paired(body, _in_time_order(strokes) if is_one_typing else strokes)
        for number, typing in enumerate(_cut_at_return(strokes) if reps is None else [strokes]):
            yield (subject, session, rep + number), _in_time_order(typing)


def read_events(sheet: Sheet, warn: Warn) -> TimingTable:
    body = read_body(sheet, warn)
    typings = [(identity, strokes) for identity, strokes in _typings(body, warn) if strokes]
    spellings = [tuple(stroke.key for stroke in strokes) for _, strokes in typings]
    phrase, count = Counter(spellings).most_common(1)[0] if typings else ((), 0)
    if len(phrase) < 2 or 2 * count <= len(typings):
        raise TableError(
            f"only {count} of its {len(typings)} typings have the same keys, {len(phrase)} each. A log must "
            "repeat one phrase of 2 keys or more, with a session or rep number for each typing."
        )
    if count < len(typings):
        first = next(strokes for (_, strokes), keys in zip(typings, spellings, strict=True) if keys != phrase)
        warn(
            f"{len(typings) - count} of {len(typings)} typings have other keys than the rest, and "
            f"are left out. The first begins on {body.place(first[0].row)}."
        )
    kept = [typing for typing, keys in zip(typings, spellings, strict=True) if keys == phrase]
    for stroke in (stroke for _, strokes in kept for stroke in strokes if stroke.release < stroke.press):
        raise TableError(
            f"{body.place(stroke.row)}: the key is released before it is pressed. Correct the times."
        )
    press, release = np.array(
        [[(each.press, each.release) for each in strokes] for _, strokes in kept]
    ).transpose(2, 0, 1)
    subjects, sessions, reps = map(np.array, zip(*(identity for identity, _ in kept), strict=True))
    text = text_of(phrase) if "key" in body.texts else unnamed_text(len(phrase))
    if np.isnan(release).all():
        return TimingTable(text, subjects, sessions, reps, np.diff(press))
    return TimingTable(
        text, subjects, sessions, reps, np.diff(press), release - press, press[:, 1:] - release[:, :-1]
    )
