"""Options that the commands for boards share."""

from collections.abc import Callable
from typing import Any

import click

from ksreplay.defaults import TAP_ADDRESS


def tap_options(command: Callable[..., Any]) -> Callable[..., Any]:
    tap = click.option(
        "--tap", metavar="NAME", help="Put the board on this tap device, with Linux's TCP as its peer."
    )
    address = click.option(
        "--address", metavar="IP/BITS", help=f"The board's address there.  [default: {TAP_ADDRESS}]"
    )
    return tap(address(command))


board_option = click.option(
    "--board", default="virtual", metavar="BOARD", help="virtual, realtime or HOST[:PORT]."
)
interface_option = click.option(
    "--interface", metavar="NAME", help="Where dumpcap sees a remote board.  [default: lo or any]"
)
serial_port_option = click.option(
    "--port", metavar="URL", required=True, help="A serial device such as /dev/ttyACM0, or any pyserial URL."
)
