"""Hands out cells. The caller's thread computes too, and one more thread looks after each pool."""

import math
import multiprocessing
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from ksanalysis.arrays import Scores
from ksanalysis.errors import DetectorError
from ksanalysis.grid import pools, worker
from ksanalysis.grid.cache import ScoreCache
from ksanalysis.grid.cells import Cell, Method, Parcel
from ksanalysis.grid.options import Grid
from ksanalysis.grid.progress import Forecast
from ksprotocols.errors import KsError, Warn

WORKER_START_S = 2.0
"""About what a new process spends on imports. Quick cells get that long before their processes double."""
_REPORT_S = 0.5
_STOP_S = 3  # A thread that is still calling a cluster is not waited for.


class Runner:
    def __init__(self, cells: Sequence[Cell], grid: Grid, warn: Warn) -> None:
        """Reads the cache. Cells with the same key are computed once."""
        self._grid, self._warn, self._cache = grid, warn, ScoreCache.chosen(grid.cache)
        self._scores: dict[object, Scores] = {}
        self._uses = Counter(map(self._name, cells))
        distinct = {self._name(cell): cell for cell in cells}
        for cell in distinct.values():
            if self._cache and cell.key and (scores := self._cache.read(cell.key)) is not None:
                self._scores[cell.key] = scores
        self.total = len(distinct)
        self.missing = [cell for name, cell in distinct.items() if name not in self._scores]
        self._forecast = Forecast((cell.method.recipe for cell in self.missing), self.total)
        self._anywhere: deque[Cell] = deque()
        self._only_here: deque[Cell] = deque()
        self._parcels: dict[Method, Parcel] = {}
        self._changed, self._stopped = threading.Condition(), threading.Event()
        self._failure: BaseException | None = None
        self._warnings: deque[str] = deque()
        self._lanes: dict[int, int] = {}
        self._libraries = ThreadpoolController()
        self._jobs = grid.jobs or cpu_count()
        # Only in a worker is XLA sure to have one thread, so slow cells go there even with one job.
        self._helps = grid.cluster is None and not any(cell.method.recipe.slow for cell in self.missing)
        if grid.cluster is None and multiprocessing.current_process().daemon:  # It may start no process.
            self._jobs, self._helps = 1, True

    def _name(self, cell: Cell) -> object:
        return (self._cache and cell.key) or cell

    @contextmanager
    def running(self) -> Iterator[None]:
        self._queue()
        threads = [threading.Thread(target=self._serve, args=each, daemon=True) for each in self._pools()]
        try:
            for thread in threads:
                thread.start()
            self._report()
            yield
        finally:
            self._stopped.set()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(_STOP_S)

    def _queue(self) -> None:
        for method in dict.fromkeys(cell.method for cell in self.missing):
            if self._cache and method.recipe.slow and method.why_uncached:
                self._warn(f"{method.recipe.name} is not cached and cannot resume: {method.why_uncached}.")
            if self._helps and self._jobs == 1:
                continue
            try:
                self._parcels[method] = method.pack()
            except DetectorError as error:
                if self._grid.cluster is not None:
                    raise DetectorError(f"{error} Mend that, or use no cluster.") from error
                if method.recipe.slow:
                    self._warn(f"{error} It runs in this process alone.")
        for cell in self.missing:
            (self._anywhere if cell.method in self._parcels else self._only_here).append(cell)

    def _pools(self) -> list[tuple[Callable[[], AbstractContextManager[pools.Pool]], float]]:
        """How to open each, and after how many seconds."""
        if self._grid.cluster is not None:
            cluster = partial(pools.dask_cluster, self._grid.cluster, self._warnings.append)
            return [(cluster, 0)] if self._anywhere else []
        process, count = partial(pools.local_process, self._stopped), min(self._jobs, len(self._anywhere))
        if self._helps:
            return [(process, WORKER_START_S * math.floor(math.log2(2 * lane))) for lane in range(1, count)]
        return [(process, 0)] * count

    def _take(self, *queues: deque[Cell]) -> Cell | None:
        with self._changed:
            return next((queue.popleft() for queue in queues if queue), None)

    def _serve(self, open_pool: Callable[[], AbstractContextManager[pools.Pool]], delay_s: float) -> None:
        if self._stopped.wait(delay_s) or not self._anywhere:
            return
        running: dict[Future[tuple[Scores, float]], Cell] = {}
        try:
            with open_pool() as pool:
                while (running or self._anywhere) and not self._stopped.is_set():
                    self._lanes[id(pool)] = lanes = pool.lanes()
                    while len(running) < max(lanes, 1) and (cell := self._take(self._anywhere)):
                        parcel = self._parcels[cell.method]
                        running[pool.executor.submit(worker.compute, parcel, cell.batch.compact())] = cell
                    done = wait(running, pools.POLL_S, FIRST_COMPLETED).done
                    for future in sorted(done, key=lambda each: each.exception() is not None):
                        self._collect(running.pop(future), future)
        except BaseException as error:
            with self._changed:
                self._failure = self._failure or error
                self._changed.notify()

    def _collect(self, cell: Cell, future: Future[tuple[Scores, float]]) -> None:
        if self._helps and isinstance(future.exception(), worker.UnfitWorkerError):
            self._only_here.append(cell)
        else:
            self._finish(cell, *future.result())

    def _finish(self, cell: Cell, scores: Scores, spent_s: float) -> None:
        if self._cache and cell.key:
            try:
                self._cache.write(cell.key, scores)
            except (KsError, OSError) as error:
                self._warnings.append(
                    f"cannot write to the cache {self._cache.folder}: "
                    f"{getattr(error.__cause__ or error, 'strerror', error)}. The results are whole, but a "
                    "later run must compute them again. Set KSREPLAY_SCORES to another folder."
                )
        with self._changed:
            self._scores[self._name(cell)] = scores
            self._forecast.finish(cell.method.recipe, spent_s)
            self._changed.notify()

    def _report(self) -> None:
        while self._warnings:
            self._warn(self._warnings.popleft())
        if self._failure:
            raise self._failure
        if self._grid.progress:
            with self._changed:
                progress = self._forecast.progress(sum([*self._lanes.values()]) + self._helps)
            self._grid.progress(progress)

    def scores(self, wanted: Cell) -> Scores:
        """Computes other cells, or waits, until this one is done. Ask once for each of `cells`."""
        name = self._name(wanted)
        while name not in self._scores:
            if cell := self._take(self._only_here, *([self._anywhere] if self._helps else [])):
                with self._libraries.limit(limits=1):
                    self._finish(cell, *worker.timed(cell.method.recipe, cell.batch))
            else:
                with self._changed:
                    self._changed.wait_for(lambda: name in self._scores or self._failure, _REPORT_S)
            self._report()
        self._report()
        self._uses[name] -= 1
        return self._scores[name] if self._uses[name] else self._scores.pop(name)
