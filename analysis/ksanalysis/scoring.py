"""Fits one detector per claimant and scores the attempts made in that claimant's name."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ksanalysis.arrays import Indices, Rows, Scores
from ksanalysis.calibration import hold_out
from ksanalysis.channels import Channel
from ksanalysis.detectors.background import Background
from ksanalysis.detectors.recipe import Recipe
from ksanalysis.errors import EvaluationError
from ksanalysis.fusion import Fusion
from ksanalysis.settings import MIN_TRAIN_ROWS, Settings
from ksanalysis.splits import Split


@dataclass(frozen=True, eq=False)
class Attempts:
    scores: Scores
    rows: Indices
    """Each attempt's row in its table; with fusion, the first of its rows."""


@dataclass(frozen=True, eq=False)
class Claimant:
    subject: str
    train_rows: int
    """Complete rows that the detector was fitted on; 0 if too few arrived to enrol."""
    genuine: Attempts
    impostor: Attempts
    held_out: Attempts
    """Enrolment rows kept from the detector, to set a threshold by."""


def complete(rows: Rows) -> Rows:
    return rows[np.isfinite(rows).all(axis=1)]


@dataclass(frozen=True, eq=False)
class Scorer:
    enrol: Channel
    test: Channel
    split: Split
    settings: Settings
    held_out: dict[str, Indices] = field(default_factory=dict)

    def calibrating(self) -> "Scorer":
        """Holds out later enrolment rows. A detector's own training rows would score far too well."""
        train, held_out = {}, {}
        for subject, rows in self.split.train.items():
            train[subject], held_out[subject] = hold_out(rows, self.settings.fusion)
        background = {name: rows[np.isin(rows, train[name])] for name, rows in self.split.background.items()}
        return replace(self, split=replace(self.split, train=train, background=background), held_out=held_out)

    @cached_property
    def _typists(self) -> Indices:
        """A number for the subject of each row of the test table."""
        numbers = np.full(len(self.test.rows), -1)
        for number, rows in enumerate(self.test.timelines.values()):
            numbers[rows] = number
        return numbers

    @cached_property
    def _first_equal(self) -> Indices:
        """For each row of the test table, the first with the same values.

        Equal rows are scored once. Otherwise rounding that depends on a row's place would break their tie.
        """
        seen: dict[bytes, int] = {}
        return np.array([seen.setdefault(row.tobytes(), index) for index, row in enumerate(self.test.rows)])

    def _groups(self) -> Iterator[tuple[list[str], list[str]]]:
        """Claimants who may learn from each other, with the subjects who pose as them."""
        claimants = list(self.split.train)
        if not self.settings.unseen:
            yield claimants, list(self.split.impostor)
            return
        if len(claimants) < 4:
            raise EvaluationError(
                f"{self.enrol.name} can enrol {len(claimants)} subjects. Keeping impostors out of training, "
                "as detectors that learn from other subjects are always tested, takes 4 or more."
            )
        for group in (claimants[0::2], claimants[1::2]):
            yield group, sorted(self.split.impostor.keys() - set(group))

    def run(self, recipe: Recipe) -> list[Claimant]:
        results = []
        for claimants, impostors in self._groups():
            pool = np.concatenate(
                [self.split.impostor[subject] for subject in impostors] or [np.empty(0, int)]
            )
            shared = {name: complete(self.enrol.rows[self.split.background[name]]) for name in claimants}
            background = Background(
                {name: rows for name, rows in shared.items() if len(rows) >= MIN_TRAIN_ROWS}
            )
            results += [self._claimant(recipe, background.of(subject), pool) for subject in claimants]
        return sorted(results, key=lambda claimant: claimant.subject)

    def _claimant(self, recipe: Recipe, background: Background, pool: Indices) -> Claimant:
        subject, fusion = background.claimant, self.settings.fusion
        genuine = self.split.genuine[subject]
        impostor = pool[self._typists[pool] != self._typists[genuine[0]]]
        held_out = self.held_out.get(subject, genuine[:0])
        train = complete(self.enrol.rows[self.split.train[subject]])
        distinct, places = np.unique(
            self._first_equal[np.concatenate([genuine, impostor])], return_inverse=True
        )
        rows = np.concatenate([self.test.rows[distinct], self.enrol.rows[held_out]])
        scores = np.full(len(rows), np.inf)
        acquired = np.isfinite(rows).all(axis=1)
        enrolled = len(train) >= MIN_TRAIN_ROWS
        if enrolled and acquired.any():
            scores[acquired] = recipe.score(train, rows[acquired], self.enrol.feature_names, background)
        own, other, held = (
            scores[places[: len(genuine)]],
            scores[places[len(genuine) :]],
            scores[len(distinct) :].copy(),
        )
        attempts = (
            _fused(Attempts(own, genuine), np.zeros_like(genuine), fusion),
            _fused(Attempts(other, impostor), self._typists[impostor], fusion),
            _fused(Attempts(held, held_out), np.zeros_like(held_out), fusion),
        )
        if not (len(attempts[0].scores) and len(attempts[1].scores)):
            raise EvaluationError(
                f"{self.test.name}: subject {subject} has {len(genuine)} genuine and {len(impostor)} "
                "impostor test rows, too few for one attempt of each kind. Fuse fewer samples, or raise "
                "--impostor-rows."
            )
        return Claimant(subject, len(train) if enrolled else 0, *attempts)


def _fused(attempts: Attempts, typists: Indices, fusion: Fusion | None) -> Attempts:
    if fusion is None:
        return attempts
    groups = fusion.groups(typists)
    return Attempts(fusion.join(attempts.scores[groups]), attempts.rows[groups[:, 0]])
