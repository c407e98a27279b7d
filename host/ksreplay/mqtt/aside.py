"""Calls a function in a process of low priority, where it takes neither the run's GIL nor its core."""

import asyncio
import contextlib
import os
import pickle
import sys
import time
from collections.abc import Callable
from typing import TypeVar

from ksprotocols.errors import KsError

Result = TypeVar("Result")

_NICENESS = 10


async def call(function: Callable[[], Result]) -> tuple[Result | KsError, float]:
    """Its result or its error, and the processor time that it took in seconds."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        process_group=0,  # Ctrl-C is for us. A new session would escape the niceness.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
    )
    try:
        output, _ = await process.communicate(pickle.dumps(function))
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
        raise
    if process.returncode:
        raise KsError(f"a helper process ended with status {process.returncode}")
    answer: tuple[Result | KsError, float] = pickle.loads(output)
    return answer


def _serve() -> None:
    os.nice(_NICENESS)
    try:
        result = pickle.load(sys.stdin.buffer)()
    except KsError as error:
        result = error
    pickle.dump((result, time.process_time()), sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
