"""The command line: finds the subcommands, and turns expected errors into messages."""

import importlib
import pkgutil
import sys

import click

from ksprotocols.errors import KsError, UsageError
from ksreplay.cli import commands


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="ksreplay")
def cli() -> None:
    """Replay typists' timings over a network, and measure what it does to keystroke authentication."""


def main() -> None:
    try:
        cli()
    except (KsError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
