"""Options of every subcommand that reads a timing table."""

import click

table_options = click.option(
    "--unit",
    type=click.Choice(["s", "ms", "us", "ns"]),
    help="Unit of the times in a table file. Without it, the headings decide, or else seconds; "
    "any other guess comes with a warning.",
)
