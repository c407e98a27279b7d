"""Options and steps that `evaluate` and `noise` share."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ksreplay.cli.console import note, warn
from ksreplay.cli.grid_options import command_grid, grid_options
from ksreplay.cli.table_options import table_options

if TYPE_CHECKING:
    from ksanalysis import Evaluation, Settings

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
PROTOCOLS = click.Choice(
    ["standard", "practised", "unseen", "unseen-practised", "five-and-five", "unseen-five-and-five", "leaky"]
)
NOISE_SCALES = click.Choice(["dataset", "row"])


def finite(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a finite number")
    return value


def _writable(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"the folder {path.parent} does not exist")
    return path


def _plot_file(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in _PLOT_SUFFIXES:
        raise click.BadParameter(f"{path} must end in one of {', '.join(_PLOT_SUFFIXES)}")
    return _writable(context, parameter, path)


def csv_option(name: str, help: str) -> Callable[[Any], Any]:
    return click.option(name, type=click.Path(dir_okay=False, path_type=Path), callback=_writable, help=help)


def plot_option(name: str, help: str) -> Callable[[Any], Any]:
    return click.option(name, type=click.Path(dir_okay=False, path_type=Path), callback=_plot_file, help=help)


def refuse_overwrites(inputs: Sequence[str | None], outputs: Sequence[Path | None]) -> None:
    taken = [Path(name).resolve() for name in inputs if name]
    taken += [path / "timings.csv" for path in taken]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise click.UsageError(f"{path} is also an input or another output. Choose a new name.")
        taken.append(path.resolve())


def analysis_options(command: Callable[..., None]) -> Callable[..., None]:
    options: list[Callable[[Any], Any]] = [
        click.argument("datasets", metavar="DATASET...", nargs=-1, required=True),
        click.option(
            "--detector",
            "detectors",
            metavar="NAME",
            multiple=True,
            help="A name from `ksreplay detectors`, or module:Class; either may end in (argument=value). "
            "Repeatable.  [default: manhattan-scaled, nn-mahalanobis, nn-psr]",
        ),
        click.option(
            "--features",
            type=click.Choice(["dd", "all"]),
            default="dd",
            help="Down-to-down intervals only, as a network carries, or hold and up-down times too.",
        ),
        click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="For all that is random."),
        click.option("--json", "as_json", is_flag=True, help="Print a JSON list instead of a table."),
        table_options,
        grid_options,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def run_evaluations(
    datasets: Sequence[str],
    detectors: Sequence[str],
    settings: Sequence[Settings],
    unit: str | None,
    test: str | None = None,
    **grid_choices: Any,
) -> list[Evaluation]:
    from ksreplay.stages import plan_datasets

    # What other people's detectors print is no result.
    with redirect_stdout(sys.stderr), command_grid(**grid_choices) as grid:
        plan = plan_datasets(datasets, detectors, settings, test=test, unit=unit, warn=warn)
        for name in plan.without_unseen:
            note(
                f"{name} learns from other subjects, who also pose as impostors. It is slow, so it is tested "
                "against unseen impostors only with --protocol unseen."
            )
        return list(plan.run(grid))
