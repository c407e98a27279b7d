"""`ksreplay send`."""

from typing import Any

import click

import ksreplay
from ksreplay import defaults
from ksreplay.cli.board_options import board_option, interface_option, tap_options
from ksreplay.cli.console import warn
from ksreplay.cli.mqtt_options import mqtt_option
from ksreplay.cli.table_options import table_options
from ksreplay.transports import DIALECTS, TRANSPORTS

_COUNT = click.IntRange(min=1)
_FLOWS = ", ".join(f"{kind} {flows}" for kind, flows in defaults.FLOWS.items())


def _announce(advice: str) -> None:
    click.echo(advice)
    click.pause("Start the capture, then press any key.", err=True)  # It waits only on a terminal.


@click.command("send")
@click.argument("dataset", default="sample")
@click.option("--proto", required=True, type=click.Choice(list(TRANSPORTS)), help="tcp has Nagle off.")
@board_option
@click.option(
    "--link", metavar="NAME|FILE", help="See `ksreplay links`.  [default: lan behind slirp, else none]"
)
@click.option("--rows", type=_COUNT, help="Replay only the first rows.")
@click.option("--flows", type=_COUNT, help=f"Rows at once on a board.  [default: {_FLOWS}]")
@click.option("--boards", type=_COUNT, help="Virtual boards to run.  [default: one per core]")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Seeds the link, and never the AES keys.")
@click.option("--out", metavar="DIR", help="The run folder, new or empty.  [default: runs/DATASET-PROTO]")
@click.option("--resume", is_flag=True, help="Go on with the run that the same command began.")
@click.option(
    "--key", metavar="FILE", help="The pre-shared AES key.  [default: a new one, on a board of ours]"
)
@click.option("--text", help="The phrase, without its closing Return.")
@click.option("--nagle", is_flag=True, help="Turn Nagle on for an AES transport.")
@click.option(
    "--dialect", type=click.Choice(DIALECTS), default=DIALECTS[0], help="paper drives the authors' board."
)
@click.option(
    "--capture/--no-capture", default=True, help="On the real clock, capture with dumpcap or leave it to you."
)
@interface_option
@tap_options
@click.option(
    "--late-us",
    type=float,
    help=f"Replay a row that the board sent later than this.  [default: {defaults.LATE_US}]",
)
@click.option("--tries", type=_COUNT, default=defaults.TRIES, help="The most times that a row is sent.")
@mqtt_option
@table_options
def command(dataset: str, **options: Any) -> None:
    """Replay a dataset over a transport, and recover its timings from the capture.

    DATASET is a table file, a run folder, `cmu` or `sample` (synthetic).
    """
    from ksreplay.cli import running

    with running.progress_bar("Rows") as progress:
        run = running.run(ksreplay.send(dataset, progress=progress, warn=warn, announce=_announce, **options))
    click.echo(run.summary())
