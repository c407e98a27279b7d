"""Times `ksreplay convert` against tshark on a whole TCP run, and on a run ten times as long.

    .venv/bin/python benchmarks/convert.py DATASET WORK

The two runs are made in the folder WORK with `ksreplay send`, once. Every figure is of a whole process:
the best wall time of the rounds, in which the programs take turns. Needs tshark and mergecap.
"""

import argparse
import filecmp
import platform
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from processes import KSREPLAY, cost

FIELDS = ("frame.time_epoch", "tcp.srcport", "tcp.dstport", "tcp.seq", "tcp.payload")
ANALYSIS = (
    "analyze_sequence_numbers",
    "desegment_tcp_streams",
    "calculate_timestamps",
    "track_bytes_in_flight",
)
FORMATS = ("pcap", "pcapng")
SCALE = 10


def write_copies(dataset: str, copies: int, path: Path) -> None:
    """In a process of its own, since a child's peak memory is never below its parent's."""
    import numpy as np

    from ksprotocols.table_writer import write_table
    from ksreplay import datasets

    table = datasets.load(dataset).table
    write_table(table.take(np.tile(np.arange(len(table)), copies)), path)


def prepare(dataset: str, copies: int, work: Path) -> Path:
    """A run folder, with its captures joined into one file of each format beside it."""
    run, table = work / f"x{copies}", work / f"x{copies}.csv"
    if not (run / "timings.csv").exists():
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_copies, dataset, copies, table).result()
        subprocess.run(
            [KSREPLAY, "send", table, "--proto", "tcp", "--out", run], stdout=sys.stderr, check=True
        )
    for kind in FORMATS:
        command = [
            "mergecap",
            "-a",
            "-F",
            kind,
            "-w",
            f"{run}.{kind}",
            *sorted(map(str, run.glob("capture*"))),
        ]
        subprocess.run(command, check=True)
    return run


def measure(kind: str, small: Path, large: Path, rounds: int) -> None:
    tshark = ["tshark", "-n", "-r", f"{small}.{kind}", "-T", "fields", *(f"-e{field}" for field in FIELDS)]
    commands = {
        "convert": [KSREPLAY, "convert", f"{small}.{kind}", "-o", f"{small}.out.csv"],
        "tshark": tshark,
        "tshark, analysis off": [*tshark, *(f"-otcp.{option}:FALSE" for option in ANALYSIS)],
        f"convert, {SCALE}× the capture": [KSREPLAY, "convert", f"{large}.{kind}", "-o", f"{large}.out.csv"],
    }
    costs = [[cost(command) for command in commands.values()] for _ in range(rounds)]
    for run in (small, large):
        if not filecmp.cmp(f"{run}.out.csv", run / "timings.csv", shallow=False):
            sys.exit(f"{run}.out.csv is not the table that send wrote")
    best = [min(own) for own in zip(*costs, strict=True)]
    for name, own in zip(commands, best, strict=True):
        ratio = own.wall_s / best[0].wall_s
        print(f"| {kind} | {name} | {own.wall_s:.2f} | {ratio:.1f} | {own.cpu_s:.2f} | {own.peak_mb:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("work", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    small, large = (prepare(options.dataset, copies, options.work) for copies in (1, SCALE))
    version = subprocess.run(["tshark", "-v"], capture_output=True, text=True, check=True).stdout.split("\n")[
        0
    ]
    sizes = " and ".join(f"{Path(f'{run}.pcap').stat().st_size / 1e6:.0f} MB" for run in (small, large))
    print(f"Python {platform.python_version()}; {version}\nCaptures of {sizes}\n")
    print("| Format | Program | Wall s | × `convert` | CPU s | Peak MB |\n|---|---|---|---|---|---|")
    for kind in FORMATS:
        measure(kind, small, large, options.rounds)


if __name__ == "__main__":
    main()
