"""Options that the commands for boards share."""

from collections.abc import Callable
from typing import Any

import click


def tap_options(command: Callable[..., Any]) -> Callable[..., Any]:
    tap = click.option(
        "--tap", metavar="NAME", help="Put the board on this tap device, with Linux's TCP as its peer."
    )
    address = click.option(
        "--address", metavar="IP/BITS", help="The board's address there.  [default: 198.18.55.2/30]"
    )
    return tap(address(command))


serial_port_option = click.option(
    "--port", metavar="URL", required=True, help="A serial device such as /dev/ttyACM0, or any pyserial URL."
)
