"""One leg of a run: from its start or a resume, until every row is done or something stops it."""

import asyncio
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import kscapture
from kscapture import paper_rows
from ksprotocols.errors import KsError
from ksprotocols.messages import RowId
from ksprotocols.table_writer import write_table
from ksreplay import runfolder
from ksreplay.boards import Board, dumpcap
from ksreplay.datasets import Warn
from ksreplay.errors import BoardError
from ksreplay.journal import MAX_LEGS, TRIES_PER_LEG, Attempt, Journal
from ksreplay.options import Options
from ksreplay.plan import Plan
from ksreplay.result import Run
from ksreplay.scoring import score
from ksreplay.sender import Sender, together

Progress = Callable[[int, int], None]

_RESUME = "give the same command with --resume to go on"


class Hooks(NamedTuple):
    progress: Progress | None
    warn: Warn
    announce: Warn


class Leg:
    def __init__(
        self,
        plan: Plan,
        board: Board,
        folder: Path,
        manifest: dict[str, Any],
        options: Options,
        psk: bytes | None,
        hooks: Hooks,
    ) -> None:
        self._plan, self._board, self._folder, self._manifest = plan, board, folder, manifest
        self._options, self._psk, self._hooks = options, psk, hooks
        self._run_id = int(manifest["run_id"], 16)
        self._number = len(manifest["legs"]) - 1
        if self._number >= MAX_LEGS:
            raise KsError(
                f"{folder} has been resumed {MAX_LEGS:,} times, which is the limit. Start a new run."
            )
        self._late_us = manifest["options"]["late_us"]
        self._journal = Journal(folder / runfolder.JOURNAL)
        self.done = 0
        """How many rows have had their last attempt."""
        self.stored: kscapture.Conversion | None = None
        """What timings.csv was written from."""

    def close(self) -> None:
        self._journal.close()

    async def run(self, started_s: float) -> Run:
        self._started_s = started_s
        try:
            await self._replay(await asyncio.to_thread(self._rows_to_do))
        except BaseException as error:
            self._stop_early("failed" if isinstance(error, Exception) else "interrupted")
            raise
        finishing = asyncio.create_task(asyncio.to_thread(self._finish))
        try:
            return await asyncio.shield(finishing)
        except asyncio.CancelledError:
            await finishing
            raise

    async def recall(self) -> Run:
        """In place of `run`, for a run that is complete: sets `done` and `stored`, and writes nothing."""
        self.done = len(self._plan.table)
        try:
            self.stored = await asyncio.to_thread(self._convert)
        except KsError as error:
            self._hooks.warn(str(error))
        if lacking := self.done - len(self.rows_done(self.stored)):
            self._hooks.warn(f"{lacking:,} rows are no longer in the captures in {self._folder}.")
        return Run(self._folder, self._manifest)

    def _is_final(self, attempt: Attempt) -> bool:
        """Only the board's own lateness decides, never what the network did to the row."""
        return attempt.worst_us <= self._late_us or attempt.tries >= self._options.tries

    def rows_done(self, conversion: kscapture.Conversion | None) -> set[int]:
        """A row is done when the board has finished its last attempt, and a capture holds that attempt."""
        done = {
            row: attempt.number for row, attempt in self._journal.latest().items() if self._is_final(attempt)
        }
        if not self._options.capture:
            return set(done)
        if conversion is None:
            return set()
        captured = zip(conversion.rows.tolist(), conversion.attempts.tolist(), strict=True)
        # The paper's frame does not number its attempts.
        return {
            row
            for row, number in captured
            if done.get(row) == number or (self._plan.transport.paper and row in done)
        }

    def _rows_to_do(self, conversion: kscapture.Conversion | None = None) -> list[int]:
        if conversion is None and self._journal.attempts:
            conversion = self._convert()
        done = self.rows_done(conversion)
        return [row for row in range(len(self._plan.table)) if row not in done]

    async def _replay(self, rows: list[int]) -> None:
        self.done = len(self._plan.table) - len(rows)
        self._write_manifest("running")
        if not rows:
            return
        row_ids = (RowId(self._run_id, row, self._number * TRIES_PER_LEG) for row in rows)
        sender = Sender(
            self._plan, row_ids, self._options.flows, self._board.default_flows, self._psk, self._on_attempt
        )
        count = self._board.count(len(rows), 1 if self._plan.transport.paper else self._options.boards)
        try:
            await together(*(self._serve(sender, number) for number in range(count)))
        finally:
            facts = ("board", "firmware", "tick_ps", "min_interval_us") if sender.welcome else ()
            used = {"boards_used": count, "flows_used": sender.flows_used}
            self._manifest["legs"][-1] |= used | {name: getattr(sender.welcome, name) for name in facts}

    async def _serve(self, sender: Sender, number: int) -> None:
        leg = f"leg{self._number + 1:04}-" if self._number else ""
        capture = self._folder / f"capture-{leg}{number}{self._board.capture_suffix}"
        async with self._board.start(
            number, capture if self._options.capture else None, self._psk
        ) as station:
            if not self._options.capture:
                await asyncio.to_thread(
                    self._hooks.announce,
                    f"Capture on the interface {station.interface} with the filter\n"
                    f"  {dumpcap.capture_filter(station.host, station.port)}\n"
                    f"and afterwards run\n  {self._manifest['convert_command']}",
                )
            await sender.drive(station)

    def _on_attempt(self, attempt: Attempt) -> bool:
        self._journal.add(attempt)
        is_final = self._is_final(attempt)
        self.done += is_final
        if self._hooks.progress:
            self._hooks.progress(self.done, len(self._plan.table))
        return is_final

    def _captures(self) -> list[Path]:
        return sorted(self._folder.glob(f"capture-*{self._board.capture_suffix}"))

    def converter(self) -> Callable[[], kscapture.Conversion] | None:
        """The call that converts the captures, fit for another process. None if nothing was captured."""
        captures = [path for path in self._captures() if path.stat().st_size]
        transport = self._plan.transport
        if not captures:
            return None
        if transport.paper:
            name = paper_rows.run_name("tcp" if transport.tcp else "udp", transport.cipher or 1)
            return functools.partial(kscapture.convert, captures, run=name, labels=self._plan.table)
        return functools.partial(kscapture.convert, captures, key=self._psk, run=self._run_id)

    def _convert(self) -> kscapture.Conversion | None:
        """None if no row was captured."""
        convert = self.converter()
        try:
            return convert() if convert else None
        except kscapture.NoKeystrokesError:
            return None

    def _write_manifest(self, status: str) -> None:
        self._manifest["status"] = status
        self._manifest["legs"][-1]["wall_s"] = round(time.monotonic() - self._started_s, 3)
        if "results" in self._manifest:
            self._manifest["results"]["wall_s"] = round(
                sum(leg["wall_s"] for leg in self._manifest["legs"]), 3
            )
        runfolder.write_manifest(self._folder, self._manifest)

    def _store(self, conversion: kscapture.Conversion | None, status: str) -> None:
        if conversion:
            write_table(conversion.table, self._folder / runfolder.TIMINGS)
            self.stored = conversion
        if conversion or not self._options.capture:
            self._manifest["results"] = score(self._plan.table, conversion, self._journal, self._late_us)
        self._write_manifest(status)

    def _stop_early(self, status: str) -> None:
        if not self._journal.attempts and not self._number:
            runfolder.abandon(self._folder, self._captures())
            return
        try:
            self._store(self._convert(), status)
            rows = self._manifest.get("results", {}).get("rows", 0)
            self._hooks.warn(f"{rows:,} of {len(self._plan.table):,} rows are in {self._folder}; {_RESUME}")
        except KsError as error:
            self._hooks.warn(
                f"the captures in {self._folder} are kept; {_RESUME}. No table was made: {error}"
            )

    def _finish(self) -> Run:
        conversion = self._convert()
        missing = self._rows_to_do(conversion)
        self._store(conversion, "failed" if missing else "complete")
        if missing:
            raise BoardError(
                f"the captures in {self._folder} lack {len(missing):,} rows that the board replayed, from "
                f"row {missing[0] + 1}. Check that the disk has room and that the right interface is "
                f"captured, then {_RESUME}."
            )
        run = Run(self._folder, self._manifest)
        for warning in conversion.warnings if conversion else ():
            if conversion and warning not in conversion.remnants:  # Every row is in the table.
                self._hooks.warn(warning)
        boards = {f"{leg['board']} {leg['firmware']}" for leg in self._manifest["legs"] if "firmware" in leg}
        if len(boards) > 1:
            self._hooks.warn(f"the rows come from different boards or firmware: {', '.join(sorted(boards))}")
        if run.lateness and run.lateness.rows_still_late:
            self._hooks.warn(
                f"the board sent {run.lateness.rows_still_late:,} rows over {self._late_us:g} µs late in "
                f"each of {self._options.tries} tries, and the last is kept. Use a quieter machine or fewer "
                "--flows."
            )
        return run
