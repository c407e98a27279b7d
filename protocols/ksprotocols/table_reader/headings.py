"""What each column of a table holds, told from its heading."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_UNIT_WORDS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec msecs millis millisecond milliseconds",
    "us": "us µs μs usec micros microsecond microseconds",
    "ns": "ns nsec nanos nanosecond nanoseconds",
}
_UNITS = {word: unit for unit, words in _UNIT_WORDS.items() for word in words.split()}
# Letters only, in lower case. Where two columns fit a role, the earlier name here wins.
_ROLES = {
    "subject": "subject subjectid user userid username participant participantid typist person",
    "session": "sessionindex session sessionid sessionnumber sessionno",
    "rep": "rep repetition repetitions repno attempt trial sample entry",
    "press": "timepress presstime press pressed keypress keydown down downtime timedown keydowntime",
    "release": "timerelease releasetime release released keyrelease keyup up uptime timeup keyuptime",
    "time": "time timestamp",
    "event": "event eventtype action type state direction",
    "key": "keyname key char character letter",
    "code": "keycode code",
}
_KINDS = {"dd": "DD", "pp": "DD", "interval": "DD", "ud": "UD", "rp": "UD", "h": "H", "hold": "H"}
_TIMING = re.compile(rf"({'|'.join(_KINDS)})(?:([._\s-])\s*(.+)|(\d+))", re.IGNORECASE | re.ASCII)
_COMMAND = re.compile(r"(.+)[._\s-]cmd([0-9]{1,9})", re.IGNORECASE)
_LONGEST_HEADING = 100
_BRACKETED = re.compile(r"(.+?)\s*[(\[]([^()\[\]]+)[)\]]")
_SUFFIXED = re.compile(r"(.+?)[_\s]+([^_\s]+)")


class TimingColumn(NamedTuple):
    index_in_row: int
    keys: tuple[str, ...]
    """The names of its key or pair of keys; empty where the heading only numbers the column."""
    number: int
    """That number, or the one that tells apart repeats of the same keys."""
    command: int = 0
    """The number of its command, where the heading has one."""


@dataclass
class Layout:
    headings: list[str]
    roles: dict[str, int] = field(default_factory=dict)
    timings: dict[str, list[TimingColumn]] = field(default_factory=lambda: {"DD": [], "UD": [], "H": []})
    units: dict[int, str] = field(default_factory=dict)

    @property
    def is_wide(self) -> bool:
        """One row per typing, as against one per key."""
        return bool(self.timings["DD"] or (self.timings["UD"] and self.timings["H"]))

    @property
    def time_columns(self) -> list[int]:
        if self.is_wide:
            return [column.index_in_row for columns in self.timings.values() for column in columns]
        if "press" in self.roles:
            return [self.roles[role] for role in ("press", "release") if role in self.roles]
        return [self.roles["time"]] if "time" in self.roles and self.roles.keys() & {"key", "code"} else []

    @property
    def text_columns(self) -> dict[str, int]:
        roles = ["subject", "session", "rep", *(() if self.is_wide else ("event", "key", "code"))]
        return {role: self.roles[role] for role in roles if role in self.roles}

    @property
    def used(self) -> set[int]:
        """Empty if these are not the headings of a timing table."""
        return {*self.time_columns, *self.text_columns.values()} if self.time_columns else set()

    @property
    def ignored(self) -> list[str]:
        used = self.used
        return [heading for index, heading in enumerate(self.headings) if heading and index not in used]


def unit_named(word: str) -> str | None:
    return _UNITS.get(word.strip("()[] ").lower().removeprefix("in "))


def without_unit(heading: str) -> tuple[str, str | None]:
    for pattern in (_BRACKETED, _SUFFIXED):
        if (match := pattern.fullmatch(heading)) and (unit := unit_named(match[2])):
            is_key = pattern is _SUFFIXED and len(match[2]) == 1 and _TIMING.fullmatch(heading)  # DD_a_s
            if not is_key:
                return match[1], unit
    return heading, None


def _timing_column(index: int, kind: str, separator: str, rest: str) -> TimingColumn:
    if match := _COMMAND.fullmatch(rest):
        return _timing_column(index, kind, separator, match[1])._replace(command=int(match[2]))
    mark = "." if "." in rest else separator
    parts = re.findall(rf"(?:(?:shift|key){re.escape(mark)})?[^{re.escape(mark)}]+", rest.lower())
    keys = tuple(part.replace(mark, ".") for part in parts)
    wanted = 1 if kind == "H" else 2
    number = int(keys[-1]) if keys and re.fullmatch(r"[0-9]{1,9}", keys[-1]) else None
    if len(keys) == wanted:
        return TimingColumn(index, keys, 0)
    if len(keys) == wanted + 1 and number is not None:
        return TimingColumn(index, keys[:-1], number)
    return TimingColumn(index, (), number or 0)


def read_headings(cells: Sequence[str]) -> Layout:
    layout = Layout([cell.strip() for cell in cells])
    plain: dict[str, int] = {}
    for index, heading in enumerate(layout.headings):
        if len(heading) > _LONGEST_HEADING:
            continue
        name, unit = without_unit(heading)
        if unit:
            layout.units[index] = unit
        if match := _TIMING.fullmatch(name):
            kind = _KINDS[match[1].lower()]
            layout.timings[kind].append(
                _timing_column(index, kind, match[2], match[3])
                if match[3]
                else TimingColumn(index, (), int(match[4][:9]))
            )
        else:
            plain.setdefault(re.sub(r"[\W_]", "", name.lower()), index)
    for role, names in _ROLES.items():
        if found := [plain[name] for name in names.split() if name in plain]:
            layout.roles[role] = found[0]
    for kind, columns in layout.timings.items():
        if any(column.keys for column in columns):  # Beside named pairs, DD.total is no interval.
            layout.timings[kind] = [column for column in columns if column.keys]
    return layout
