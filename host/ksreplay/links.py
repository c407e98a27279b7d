"""The links that the board can put between its TCP stack and the wire."""

from typing import NamedTuple

from ksreplay.errors import OptionError


class Link(NamedTuple):
    name: str
    ack_delay_us: int


LINKS = {link.name: link for link in (Link("none", 0), Link("lan", 40_000), Link("ack200", 200_000))}


def choose(name: str) -> Link:
    if name not in LINKS:
        raise OptionError(f"there is no link {name!r}. Choose one of {', '.join(LINKS)}.")
    return LINKS[name]
