"""What a report says, in no particular format. Every string is plain text, which each writer escapes."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import matplotlib.figure

Record = dict[str, Any]
"""A line of results.csv."""


class Cell(NamedTuple):
    text: str
    kind: Literal["text", "name", "ours", "published", "absent"] = "ours"
    detail: str = ""
    """What the command line calls it. Only the HTML has room for it."""
    mark: str = ""
    """The letter of the note that goes with it."""


class Heading(NamedTuple):
    """A column, or several under one title."""

    title: str
    parts: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    headings: Sequence[Heading]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[tuple[str, str]] = ()
    """Each with its letter."""
    records: Sequence[Record] = ()


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    caption: str
    panels: Sequence[matplotlib.figure.Figure]


class Omission(NamedTuple):
    """In the place of a table or figure that cannot be made."""

    title: str
    reason: str


class Points(NamedTuple):
    """Short paragraphs, each under a few words of its own."""

    items: Sequence[tuple[str, str]]


class Facts(NamedTuple):
    items: Sequence[tuple[str, str]]


Block = str | Table | Figure | Omission | Points | Facts


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    alerts: Sequence[str]
    """What nobody should read on without."""
    sections: Sequence[Section]

    def blocks(self) -> Iterator[Block]:
        return (block for section in self.sections for block in section.blocks)


def without_home(text: str) -> str:
    """A report is for sharing, also in blind review, and a home folder names its owner."""
    home = os.environ.get("HOME", "").rstrip("/")
    return re.sub(rf"(?<![\w/.]){re.escape(home)}(?=/)", "~", text) if home else text


def printable(text: str) -> str:
    """Hides the home folder, and shows control characters, which XML and TeX cannot hold, by number."""
    shown = without_home(text)
    return "".join(each if each.isprintable() or each == "\xa0" else code_point(each) for each in shown)


def code_point(character: str) -> str:
    return f"[U+{ord(character):04X}]"


def rate(value: float) -> str:
    return f"{value:.3f}"


def span(low: float, high: float) -> str:
    return f"{rate(low)}–{rate(high)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
