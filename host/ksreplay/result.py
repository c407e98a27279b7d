"""What a run leaves behind, as its folder tells it."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from ksprotocols.fidelity import Fidelity
from ksprotocols.table import TimingTable
from ksreplay import datasets, runfolder

_CLOCKS = {
    "virtual": "virtual (QEMU's instruction counter: it checks the firmware's logic, not hardware)",
    "realtime": "realtime (the wall clock, with the board in QEMU)",
    "remote": "remote (the board's own clock)",
}


@dataclasses.dataclass(frozen=True)
class Lateness:
    """The board's own account of how long after their due times it sent the kept keys."""

    p50_us: float
    p99_us: float
    max_us: float
    threshold_us: float
    rows_replayed: int
    rows_still_late: int


@dataclasses.dataclass(frozen=True)
class Run:
    folder: Path
    manifest: dict[str, Any]
    """The contents of run.json."""

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        return cls(Path(folder), runfolder.read_manifest(Path(folder)))

    @property
    def status(self) -> str:
        """`complete`, or else `running`, `interrupted` or `failed`."""
        return str(self.manifest["status"])

    @functools.cached_property
    def table(self) -> TimingTable:
        """The recovered intervals, from timings.csv."""
        return datasets.load(self.folder).table

    def _figures(self, name: str, kind: type[Any]) -> Any:
        figures = self.manifest.get("results", {}).get(name)
        return figures and kind(**figures)

    @property
    def fidelity(self) -> Fidelity | None:
        """The table against its source. None if nothing was captured."""
        return self._figures("fidelity", Fidelity)  # type: ignore[no-any-return]

    @property
    def first_attempts(self) -> Fidelity | None:
        """The same, had no late row been replayed."""
        return self._figures("first_attempts", Fidelity)  # type: ignore[no-any-return]

    @property
    def network(self) -> Fidelity | None:
        """The table against the times at which the board says that it sent the keys."""
        return self._figures("network", Fidelity)  # type: ignore[no-any-return]

    @property
    def lateness(self) -> Lateness | None:
        """None for the paper's board, which does not report it."""
        return self._figures("lateness", Lateness)  # type: ignore[no-any-return]

    def summary(self) -> str:
        manifest, results = self.manifest, self.manifest.get("results", {})
        lines = {
            "Run": f"{self.folder} ({self.status})",
            "Dataset": manifest["dataset"]["name"]
            + (" (synthetic)" if manifest["dataset"]["synthetic"] else ""),
            "Path": f"{manifest['transport']} over link {manifest['link']['name']}",
            "Link": manifest["link"]["source"] if manifest["link"]["acts_on_keys"] else "",
            "Clock": _CLOCKS[manifest["clock"]],
            "Rows": f"{results.get('rows', 0):,} of {manifest['dataset']['rows']:,}",
        }
        if kept := self.fidelity:
            lines["Keys"] = f"{kept.lost:,} of {kept.intervals:,} intervals lost, {kept.merged:,} keys merged"
            lines["Error"] = kept.describe_error()
        if late := self.lateness:
            lines["Board"] = (
                f"late by p50 {late.p50_us:,.1f} µs, p99 {late.p99_us:,.1f} µs, max {late.max_us:,.1f} µs"
            )
            if self.network and manifest["clock"] != "virtual":
                lines["Network"] = f"{self.network.describe_error()}, without the board's lateness"
            if late.rows_replayed or manifest["clock"] != "virtual":
                lines["Replays"] = (
                    f"{late.rows_replayed:,} rows ({late.rows_replayed / results['rows']:.1%}) that the "
                    f"board sent over {late.threshold_us:g} µs late; {late.rows_still_late:,} rows are "
                    "still that late"
                )
            if late.rows_replayed and self.first_attempts:
                lines["Before"] = f"{self.first_attempts.describe_error()}, the error of first attempts"
        if results:
            typing_s, wall_s = results["typing_s"], results["wall_s"]
            lines["Speed"] = (
                f"{typing_s:,.0f} s of typing in {wall_s:.1f} s, {typing_s / wall_s:,.0f}× real time"
            )
        lines["Next"] = manifest.get("convert_command", "")
        return "\n".join(f"{name + ':':9}{value}" for name, value in lines.items() if value)
