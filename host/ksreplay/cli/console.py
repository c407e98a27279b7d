"""Standard error, as every subcommand uses it."""

import click


def warn(message: str) -> None:
    click.echo(f"Warning: {message}", err=True)


def note(message: str) -> None:
    click.echo(message, err=True)
