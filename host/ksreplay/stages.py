"""Conversion and evaluation for asyncio programs. Each runs in a thread, and takes datasets by name."""

import asyncio
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ksprotocols.keyfile import read_key
from ksreplay import datasets
from ksreplay.options import File

if TYPE_CHECKING:
    from ksanalysis import Evaluation
    from kscapture import Conversion


async def convert(
    *captures: File, key: File | None = None, labels: datasets.Source | None = None, **options: Any
) -> "Conversion":
    """`kscapture.convert`, with a key file and a dataset in place of a key and a table."""

    def work() -> "Conversion":
        import kscapture

        psk = None if key is None else read_key(Path(key))
        table = None if labels is None else datasets.load(labels).table
        return kscapture.convert([*map(Path, captures)], key=psk, labels=table, **options)

    return await asyncio.to_thread(work)


async def evaluate(
    *sources: datasets.Source,
    detectors: Iterable[object] = (),
    test: datasets.Source | None = None,
    unit: str | None = None,
    warn: datasets.Warn = warnings.warn,
    **settings: Any,
) -> "list[Evaluation]":
    """`ksanalysis.evaluate_all`; `settings` are the fields of its `Settings`."""

    def work() -> "list[Evaluation]":
        from ksanalysis import DEFAULT_DETECTORS, Settings, evaluate_all

        loaded = [datasets.load(source, unit=unit, warn=warn) for source in sources]
        tested = None if test is None else datasets.load(test, unit=unit, warn=warn)
        chosen = [*detectors] or DEFAULT_DETECTORS
        return list(evaluate_all(loaded, chosen, [Settings(**settings)], test=tested, warn=warn))

    return await asyncio.to_thread(work)
