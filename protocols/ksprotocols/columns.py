"""Column names for any text, and the text back from them. For CMU's phrase they are CMU's.

A text is a string in which each code point is one key. A key that nobody named stands as a
private-use code point, so every table has a text.
"""

import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

from ksprotocols.errors import TableError

RETURN = "\r"
_UNNAMED_BASE = 0xF0000
_UNNAMED_KEYS = 0xFFFE

_DIGITS = "zero one two three four five six seven eight nine"
# X11's keysym names, as in CMU's `period` and `Return`, in the order of `string.punctuation`.
_PUNCTUATION = (
    "exclam quotedbl numbersign dollar percent ampersand apostrophe parenleft parenright asterisk plus "
    "comma minus period slash colon semicolon less equal greater question at bracketleft backslash "
    "bracketright asciicircum underscore grave braceleft bar braceright asciitilde"
)
_NAMES = {
    **{key: key for key in string.ascii_lowercase},
    **{key: f"Shift.{key.lower()}" for key in string.ascii_uppercase},
    **dict(zip(string.digits, _DIGITS.split(), strict=True)),
    **dict(zip(string.punctuation, _PUNCTUATION.split(), strict=True)),
    **{" ": "space", RETURN: "Return", "\t": "Tab", "\b": "BackSpace", "\x1b": "Escape", "\x7f": "Delete"},
}
_KEYS = {name.lower(): key for key, name in _NAMES.items()}
_PAIR = re.compile(r"dd\.((?:shift\.)?\w+)\.((?:shift\.)?\w+)(?:\.\d+)?")


def unnamed_text(keys: int) -> str:
    """A text for keys that are not known. Its columns are DD.key1.key2 and so on."""
    if keys > _UNNAMED_KEYS:
        raise TableError(f"a row has {keys} keys, and the limit is {_UNNAMED_KEYS}. Split it.")
    return "".join(chr(_UNNAMED_BASE + position) for position in range(keys))


def typed_text(phrase: str) -> str:
    """The keys of a phrase that a user names with --text: the phrase, then Return."""
    return phrase.removesuffix("\n").removesuffix(RETURN) + RETURN


def key_name(key: str) -> str:
    position = ord(key) - _UNNAMED_BASE
    if 0 <= position < _UNNAMED_KEYS:
        return f"key{position + 1}"
    return _NAMES.get(key) or f"U{ord(key):04X}"


def key_from_name(name: str) -> str | None:
    """The inverse of `key_name`, in any letter case; None for a name that it never gives."""
    name = name.lower()
    if (match := re.fullmatch(r"key([1-9]\d{0,4})", name)) and int(match[1]) <= _UNNAMED_KEYS:
        return chr(_UNNAMED_BASE + int(match[1]) - 1)
    if match := re.fullmatch(r"u([0-9a-f]{4,5}|10[0-9a-f]{4})", name):
        code = int(match[1], 16)
        return None if 0xD800 <= code <= 0xDFFF else chr(code)
    return _KEYS.get(name)


def _numbered(names: Iterable[str]) -> list[str]:
    """Adds .2, .3 and so on to repeats. No key's name is a number, so this is reversible."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name}.{seen[name]}")
    return unique


def interval_columns(text: str, prefix: str = "DD") -> list[str]:
    return _numbered(f"{prefix}.{key_name(first)}.{key_name(second)}" for first, second in pairwise(text))


def hold_columns(text: str) -> list[str]:
    return _numbered(f"H.{key_name(key)}" for key in text)


def text_from_columns(columns: Sequence[str]) -> str:
    """The inverse of `interval_columns`."""
    text = ""
    for column in columns:
        match = _PAIR.fullmatch(column.lower())
        first, second = map(key_from_name, match.groups()) if match else (None, None)
        if first is None or second is None:
            raise TableError(f"column {column!r} does not name two keys, as DD.period.t does")
        if text and text[-1] != first:
            raise TableError(f"column {column!r} should begin with the key {key_name(text[-1])}")
        text = (text or first) + second
    return text
