import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from ksanalysis import read_table
from ksprotocols.table import TimingTable


@pytest.fixture(autouse=True, scope="package")
def _one_thread():
    """The matrices are small, and test workers already fill the cores."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def cmu(cmu_csv):
    return read_table(cmu_csv)


@pytest.fixture(scope="session")
def typists():
    """Makes a table of well-separated typists in which no two rows are equal."""

    def make(subjects=6, sessions=2, reps=15, text="abcde\r", seed=0):
        random = np.random.default_rng(seed)
        subject, session, rep = np.indices((subjects, sessions, reps)).reshape(3, -1)

        def times(median_s, columns):
            habit = random.normal(0, 0.5, (subjects, columns))[subject]
            return np.round(median_s * np.exp(habit + random.normal(0, 0.15, habit.shape)), 6)

        dd_s, hold_s = times(0.2, len(text) - 1), times(0.08, len(text))
        names = np.array([f"p{number:03}" for number in subject])
        return TimingTable(
            text, names, session + 1, rep + 1, dd_s, hold_s, np.round(dd_s - hold_s[:, :-1], 6)
        )

    return make
