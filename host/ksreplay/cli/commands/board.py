"""`ksreplay board`."""

import click

import ksreplay


@click.group("board")
def command() -> None:
    """Talk to a board over its serial line."""


@command.command()
@click.option("--port", metavar="URL", required=True, help="A serial device or any pyserial URL.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def info(port: str, as_json: bool) -> None:
    """Show the board's version, settings, counters, and what is in use of each pool."""
    import json

    from ksreplay.cli import running

    click.echo(json.dumps(running.run(ksreplay.board_info(port)).as_dict(), indent=None if as_json else 2))
