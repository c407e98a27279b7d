"""`send`: replays a dataset on virtual boards and makes a run folder of what the captures show."""

import asyncio
import dataclasses
import datetime
import importlib.metadata
import math
import os
import platform
import secrets
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import kscapture
from ksprotocols import constants as c
from ksprotocols import fidelity
from ksprotocols.errors import KsError
from ksprotocols.keyfile import read_key, write_key
from ksprotocols.messages import End
from ksprotocols.table_writer import write_table
from ksreplay import datasets, firmware, links, runfolder, transports
from ksreplay.errors import BoardError, OptionError
from ksreplay.plan import Plan
from ksreplay.programs import QEMU
from ksreplay.qemu import virtual_board
from ksreplay.result import Run
from ksreplay.sender import Sender, together

Progress = Callable[[int, int], None]

_ROWS_PER_BOARD = 200  # Fewer do not repay a QEMU's start.


async def send(
    dataset: datasets.Source = "sample",
    *,
    proto: str,
    link: str | None = None,
    rows: int | None = None,
    flows: int | None = None,
    boards: int | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    key: str | os.PathLike[str] | None = None,
    text: str | None = None,
    nagle: bool = False,
    unit: str | None = None,
    progress: Progress | None = None,
    warn: datasets.Warn = warnings.warn,
) -> Run:
    """Does what `ksreplay send` does. `progress` is called with the rows done and the rows in all.

    If the task is cancelled or the board fails, the rows already done are stored before the exception goes on.
    """
    started_s = time.monotonic()
    transport = transports.choose(proto, nagle)
    chosen_link = links.choose(link or "lan")
    for name, count in {"rows": rows, "flows": flows, "boards": boards}.items():
        if count is not None and count < 1:
            raise OptionError(f"--{name} must be at least 1, not {count}.")
    if key is not None and not transport.cipher:
        raise OptionError(f"--key is for the AES transports, and {proto} sends in clear. Choose one of them.")
    psk = (os.urandom(c.PSK_BYTES) if key is None else read_key(Path(key))) if transport.cipher else None

    image = await asyncio.to_thread(firmware.image)
    source = await asyncio.to_thread(datasets.load, dataset, text=text, unit=unit, warn=warn)
    plan = Plan(source.name, source.table.take(slice(rows)), secrets.randbits(64), transport, chosen_link)
    if transport.nagle and chosen_link.name == "lan":
        warn(
            "on the link lan, with ACKs delayed 40 ms, Nagle barely moves error rates; on --link ack200 it does"
        )
    cores = sorted(os.sched_getaffinity(0))
    boards = boards or min(len(cores), math.ceil(len(plan.table) / _ROWS_PER_BOARD))
    options = {"proto": proto, "nagle": transport.nagle, "link": chosen_link._asdict(), "rows": rows}
    manifest = {
        "run_id": f"{plan.run_id:016x}",
        "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "dataset": {"name": source.name, "sha256": source.sha256, "synthetic": source.table.synthetic},
        "options": options | {"flows": flows, "boards": boards, "seed": seed, "text": text, "unit": unit},
        "clock": "virtual",
        "capture_point": "QEMU filter-dump, between the board and slirp",
        "versions": {
            "ksreplay": importlib.metadata.version("ksreplay"),
            "python": platform.python_version(),
            "qemu": await asyncio.to_thread(QEMU.version),
        },
    }

    folder = runfolder.create(None if out is None else Path(out), f"{Path(source.name).stem}-{proto}")
    replay = _Replay(plan, folder, manifest, psk, started_s, progress, warn)
    first_core = secrets.randbelow(len(cores))  # So that small runs side by side do not all take core 0.
    return await replay.run(image, flows, [cores[(first_core + n) % len(cores)] for n in range(boards)])


@dataclasses.dataclass
class _Replay:
    plan: Plan
    folder: Path
    manifest: dict[str, Any]
    psk: bytes | None
    started_s: float
    progress: Progress | None
    warn: datasets.Warn
    done: set[int] = dataclasses.field(default_factory=set)
    late_max_ns: int = 0

    async def run(self, image: Path, flows: int | None, cores: list[int]) -> Run:
        rows = iter(range(len(self.plan.table)))
        captures = [self.folder / f"capture-{number}.pcap" for number in range(len(cores))]

        async def serve(capture: Path, core: int) -> None:
            sender = Sender(self.plan, rows, flows, self.psk, self._on_end)
            try:
                async with virtual_board(image, capture=capture, psk=self.psk, core=core) as board:
                    await sender.drive(board)
            finally:
                if sender.welcome:
                    self.manifest["board"] = sender.describe()

        try:
            if self.psk:
                write_key(self.folder / runfolder.KEY, self.psk)
            runfolder.write_manifest(self.folder, {"status": "running"} | self.manifest)
            await together(*map(serve, captures, cores))
        except BaseException as error:
            self._stop_early(captures, "failed" if isinstance(error, Exception) else "interrupted")
            raise
        storing = asyncio.create_task(asyncio.to_thread(self._store, captures, "complete"))
        try:
            return await asyncio.shield(storing)
        except asyncio.CancelledError:
            await storing
            raise

    def _on_end(self, end: End) -> None:
        self.done.add(end.id.row)
        self.late_max_ns = max(self.late_max_ns, *end.late_ns)
        if self.progress:
            self.progress(len(self.done), len(self.plan.table))

    def _stop_early(self, captures: list[Path], status: str) -> None:
        if not self.done:
            runfolder.abandon(self.folder, captures)
            return
        try:
            run = self._store(captures, status)
            self.warn(
                f"the run stopped early; {len(run.table):,} of {run.rows_asked:,} rows are in {self.folder}"
            )
        except KsError as error:
            self.warn(
                f"the run stopped early, and no table was made of the captures in {self.folder}: {error}"
            )

    def _store(self, captures: list[Path], status: str) -> Run:
        written = [capture for capture in captures if capture.exists()]
        conversion = kscapture.convert(written, key=self.psk, run=self.plan.run_id)
        missing = self.done.difference(conversion.rows.tolist())
        if status == "complete":
            for warning in conversion.warnings:
                self.warn(warning)
            status = "failed" if missing else status
        source_s = self.plan.table.dd_s[conversion.rows]
        run = Run(
            folder=self.folder,
            status=status,
            dataset=self.plan.name,
            proto=self.manifest["options"]["proto"],
            link=self.plan.link.name,
            clock=self.manifest["clock"],
            rows_asked=len(self.plan.table),
            table=conversion.table,
            fidelity=fidelity.measure(source_s, conversion.table.dd_s),
            board_late_max_us=self.late_max_ns / 1e3,
            typing_s=float(source_s.sum()),
            wall_s=time.monotonic() - self.started_s,
        )
        write_table(run.table, self.folder / runfolder.TIMINGS)
        figures = {
            name: getattr(run, name) for name in ("rows_asked", "board_late_max_us", "typing_s", "wall_s")
        }
        results = dataclasses.asdict(run.fidelity) | figures
        runfolder.write_manifest(self.folder, {"status": status} | self.manifest | {"results": results})
        if missing and len(self.done) == len(self.plan.table):
            raise BoardError(
                f"the board replayed {len(missing):,} rows that the captures in {self.folder} lack, from row "
                f"{min(missing) + 1}. Is the disk full? Free some room and send again."
            )
        return run
