"""A watcher's memory of runs, which turns messages that may come twice or never into events."""

import dataclasses

from ksreplay.mqtt.messages import HEARTBEAT_S, Row, Status

MAX_RUNS = 1000
MAX_ROWS = 2_000_000
GONE_AFTER_S = 12 * HEARTBEAT_S


@dataclasses.dataclass
class _Run:
    status: Status | None = None
    digests: dict[int, int] = dataclasses.field(default_factory=dict)
    silent_s: float = 0


class Ledger:
    """Beyond its limits it forgets the runs that it heard of longest ago."""

    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}
        self._rows = 0

    def enter(self, heard: Status | Row) -> Status | Row | None:
        """The event, or None if it is no news."""
        while len(self._runs) > MAX_RUNS or self._rows > MAX_ROWS:
            self._rows -= len(self._runs.pop(next(iter(self._runs))).digests)
        run = self._runs[heard.run] = self._runs.pop(heard.run, _Run())
        run.silent_s = 0
        return self._enter_row(run, heard) if isinstance(heard, Row) else self._enter_status(run, heard)

    def _enter_row(self, run: _Run, row: Row) -> Row | None:
        before, digest = run.digests.get(row.row), hash(repr(row))  # NaN equals nothing, but its text does.
        run.digests[row.row] = digest
        if before is None:
            self._rows += 1
            return row
        return None if before == digest else dataclasses.replace(row, replaces=True)

    def _enter_status(self, run: _Run, status: Status) -> Status | None:
        before = run.status
        if status.state == "gone" and before:  # A will was written when the run connected.
            status = dataclasses.replace(before, state="gone") if before.state == "running" else before
        run.status = dataclasses.replace(status, received=len(run.digests))
        return None if run.status == before else run.status

    def wait(self, duration_s: float) -> list[Status]:
        """The runs that are now gone. A broker that crashed has no will to publish for them."""
        gone = []
        for run in self._runs.values():
            run.silent_s += duration_s
            if run.status and run.status.state == "running" and run.silent_s > GONE_AFTER_S:
                run.status = dataclasses.replace(run.status, state="gone", received=len(run.digests))
                gone.append(run.status)
        return gone
