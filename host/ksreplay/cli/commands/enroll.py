"""`ksreplay enroll`."""

from typing import Any

import click

import ksreplay
from ksreplay.cli import typist_options as shared
from ksreplay.cli.analysis_options import refuse_overwrites
from ksreplay.cli.console import warn
from ksreplay.cli.table_options import table_options


@click.command("enroll")
@click.argument("dataset")
@shared.profile_option
@click.option("--replace", is_flag=True, help="Replace the profile if it exists.")
@click.option("--subject", metavar="NAME", help="Whose rows, if the dataset has several subjects.")
@shared.sessions_option
@click.option("--detector", metavar="NAME", default="kde", help="A built-in one from `ksreplay detectors`.")
@click.option(
    "--features", type=click.Choice(["dd", "all"]), default="dd", help="all needs hold times, also to verify."
)
@click.option(
    "--target-frr",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.1,
    help="The share of genuine attempts that the threshold is set to reject.",
)
@shared.fusion_options
@click.option("--background", metavar="DATASET", help="Other subjects, for a detector that learns from them.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="For a detector that is random.")
@table_options
def command(
    dataset: str, profile: str | None, fusion: str | None, samples: int | None, **options: Any
) -> None:
    """Make a typist's profile, with a calibrated threshold.

    DATASET is a table file, a run folder, `cmu` or `sample`.
    """
    fusing = shared.fusion_of(fusion, samples)
    from ksreplay.cli import running
    from ksreplay.typist.profiles import profile_path

    path = profile_path(profile)
    refuse_overwrites([dataset, options["background"]], [path])
    enrolled = running.run(ksreplay.enroll(dataset, profile=profile, fusion=fusing, warn=warn, **options))
    click.echo(f"{'Profile:':11}{path}\n{enrolled.describe()}")
