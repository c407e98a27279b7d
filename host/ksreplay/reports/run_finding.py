"""From what a user names to runs, and from a run back to the dataset that it replayed."""

import os
from collections.abc import Iterable
from pathlib import Path

from ksprotocols.errors import KsError, Warn
from ksreplay import datasets, runfolder, sweeps
from ksreplay.aliases import File
from ksreplay.datasets import Dataset, cmu
from ksreplay.result import Run

MAX_RUNS = 500
_NEEDED = (
    *("status", "run_id", "transport", "clock", "peer", "capture_point", "legs"),
    *("dataset.name", "dataset.sha256", "dataset.rows", "dataset.synthetic"),
    *("link.name", "link.source", "link.settings", "options.proto", "options.seed"),
    *("options.text", "options.unit"),
)


def _is_run(folder: Path) -> bool:
    return (folder / runfolder.MANIFEST).is_file()


def _folders(path: Path, warn: Warn) -> list[Path]:
    if _is_run(path):
        return [path]
    if path.is_file() and path.suffix == ".toml":
        listed = sweeps.run_folders(path)
        if not (begun := [folder for folder in listed if _is_run(folder)]):
            raise KsError(f"{listed[0].parent} has no run of {path}. Run the sweep, or name its folder.")
        if len(begun) < len(listed):
            warn(f"{len(listed) - len(begun)} of the {len(listed)} runs of {path} have not begun.")
        return begun
    if path.is_dir() and (inside := sorted(filter(_is_run, path.iterdir()))):
        order = {name: place for place, name in enumerate(sweeps.listed(path))}
        return sorted(inside, key=lambda folder: order.get(folder.name, len(order)))
    if (path / "runs").is_dir():  # As in a reproduction.
        return _folders(path / "runs", warn)
    fault = "is not a run" if path.exists() else "does not exist"
    raise KsError(f"{path} {fault}. Name a run folder, a folder of runs, or a sweep’s TOML file.")


def open_run(folder: Path) -> Run:
    run = Run.open(folder)
    for place in _NEEDED:
        outer, _, inner = place.partition(".")
        value = run.manifest.get(outer)
        if value is None or (inner and not (isinstance(value, dict) and inner in value)):
            raise KsError(f"{folder / runfolder.MANIFEST} is damaged: it lacks {place}. Do without this run.")
    return run


def find_runs(named: Iterable[File | Run], warn: Warn) -> dict[str, Run]:
    """Each run once, by the shortest name that tells it from the others."""
    paths = [each.folder if isinstance(each, Run) else Path(each) for each in named]
    folders = {folder.resolve(): folder for path in paths for folder in _folders(path, warn)}
    if not 0 < len(folders) <= MAX_RUNS:
        raise KsError(f"a report takes 1 to {MAX_RUNS} runs, not {len(folders):,}. Name other runs.")
    above = os.path.commonpath([place.parent for place in folders])
    return {str(place.relative_to(above)): open_run(folder) for place, folder in folders.items()}


def is_stored(name: File) -> bool:
    """Unlike a pipe, it can be read again."""
    return Path(name).is_file() or Path(name).is_dir()


def _is_at_hand(name: str) -> bool:
    """Nothing is downloaded, and no pipe is opened, on the word of a run.json."""
    if name in datasets.NAMED:
        return name != "cmu" or cmu.cached() is not None
    return is_stored(name)


def find_source(run: Run, offered: Iterable[File], warn: Warn) -> tuple[Dataset, File] | None:
    """The rows that the run sent, from whichever dataset has the checksum in its run.json."""
    sent, options = run.manifest["dataset"], run.manifest["options"]
    for name in (*offered, *[sent["name"]] * _is_at_hand(sent["name"])):
        messages: list[str] = []
        try:
            found = datasets.load(name, text=options["text"], unit=options["unit"], warn=messages.append)
        except KsError:
            continue
        if found.sha256 == sent["sha256"]:
            for message in messages:
                warn(message)
            return Dataset(found.name, found.table.take(slice(sent["rows"])), found.sha256), name
    return None
