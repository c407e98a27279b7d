"""The two places outside this process where a cell can run."""

import asyncio
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, wait
from contextlib import contextmanager
from threading import Event
from typing import NamedTuple

from joblib.externals.loky import ProcessPoolExecutor

from ksanalysis.errors import EvaluationError
from ksanalysis.grid import worker
from ksprotocols.errors import KsError, Warn

POLL_S = 0.1
_CONNECT_S = 10


class Pool(NamedTuple):
    executor: Executor
    lanes: Callable[[], int]
    """How many cells it can run at once, as of now."""


@contextmanager
def local_process(stopped: Event) -> Iterator[Pool]:
    """loky starts a fresh interpreter, which is safe after JAX, and does not run the main script again."""
    executor = ProcessPoolExecutor(
        1, initializer=worker.serve, initargs=(os.getpid(),), env=worker.ONE_THREAD
    )
    # The process inherits this thread's mask, so Ctrl-C reaches only its parent, even while it starts.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        ready = executor.submit(int)  # Until then, the cells are better left to those who can start at once.
        while not (stopped.is_set() or wait([ready], POLL_S).done):
            pass
        yield Pool(executor, lambda: 1)
    except BrokenExecutor as error:
        raise EvaluationError(
            "a worker process died, perhaps for lack of memory. Run again with fewer --jobs."
        ) from error
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def dask_cluster(address: str, warn: Warn) -> Iterator[Pool]:
    """Dask itself hands the cells of a lost worker to another."""
    from distributed import Client, KilledWorker
    from distributed.comm.addressing import get_address_host_port

    def lanes() -> int:
        if not (count := sum(client.nthreads().values())):
            warn(f"the cluster at {address} has no workers. Waiting for one: dask worker {address}")
        return int(count)

    try:
        get_address_host_port(address)  # A Client with a malformed address takes 20 s to fail noisily.
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EvaluationError(
            f"cannot reach a Dask scheduler at {address!r}: {error}. Give the address that `dask scheduler` "
            "prints, such as tcp://127.0.0.1:8786."
        ) from error
    try:
        with client:
            yield Pool(client.get_executor(pure=False), lanes)
    except KsError:
        raise
    except KilledWorker as error:
        raise EvaluationError(
            f"one cell ended several workers of {address}, perhaps for lack of memory. See their logs."
        ) from error
    except (CancelledError, asyncio.CancelledError, OSError) as error:
        raise EvaluationError(
            f"lost the Dask scheduler at {address}. Start it, and run again to resume."
        ) from error
    except Exception as error:  # Dask passes on whatever went wrong on the way.
        raise EvaluationError(
            f"the cluster at {address} failed: {type(error).__name__}: {error}. Check that it is running, "
            "and that its workers have this version of ksreplay."
        ) from error
