"""Speed, memory and error of whole `ksreplay send` processes on the virtual board.

.venv/bin/python benchmarks/replay.py [DATASET]
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ksreplay

SCENARIOS = [
    *[(proto, "lan") for proto in ("udp", "tcp", "tcp-aes128", "tcp-aes256")],
    ("tcp", "none"),
    ("tcp-nagle", "ack200"),
    ("tcp", "4g"),
]


def memory_mb(pid: int) -> float:
    """Resident in a process and its children."""
    with contextlib.suppress(OSError):
        own_mb = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e6
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return own_mb + sum(memory_mb(int(child)) for child in children)
    return 0


def main(dataset: str = "cmu") -> None:
    program = Path(sys.executable).with_name("ksreplay")
    print(
        "| Transport | Link | Seconds | × real time | Peak MB | Lost | Max error, µs |\n" + "|---" * 7 + "|"
    )
    for proto, link in SCENARIOS:
        with tempfile.TemporaryDirectory() as out:
            command = [program, "send", dataset, "--proto", proto, "--link", link, "--out", out]
            started_s, peak_mb = time.monotonic(), 0.0
            with subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
            ) as process:
                while process.poll() is None:
                    peak_mb = max(peak_mb, memory_mb(process.pid))
                    time.sleep(0.05)
                wall_s = time.monotonic() - started_s
                assert process.returncode == 0, process.communicate()[1]
            run = ksreplay.Run.open(out)
            assert run.fidelity
            speed = run.manifest["results"]["typing_s"] / wall_s
            errors = f"{run.fidelity.lost} | {run.fidelity.error_max_us:,.0f}"
            print(f"| `{proto}` | `{link}` | {wall_s:.1f} | {speed:,.0f} | {peak_mb:.0f} | {errors} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
