"""`ksreplay firmware`."""

import click

import ksreplay
from ksreplay.firmware.recipe import EMULATED_BOARD, boards


@click.group("firmware")
def command() -> None:
    """Build the firmware."""


@command.command("build")
@click.option(
    "--board",
    metavar="NAME",
    default=EMULATED_BOARD,
    help=f"One of {', '.join(boards())}. QEMU runs the default.",
)
@click.option("--out", metavar="DIR", default=".", help="Where to write the files.")
def build(board: str, out: str) -> None:
    """Write a board's firmware as ELF, as an image for `flash` (.bin), and as Intel HEX for a programmer."""
    from ksreplay.cli import running

    for path in running.run(ksreplay.build_firmware(board, out=out)):
        click.echo(path)
