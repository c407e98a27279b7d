"""What a run leaves behind: its table, and how close that is to the source."""

import dataclasses
from pathlib import Path

from ksprotocols.fidelity import Fidelity
from ksprotocols.table import TimingTable

CLOCK_NOTES = {
    "virtual": "virtual (QEMU's instruction counter: it checks the firmware's logic, not hardware)"
}


@dataclasses.dataclass(frozen=True)
class Run:
    folder: Path
    status: str
    """`complete`, or why it stopped early: `interrupted` or `failed`."""
    dataset: str
    proto: str
    link: str
    clock: str
    rows_asked: int
    table: TimingTable
    """The recovered intervals, as in timings.csv."""
    fidelity: Fidelity
    board_late_max_us: float
    typing_s: float
    """How long the typists took over the recovered rows."""
    wall_s: float

    def summary(self) -> str:
        fidelity = self.fidelity
        lines = {
            "Run": f"{self.folder} ({self.status})",
            "Dataset": self.dataset + (" (synthetic)" if self.table.synthetic else ""),
            "Path": f"{self.proto} over link {self.link}",
            "Clock": CLOCK_NOTES[self.clock],
            "Rows": f"{fidelity.rows:,} of {self.rows_asked:,}",
            "Keys": f"{fidelity.lost:,} of {fidelity.intervals:,} intervals lost, {fidelity.merged:,} merged",
            "Error": fidelity.describe_error(),
            "Board": f"at most {self.board_late_max_us:,.1f} µs late",
            "Speed": f"{self.typing_s:,.0f} s of typing in {self.wall_s:.1f} s, "
            f"{self.typing_s / self.wall_s:,.0f}× real time",
        }
        return "\n".join(f"{name + ':':9}{value}" for name, value in lines.items())
