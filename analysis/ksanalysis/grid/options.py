"""Where and how an evaluation is computed. None of it changes a score."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from ksanalysis.errors import EvaluationError
from ksanalysis.extras import require_extra
from ksanalysis.grid.progress import Progress


@dataclass(frozen=True, kw_only=True)
class Grid:
    jobs: int | None = None
    """Processes that compute at once. None is one for each core."""
    cache: bool | str | os.PathLike[str] = True
    """True is the user's cache, False is none, and a path is a folder of your own."""
    cluster: str | None = None
    """The address of a Dask scheduler, whose workers then compute every cell."""
    progress: Callable[[Progress], None] | None = None
    """Called in the caller's thread as cells finish, and while it waits. What it raises stops the run."""

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise EvaluationError(f"jobs is {self.jobs}. Make it 1 or more, or leave it out for all cores.")
        if self.cluster is not None and not self.cluster.strip():
            raise EvaluationError("the cluster's address is empty. Give one such as tcp://127.0.0.1:8786.")
        if self.jobs is not None and self.cluster is not None:
            raise EvaluationError("a cluster's own workers set how much runs at once. Leave out jobs.")
        if self.cluster is not None:
            require_extra("cluster", "a Dask cluster", "dask", "distributed")
