"""`ksreplay send`."""

from typing import Any

import click

import ksreplay
from ksreplay.cli.console import warn
from ksreplay.cli.table_options import table_options
from ksreplay.transports import TRANSPORTS

_COUNT = click.IntRange(min=1)


@click.command("send")
@click.argument("dataset", default="sample")
@click.option("--proto", required=True, type=click.Choice(list(TRANSPORTS)), help="tcp has Nagle off.")
@click.option("--board", type=click.Choice(["virtual"]), default="virtual", expose_value=False)
@click.option("--link", metavar="NAME", help="none, lan (the default) or ack200.")
@click.option("--rows", type=_COUNT, help="Replay only the first rows.")
@click.option("--flows", type=_COUNT, help="Rows that each board replays at once.  [default: 64]")
@click.option("--boards", type=_COUNT, help="QEMUs to run.  [default: one per core]")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Seeds the link, and never the AES keys.")
@click.option("--out", metavar="DIR", help="The run folder, new or empty.  [default: runs/DATASET-PROTO]")
@click.option("--key", metavar="FILE", help="The pre-shared AES key.  [default: a new one]")
@click.option("--text", help="The phrase, without its closing Return.")
@click.option("--nagle", is_flag=True, help="Turn Nagle on for an AES transport.")
@table_options
def command(dataset: str, **options: Any) -> None:
    """Replay a dataset over a transport, and recover its timings from the capture.

    DATASET is a table file, a run folder, `cmu` or `sample` (synthetic).
    """
    from ksreplay.cli import running

    with running.progress_bar("Rows") as progress:
        run = running.run(ksreplay.send(dataset, progress=progress, warn=warn, **options))
    click.echo(run.summary())
