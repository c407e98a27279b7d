"""Which run a `--resume` goes on with, and whether it may."""

from pathlib import Path
from typing import Any

from ksprotocols.errors import KsError
from ksreplay import runfolder

Manifest = dict[str, Any]


def _decisive(manifest: Manifest) -> dict[str, Any]:
    return {
        "the dataset's checksum": manifest["dataset"]["sha256"],
        "the number of rows": manifest["dataset"]["rows"],
        "the number of commands": manifest["dataset"].get("commands", 1),
        "the link": manifest["link"]["settings"],
        "the kind of board": manifest["clock"],
        "the board's peer": manifest["peer"],
        "the capture point": manifest["capture_point"],
    } | {f"--{name.replace('_', '-')}": value for name, value in manifest["options"].items()}


def _is_blank(folder: Path) -> bool:
    """A manifest is empty from the moment its folder is claimed until the first leg starts."""
    return not (folder / runfolder.MANIFEST).stat().st_size


def _difference(folder: Path, wanted: Manifest) -> str | None:
    try:
        before = _decisive(runfolder.read_manifest(folder))
        changes = [
            (name, before[name], now) for name, now in _decisive(wanted).items() if before[name] != now
        ]
    except (KeyError, TypeError, AttributeError):
        return f"its {runfolder.MANIFEST} is damaged"
    return next((f"{name} was {then!r} and is now {now!r}" for name, then, now in changes), None)


def find(out: Path | None, stem: str, wanted: Manifest) -> Path | None:
    """`out` if a run was begun there; without it, the newest default folder of this experiment."""
    folders = runfolder.begun(out, stem)
    return next(
        (folder for folder in folders if out or not (_is_blank(folder) or _difference(folder, wanted))), None
    )


def resumed(folder: Path, wanted: Manifest) -> Manifest:
    if _is_blank(folder):
        return wanted
    if difference := _difference(folder, wanted):
        raise KsError(
            f"cannot resume {folder}: {difference}. Give the command that began it, with --resume, or choose "
            "another --out."
        )
    manifest = runfolder.read_manifest(folder)
    if manifest["status"] == "running" and (folder / runfolder.JOURNAL).exists():
        # The last leg was killed. It wrote the manifest as it began, and the journal until it died.
        began_s, died_s = (
            (folder / name).stat().st_mtime for name in (runfolder.MANIFEST, runfolder.JOURNAL)
        )
        manifest["legs"][-1]["wall_s"] += round(max(died_s - began_s, 0), 3)
    return manifest


def is_complete(folder: Path, manifest: Manifest) -> bool:
    has_table = (folder / runfolder.TIMINGS).is_file() or "convert_command" in manifest
    return manifest["status"] == "complete" and has_table
