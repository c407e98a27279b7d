"""`ksreplay flash`."""

import click

import ksreplay
from ksreplay.cli.board_options import serial_port_option


@click.command("flash")
@serial_port_option
@click.argument("image", required=False)
def command(port: str, image: str | None) -> None:
    """Write firmware to a board over its serial line, verify it and start it.

    IMAGE is a .bin, .elf or .hex file from `ksreplay firmware build`. Without it, the right one is built.
    """
    from ksreplay.cli import running

    with running.progress_bar("bytes") as progress:
        done = running.run(ksreplay.flash(port, image, progress=progress))
    click.echo(
        f"{done.board} runs firmware {done.firmware}: {done.program_bytes:,} bytes written and verified, "
        f"{done.retries} retries"
    )
