"""Keys under the names that other programs give them."""

import re
from collections.abc import Sequence

from ksprotocols.columns import BREAK, RETURN, key_from_name, unnamed_text

_ALIASES = {"enter": RETURN, "ret": RETURN, "\n": RETURN, "spacebar": " ", "dot": ".", "esc": "\x1b"}
_DECORATED = re.compile(r"(?:key\.|numpad_?|kp_|digit|key(?=[a-z]\Z))(.+)")


def key_called(name: str) -> str | None:
    """The key that a name such as period, 5, Enter, numpad_9, KeyA or Key.space stands for."""
    if len(name) == 1:
        return _ALIASES.get(name, name)
    name = name.lower()
    if match := _DECORATED.fullmatch(name):
        return key_called(match[1])
    return _ALIASES.get(name) or key_from_name(name)


def text_of(names: Sequence[str]) -> str:
    """The text that these keys spell; an unnamed one if any of them is no character."""
    keys = [key_called(name) for name in names]
    return unnamed_text(len(keys)) if None in keys or BREAK in keys else "".join(filter(None, keys))
