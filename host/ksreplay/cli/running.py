"""How a subcommand runs a coroutine of the API: signals, and a progress bar."""

import asyncio
import contextlib
import signal
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

import click

Result = TypeVar("Result")

_LOG_EVERY_S = 10


def run(job: Coroutine[Any, Any, Result]) -> Result:
    """Ctrl-C, SIGTERM and SIGHUP cancel the job, which then saves what it has."""

    async def main() -> Result:
        task = asyncio.create_task(job)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if (
                number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN
            ):  # Leave nohup its effect.
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise click.ClickException("interrupted") from None


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal; in a log, a line now and then."""
    if sys.stderr.isatty():
        from rich import progress
        from rich.console import Console

        columns = [
            progress.TextColumn(title, markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
        ]
        bar = progress.Progress(
            *columns,
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        task = bar.add_task("", total=None)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)
            bar.start()  # Not sooner, because a prompt may come first.

        try:
            yield show
        finally:
            bar.stop()
        return
    next_line_s = time.monotonic() + _LOG_EVERY_S

    def log(done: int, total: int) -> None:
        nonlocal next_line_s
        if time.monotonic() > next_line_s:
            next_line_s = time.monotonic() + _LOG_EVERY_S
            click.echo(f"{title}: {done:,} of {total:,}", err=True)

    yield log
