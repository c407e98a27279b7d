"""Questions about finished evaluations: is one better, and how much does the choice of subjects matter."""

from typing import NamedTuple

import numpy as np

from ksanalysis.errors import EvaluationError
from ksanalysis.metrics import equal_error_rate
from ksanalysis.results import Evaluation
from ksanalysis.uncertainty import mean_interval

MAX_DRAWS = 10_000


class Comparison(NamedTuple):
    baseline: str
    subjects: int
    eer_difference: float
    """The mean over subjects; below zero where the challenger is better than the baseline."""
    ci95: tuple[float, float] | None
    p_value: float
    """Wilcoxon's two-sided signed-rank test, not corrected for making several comparisons."""


class Subsets(NamedTuple):
    subjects: int
    draws: int
    eer: float
    interval: tuple[float, float]
    """Student's 95 % interval of the mean over draws. It narrows with more draws of the same people, so
    it is not the uncertainty of the EER."""


def compare(challenger: Evaluation, baseline: Evaluation) -> Comparison:
    """Pairs the two by subject, over the subjects that both enrolled."""
    from scipy import stats

    ours, theirs = challenger.subject_eers, baseline.subject_eers
    # Rounded, so that floating-point dust neither counts as a difference nor breaks a tie.
    differences = [round(ours[subject] - theirs[subject], 12) for subject in ours if subject in theirs]
    if not differences:
        raise EvaluationError(
            f"{challenger.label} and {baseline.label} share no subject, so they cannot be paired"
        )
    p_value = float(stats.wilcoxon(differences).pvalue) if any(differences) else 1.0
    interval = mean_interval(differences, challenger.settings.seed)
    return Comparison(baseline.label, len(differences), float(np.mean(differences)), interval, p_value)


def subject_subsets(evaluation: Evaluation, subjects: int, draws: int = 50) -> Subsets:
    """Wang et al.'s protocol: the mean EER among randomly drawn subjects, who pose only as each other."""
    from scipy import stats

    claimants = evaluation.claimants
    if not (2 <= subjects <= len(claimants) and 2 <= draws <= MAX_DRAWS):
        raise EvaluationError(
            f"cannot draw {subjects} subjects {draws} times from {evaluation.data_label}. "
            f"Choose 2 to {len(claimants)} subjects and 2 to {MAX_DRAWS} draws."
        )
    timelines, random = evaluation.scorer.test.timelines, np.random.default_rng(evaluation.settings.seed)
    means = []
    for _ in range(draws):
        drawn = [claimants[index] for index in random.choice(len(claimants), subjects, replace=False)]
        present = np.zeros(len(evaluation.scorer.test.rows), dtype=bool)
        present[np.concatenate([timelines[each.subject] for each in drawn])] = True
        pairs = [(each.genuine.scores, each.impostor.scores[present[each.impostor.rows]]) for each in drawn]
        if not all(len(impostor) for _, impostor in pairs):
            raise EvaluationError(
                f"a draw of {subjects} subjects left one with no impostor. Draw more subjects."
            )
        means.append(np.mean([equal_error_rate(*pair) for pair in pairs]))
    mean, margin = (
        float(np.mean(means)),
        float(stats.t.ppf(0.975, draws - 1) * np.std(means, ddof=1) / draws**0.5),
    )
    return Subsets(subjects, draws, mean, (mean - margin, mean + margin))
