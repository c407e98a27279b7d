"""convert, inspect and compare, as a user runs them."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.image import imread

import kscapture
from capture.replays import KEY, RUN, Flow, intervals_us, replay
from capture.wire import Talk, merged, pcap
from ksprotocols.errors import TableError
from ksprotocols.keyfile import write_key
from ksprotocols.table_writer import write_table
from ksreplay.comparison import compare

TABLE_US = intervals_us(8)


@pytest.fixture
def table(save):
    return kscapture.convert(save(replay("tcp", TABLE_US))).table


@pytest.mark.parametrize("proto", ["udp", "tcp-nagle", "tcp-aes256"])
def test_convert_gives_the_table_that_send_wrote(proto, ksreplay, tmp_path):
    run, out = tmp_path / "run", tmp_path / "out.csv"
    ksreplay(
        "send", "--proto", proto, "--link", "ack200", "--rows", 24, "--flows", 3, "--boards", 2, "--out", run
    )
    key = ["--key", run / "run.key"] if "aes" in proto else []
    for arguments in ([run], [*run.glob("capture*"), *key]):
        ksreplay("convert", *arguments, "-o", out)
        assert out.read_bytes() == (run / "timings.csv").read_bytes()
    keyless_s, keyed_s = (kscapture.convert(own).table.dd_s for own in (list(run.glob("capture*")), run))
    assert sorted(keyless_s.tolist()) == sorted(keyed_s.tolist())


def test_convert_from_a_pipe_to_a_pipe(program):
    command = [program, "convert", "/dev/stdin", "-o", "/dev/stdout"]
    done = subprocess.run(command, input=pcap(replay("udp", TABLE_US)), capture_output=True, check=True)
    assert done.stdout.count(b"\n") == 9


def test_convert_loads_no_heavy_library(program, save, tmp_path):
    command = [sys.executable, "-X", "importtime", program, "convert", save(replay("tcp", TABLE_US))]
    imports = subprocess.run(
        [*command, "-o", tmp_path / "out.csv"], capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in imports.stderr.splitlines()}
    assert "numpy" in loaded and not loaded & {"pandas", "scipy", "matplotlib", "cryptography", "rich"}


def test_convert_harms_no_file(ksreplay, save, tmp_path):
    capture, key, out = save(replay("aes128", TABLE_US), "data"), tmp_path / "key", tmp_path / "out.csv"
    write_key(key, KEY[::-1])
    out.write_text("kept")
    (tmp_path / "link.csv").symlink_to(capture)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for target in (capture, key, tmp_path / "link.csv", tmp_path / "other.pcap"):
        ksreplay("convert", capture, "--key", key, "-o", target, status=2)
    assert "data, packet" in ksreplay("convert", capture, "--key", key, "-o", out, status=1).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_inspect(ksreplay, save):
    flow, other = Flow("udp"), Talk("udp", 5000, 53)
    other.client(b"query")
    for row in range(3):
        flow.row(row, TABLE_US[row])
    path = save(merged(flow, other)[:-3])
    shown = ksreplay("inspect", path).stdout
    for line in (
        f"{RUN:016x}: 2 rows",
        "UDP 10.0.2.2:40000 ↔ 10.0.2.15:55550",
        "1 row dropped",
        "UDP port 53: 1",
    ):
        assert line in shown
    assert json.loads(ksreplay("inspect", path, "--json").stdout)["runs"] == {f"{RUN:016x}": 2}
    frame = kscapture.inspect(path).to_frame()
    assert frame[["packets", "rows", "dropped"]].to_numpy().tolist() == [[41, 2, 1]]


def test_compare(ksreplay, table, tmp_path):
    observed = table.take(np.array([5, 0, 2]))
    observed.dd_s[0, 0] += 30e-6
    observed.dd_s[1, 3:5] = np.nan
    source, seen, plot = (tmp_path / name for name in ("source.csv", "seen.csv", "errors.png"))
    write_table(table, source)
    write_table(observed, seen)
    figures = json.loads(ksreplay("compare", source, seen, "--json", "--plot", plot).stdout)
    expected = {"rows": 3, "unobserved_rows": 5, "lost": 2, "error_p50_us": 0, "error_max_us": 30}
    assert figures.items() >= (expected | {"error_mean_us": round(30 / 28, 3)}).items()
    assert imread(plot).std() > 0
    assert "max 30.0 µs" in ksreplay("compare", source, seen).stdout
    assert compare(table, observed).to_frame()["lost"].tolist() == [0, 0, 0, 1, 1, 0, 0, 0, 0, 0]


def test_compare_pairs_no_rows_blindly(table):
    unlabelled = dataclasses.replace(table, subjects=np.full(8, ""))
    with pytest.warns(UserWarning, match="paired in order"):
        assert compare(table, unlabelled).fidelity.error_max_us == 0
    with pytest.raises(TableError, match="--labels or --key"):
        compare(table, unlabelled.take(slice(5)))
    with pytest.raises(TableError, match=r"row 6 of .* is not in"):
        compare(table.take(slice(5)), table)
    with pytest.raises(TableError, match="11 keys a row"):
        compare(table, dataclasses.replace(table, text="abc", dd_s=table.dd_s[:, :2]))
