"""The replays of a reproduction, and the record that keeps a resumed one from mixing with another."""

import json
from pathlib import Path
from typing import Any

from ksprotocols.errors import KsError
from ksprotocols.files import replacing
from ksreplay import runfolder, transports
from ksreplay.errors import OptionError
from ksreplay.options import File, Options, check
from ksreplay.result import Run

FORMAT = 1
MANIFEST, RUNS = "reproduce.json", "runs"
PATHS: dict[str, tuple[str, str | None]] = {
    "udp": ("udp", None),
    "tcp": ("tcp", None),
    "tcp-nagle-lan": ("tcp-nagle", "lan"),
    "tcp-nagle-ack200": ("tcp-nagle", "ack200"),
    "tcp-slots500-fitted": ("tcp", "slots500"),
    "tcp-aes128": ("tcp-aes128", None),
    "tcp-aes256": ("tcp-aes256", None),
}
"""Each run's transport and link. None is the link that `send` chooses for the board."""
_SHARED = ("board", "flows", "interface", "tap", "address", "seed", "text", "unit")


def options_of(folder: Path, key: File | None = None, **shared: Any) -> list[Options]:
    """All are checked before the first runs."""
    for name in (
        shared.keys() - _SHARED
    ):  # Such as rows, which would set a part of CMU beside published values.
        raise OptionError(f"reproduce has no option {name!r}. Of send's it takes key, {', '.join(_SHARED)}.")
    cells = []
    for name, (proto, link) in PATHS.items():
        own_key = key if transports.choose(proto).encrypts else None
        cells.append(
            Options(proto=proto, link=link, out=folder / RUNS / name, resume=True, key=own_key, **shared)
        )
        check(cells[-1])
    return cells


def _begun(folder: Path) -> list[Path]:
    return [run for name in PATHS if ((run := folder / RUNS / name) / runfolder.MANIFEST).exists()]


def finished(folder: Path) -> dict[str, Run]:
    runs = (Run.open(run) for run in _begun(folder) if (run / runfolder.TIMINGS).is_file())
    return {run.folder.name: run for run in runs if run.status == "complete"}


def _check_same(path: Path, wanted: dict[str, Any]) -> None:
    try:
        before = json.loads(path.read_bytes())
        newer = before["format"] > FORMAT
        changes = [
            (name, before[name], now) for name, now in wanted.items() if not newer and before[name] != now
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise KsError(f"{path} is damaged ({error!r}). Choose another --out.") from error
    if newer:
        raise KsError(
            f"{path} has format {before['format']}, and this release reads {FORMAT}. Upgrade ksreplay."
        )
    for name, then, now in changes:
        raise KsError(
            f"cannot resume {path.parent}: its {name.replace('_', ' ')} was {then!r} and is now {now!r}, and "
            "results must not mix. Choose another --out."
        )


def claim(folder: Path, identity: dict[str, Any]) -> None:
    """Takes an empty folder, or one that the same reproduction began."""
    path = folder / MANIFEST
    if not path.exists() and any(folder.iterdir()):
        raise KsError(f"{folder} holds other files, and no reproduction to resume. Choose another --out.")
    if _begun(folder):
        _check_same(path, identity)
        return
    with replacing(path) as file:
        file.write(json.dumps({"format": FORMAT} | identity, indent=2).encode() + b"\n")
