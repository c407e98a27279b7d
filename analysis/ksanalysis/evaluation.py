"""Runs detectors on datasets."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from ksanalysis.channels import Channel, Named, Source, Warn, named
from ksanalysis.detectors.recipe import Recipe
from ksanalysis.detectors.registry import DEFAULT_DETECTORS, resolve
from ksanalysis.errors import EvaluationError
from ksanalysis.results import Evaluation
from ksanalysis.scoring import Scorer, complete
from ksanalysis.settings import Settings
from ksanalysis.splits import make_split
from ksprotocols.columns import key_name, unnamed_text

CROSS_CHANNEL_TARGET_FRR = 0.05
_STANDARD = Settings()


def evaluate(
    dataset: Source,
    detector: object,
    settings: Settings = _STANDARD,
    *,
    test: Source | None = None,
    warn: Warn = warnings.warn,
) -> Evaluation:
    """Enrols each subject of `dataset`, and tests on its other rows or on those of `test`.

    `detector` is a name, "module:Class", either with "(argument=value)" after it, or an estimator.
    """
    return next(evaluate_all([dataset], [detector], [settings], test=test, warn=warn))


def evaluate_all(
    datasets: Iterable[Source],
    detectors: Iterable[object] = DEFAULT_DETECTORS,
    settings: Iterable[Settings] = (_STANDARD,),
    *,
    test: Source | None = None,
    warn: Warn = warnings.warn,
) -> Iterator[Evaluation]:
    """Every combination, dataset by dataset. All inputs are checked before the first detector is fitted."""
    warn = cache(warn)  # Each message once.
    detectors, settings = list(detectors), list(settings)
    recipes = {each.seed: [resolve(detector, each.seed) for detector in detectors] for each in settings}
    tested = None if test is None else named(test, warn)
    sources = [named(dataset, warn) for dataset in datasets]
    scorers = [_scorer(source, tested, each, warn) for source in sources for each in settings]
    if len(layouts := {scorer.split.name: scorer.enrol.name for scorer in scorers}) > 1:
        warn(
            f"{layouts['cmu']} has CMU's sessions and repetitions and {layouts['halves']} does not, so they "
            "are split differently and their error rates do not compare. Give both the same rows."
        )
    return (
        _run(recipe, _with_noise(scorer), warn)
        for scorer in scorers
        for recipe in recipes[scorer.settings.seed]
    )


def _scorer(source: Named, tested: Named | None, settings: Settings, warn: Warn) -> Scorer:
    enrol = test = Channel.of(source, settings.features, warn)
    if tested is not None:
        test = Channel.of(tested, settings.features, warn)
        _check_comparable(enrol, test)
        if settings.target_frr is None:
            settings = replace(settings, target_frr=CROSS_CHANNEL_TARGET_FRR)
    split = make_split(enrol, test, settings, warn)
    for channel in (enrol, test):
        _check_values(channel, warn)
    return Scorer(enrol, test, split, settings)


def _check_comparable(enrol: Channel, test: Channel) -> None:
    if enrol.timelines.keys().isdisjoint(test.timelines):
        raise EvaluationError(
            f"{enrol.name} and {test.name} share no subject: one begins with "
            f"{min(enrol.timelines)}, the other "
            f"with {min(test.timelines)}. Give each person the same name in both."
        )
    first, second = enrol.table.text, test.table.text
    if len(first) != len(second) or (first != second and unnamed_text(len(first)) not in (first, second)):
        keys = [" ".join(map(key_name, text)) for text in (first, second)]
        raise EvaluationError(
            f"{enrol.name} holds the keys [{keys[0]}] and {test.name} holds [{keys[1]}]. "
            "Enrol and test on the same phrase."
        )


def _check_values(channel: Channel, warn: Warn) -> None:
    rows, names = complete(channel.rows), np.array(channel.feature_names)
    if not len(rows):
        worst = names[np.argmin(np.isfinite(channel.rows).sum(axis=0))]
        raise EvaluationError(
            f"{channel.name} has no row with every value, so nobody can be enrolled. Its emptiest column "
            f"is {worst}. Fill it in, or use a link that loses fewer keys."
        )
    if len(constant := names[np.ptp(rows, axis=0) == 0]):
        warn(f"{channel.name}: these columns never vary, so they tell nobody apart: {', '.join(constant)}.")


def _with_noise(scorer: Scorer) -> Scorer:
    noise = scorer.settings.noise
    if noise is None:
        return scorer
    random = np.random.default_rng(scorer.settings.seed)
    noisy = {
        channel: replace(channel, rows=noise.add_to(channel.rows, random))
        for channel in dict.fromkeys((scorer.enrol, scorer.test))
    }
    return replace(scorer, enrol=noisy[scorer.enrol], test=noisy[scorer.test])


def _run(recipe: Recipe, scorer: Scorer, warn: Warn) -> Evaluation:
    def run(variant: Scorer) -> Evaluation:
        return Evaluation(recipe.name, variant, variant.run(recipe))

    settings, unseen = scorer.settings, None
    if recipe.uses_background and not any(map(len, scorer.split.background.values())):
        raise EvaluationError(
            f"{scorer.enrol.name}: {recipe.name} learns from other subjects, but never from session 1 or one "
            "that supplies impostor tests, and enrolment has no other rows. Change --split-after or "
            "--train-rows, or choose a detector such as kde."
        )
    if recipe.uses_background and not settings.unseen:
        protocol = "unseen-practised" if settings.practised else "unseen"
        strangers = replace(settings, protocol=protocol, target_frr=None)
        unseen = run(
            replace(scorer, settings=strangers, split=make_split(scorer.enrol, scorer.test, strangers, warn))
        )
    calibrated = None if settings.target_frr is None else run(scorer.calibrating())
    evaluation = replace(run(scorer), unseen=unseen, calibrated=calibrated)
    _warn_of_surprises(evaluation, warn)
    return evaluation


def _warn_of_surprises(evaluation: Evaluation, warn: Warn) -> None:
    for each, rows in ((evaluation, "rows"), (evaluation.calibrated, "rows, once some are held out,")):
        if each and (failed := sum(not claimant.train_rows for claimant in each.claimants)):
            warn(
                f"{each.data_label}: {failed} of {len(each.claimants)} subjects have too few complete {rows} "
                "to enrol. Every attempt in their name counts as rejected."
            )
    if evaluation.eer > 0.5 + 1e-9:
        warn(
            f"{evaluation.label} has an EER above 0.5, worse than guessing. Either the timings hide the "
            "typist, or the scores run the wrong way: higher must mean more anomalous."
        )
