"""Drives one leg of a run: from its start or a resume, until every row is done or something stops it."""

import asyncio
from typing import NamedTuple

from ksprotocols.errors import KsError, Warn
from ksprotocols.messages import RowId
from ksreplay.aliases import Progress
from ksreplay.boards import Board, dumpcap
from ksreplay.channels import allow_sockets
from ksreplay.errors import BoardError
from ksreplay.journal import MAX_LEGS, TRIES_PER_LEG, Attempt
from ksreplay.options import Options
from ksreplay.result import Run
from ksreplay.runstore import RunStore
from ksreplay.sender import Sender, together

_RESUME = "give the same command with --resume to go on"


class Hooks(NamedTuple):
    progress: Progress | None
    warn: Warn
    announce: Warn


class Leg:
    def __init__(self, store: RunStore, board: Board, options: Options, hooks: Hooks) -> None:
        self._store, self._board, self._options, self._hooks = store, board, options, hooks
        self._rows = len(store.plan.table)
        self._number = len(store.manifest["legs"]) - 1
        if self._number >= MAX_LEGS:
            raise KsError(
                f"{store.folder} has been resumed {MAX_LEGS:,} times, which is the limit. Start a new run."
            )

    async def run(self) -> Run:
        try:
            await self._replay(await asyncio.to_thread(self._store.rows_to_do))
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
        """In place of `run`, for a run that is complete: fills the store in, and writes nothing."""
        store = self._store
        store.done = self._rows
        try:
            store.stored = await asyncio.to_thread(store.convert)
        except KsError as error:
            self._hooks.warn(str(error))
        if lacking := self._rows - len(store.rows_done(store.stored)):
            self._hooks.warn(f"{lacking:,} rows are no longer in the captures in {store.folder}.")
        return Run(store.folder, store.manifest)

    async def _replay(self, rows: list[int]) -> None:
        store, options = self._store, self._options
        store.done = self._rows - len(rows)
        store.write_manifest("running")
        if not rows:
            return
        row_ids = (RowId(store.run_id, row, self._number * TRIES_PER_LEG) for row in rows)
        sender = Sender(
            store.plan, row_ids, options.flows, self._board.default_flows, store.psk, self._on_attempt
        )
        count = self._board.count(len(rows), 1 if store.plan.transport.paper else options.boards)
        allow_sockets(count * (options.flows or self._board.default_flows))
        try:
            await together(*(self._serve(sender, number) for number in range(count)))
        finally:
            facts = ("board", "firmware", "tick_ps", "min_interval_us") if sender.welcome else ()
            used = {"boards_used": count, "flows_used": sender.flows_used}
            store.manifest["legs"][-1] |= used | {name: getattr(sender.welcome, name) for name in facts}

    async def _serve(self, sender: Sender, number: int) -> None:
        store = self._store
        capture = store.capture_path(self._number, number) if store.captures else None
        async with self._board.start(number, capture, store.psk) as station:
            if capture is None:
                await asyncio.to_thread(
                    self._hooks.announce,
                    f"Capture on the interface {station.interface} with the filter\n"
                    f"  {dumpcap.capture_filter(station.host, station.port)}\n"
                    f"and afterwards run\n  {store.manifest['convert_command']}",
                )
            await sender.drive(station)

    def _on_attempt(self, attempt: Attempt) -> bool:
        is_final = self._store.add(attempt)
        if self._hooks.progress:
            self._hooks.progress(self._store.done, self._rows)
        return is_final

    def _stop_early(self, status: str) -> None:
        store, warn = self._store, self._hooks.warn
        if not store.journal.attempts and not self._number:
            store.abandon()
            return
        try:
            store.write(store.convert(), status)
            rows = store.manifest.get("results", {}).get("rows", 0)
            warn(f"{rows:,} of {self._rows:,} rows are in {store.folder}; {_RESUME}")
        except KsError as error:
            warn(f"the captures in {store.folder} are kept; {_RESUME}. No table was made: {error}")

    def _finish(self) -> Run:
        store, warn = self._store, self._hooks.warn
        conversion = store.convert()
        missing = store.rows_to_do(conversion)
        store.write(conversion, "failed" if missing else "complete")
        if missing:
            raise BoardError(
                f"the captures in {store.folder} lack {len(missing):,} rows that the board replayed, from "
                f"row {missing[0] + 1}. Check that the disk has room and that the right interface is "
                f"captured, then {_RESUME}."
            )
        run = Run(store.folder, store.manifest)
        for warning in conversion.warnings if conversion else ():
            if conversion and warning not in conversion.remnants:  # Every row is in the table.
                warn(warning)
        boards = {f"{leg['board']} {leg['firmware']}" for leg in store.manifest["legs"] if "firmware" in leg}
        if len(boards) > 1:
            warn(f"the rows come from different boards or firmware: {', '.join(sorted(boards))}")
        if run.lateness and run.lateness.rows_still_late:
            warn(
                f"the board sent {run.lateness.rows_still_late:,} rows over {store.late_us:g} µs late in "
                f"each of {store.tries} tries, and the last is kept. Use a quieter machine or fewer --flows."
            )
        return run
