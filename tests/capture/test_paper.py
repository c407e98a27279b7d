"""Captures of the paper's own rig, whose rows carry no identity."""

import asyncio
import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kscapture
import ksreplay as api
from capture.replays import PaperFlow, intervals_us, replay
from capture.wire import EPOCH_NS, merged, pcap
from ksprotocols.constants import PAPER_TEXT
from ksprotocols.table import TimingTable
from ksprotocols.table_writer import write_table

TABLE_US = intervals_us(8)
WARM_UP_US = [1_000_000] * 10
each_transport = pytest.mark.parametrize("transport", ["tcp", "udp"])


def observed_us(conversion):
    return np.rint(conversion.table.dd_s * 1e6)


def sitting(transport, table_us, **options):
    flow = PaperFlow(transport, **options)
    for gaps_us in table_us:
        flow.row(0, gaps_us)
    return flow


def dataset(table_us):
    numbers = np.arange(len(table_us))
    return TimingTable(
        PAPER_TEXT, np.array([f"s{n}" for n in numbers]), numbers + 1, numbers + 2, table_us / 1e6
    )


@each_transport
def test_real_captures(transport, shared, cmu_csv, ksreplay, tmp_path):
    path, out = shared / f"captures/replay/paper-{transport}.pcap", tmp_path / "out.csv"
    expected = pd.read_csv(path.with_suffix(".expected.csv"), dtype=str)
    ksreplay("convert", path, "-o", out)
    assert pd.read_csv(out, dtype=str).iloc[:, 3:].equals(expected)

    ksreplay("convert", path, "-o", out, "--labels", cmu_csv)
    labelled, source = (pd.read_csv(own, index_col=[0, 1, 2])[expected.columns] for own in (out, cmu_csv))
    assert len(labelled) == len(expected)
    assert (labelled - source.loc[labelled.index]).abs().to_numpy().max() < 0.005


@each_transport
@pytest.mark.parametrize("key_bytes", [1, 2, 3, 13, 14, 16, 32])
@pytest.mark.parametrize("constant_crc", [True, False])
@pytest.mark.parametrize("with_requests", [True, False])
def test_padded_modes(transport, key_bytes, constant_crc, with_requests, save):
    packets = replay(f"paper-{transport}", TABLE_US, key_bytes=key_bytes, constant_crc=constant_crc)
    packets = [packet for packet in packets if with_requests or packet.source[1] == 55550]
    conversion = kscapture.convert(save(packets))
    assert np.array_equal(observed_us(conversion), TABLE_US)
    assert any("not encrypted" in warning for warning in conversion.warnings) == (key_bytes > 1)


def test_filler_that_a_snap_length_leaves_is_no_row(save):
    with pytest.raises(kscapture.NoKeystrokesError, match="snap length"):
        kscapture.convert(save(pcap(replay("paper-tcp", TABLE_US, key_bytes=16), snap=68)))


@each_transport
@pytest.mark.parametrize("with_requests", [True, False])
def test_warm_up_rows_are_not_data(transport, with_requests, save):
    flow = sitting(transport, [WARM_UP_US] * 20 + list(TABLE_US))
    conversion = kscapture.convert(
        save([p for p in flow.packets if with_requests or p.source == flow.ends[1]])
    )
    assert np.array_equal(observed_us(conversion), TABLE_US)
    assert "20 rows dropped: the row is a warm-up of 1 s intervals" in conversion.warnings


def test_merged_writes(save):
    flow = PaperFlow("tcp")
    flow.client(sitting("tcp", TABLE_US[:1]).packets[2].payload)
    for data, after_us in [(b"~\r.", 10), (b"tie", 200), (b"5", 300), (b"Roanl\r\1\2\xe7", 400)]:
        flow.server(data, after_us)
    assert observed_us(kscapture.convert(save(flow.packets))).tolist() == [
        [200, 0, 0, 300, 400, 0, 0, 0, 0, 0]
    ]


@each_transport
@pytest.mark.parametrize("marked_by", ["a warm-up", "a new flow"])
def test_two_runs_stay_apart(transport, marked_by, save):
    if marked_by == "a warm-up":
        flows = [sitting(transport, [WARM_UP_US, *TABLE_US[:5], WARM_UP_US, WARM_UP_US, *TABLE_US[5:]])]
    else:
        flows = (
            sitting(transport, TABLE_US[:5]),
            sitting(transport, TABLE_US[5:], port=4, now_ns=EPOCH_NS + 10**11),
        )
    path, name = save(merged(*flows)), f"paper-{transport}"
    with pytest.raises(kscapture.SeveralRunsError, match=rf"{name}-1 \(5 rows\), {name}-2 \(3 rows\)"):
        kscapture.convert(path)
    for run, table_us in {f"{name}-1": TABLE_US[:5], f"{name}-2": TABLE_US[5:], name: TABLE_US}.items():
        assert np.array_equal(observed_us(kscapture.convert(path, run=run)), table_us)


def test_a_connection_for_each_row_is_one_run(save):
    flows = [
        sitting("tcp", TABLE_US[[row]], port=row + 1000, now_ns=EPOCH_NS + row * 10**10) for row in range(8)
    ]
    assert np.array_equal(observed_us(kscapture.convert(save(merged(*flows)))), TABLE_US)


@each_transport
def test_labels(transport, save):
    stranger_us = intervals_us(1, seed=9)[0]
    path = save(sitting(transport, [TABLE_US[6], stranger_us, TABLE_US[1], TABLE_US[6]]).packets)
    conversion = kscapture.convert(path, labels=dataset(TABLE_US + 7))  # A client may round down.
    assert conversion.table.subjects.tolist() == ["s1", "s6", ""]
    assert (conversion.rows.tolist(), conversion.table.sessions[:2].tolist()) == ([1, 6, -1], [2, 7])
    assert np.array_equal(observed_us(conversion), [TABLE_US[1], TABLE_US[6], stranger_us])
    assert [warning[:14] for warning in conversion.warnings] == [
        "1 row with an ",
        "1 row left out",
        "1 row left unl",
    ]
    with pytest.raises(kscapture.CaptureError, match="Name the dataset that was sent"):
        kscapture.convert(path, labels=dataset(TABLE_US + 20))


def test_the_api_takes_the_unit_of_the_labels(save, tmp_path):
    write_table(dataset(TABLE_US * 1000), tmp_path / "ms.csv")
    capture = save(sitting("tcp", TABLE_US).packets)
    conversion = asyncio.run(api.convert(capture, labels=tmp_path / "ms.csv", unit="ms"))
    assert conversion.rows.tolist() == list(range(8))


def test_labels_of_identical_rows_come_with_a_warning(save):
    twins_us = TABLE_US[[0, 0]]
    conversion = kscapture.convert(save(sitting("tcp", twins_us).packets), labels=dataset(twins_us))
    assert conversion.rows.tolist() == [0, 1]
    assert "by order alone" in conversion.warnings[-1]


@each_transport
@pytest.mark.parametrize("index", [1, 4])
def test_a_request_that_the_board_discards_labels_nothing(transport, index, save):
    flow = sitting(transport, TABLE_US[:2])
    packets = [packet for packet in flow.packets if packet.payload]
    extra = next(packet for packet in sitting(transport, TABLE_US[7:] // 2).packets if packet.payload)
    if transport == "tcp":
        extra = extra.but(sequence=packets[14].sequence)
        packets[14] = packets[14].but(sequence=extra.sequence + 46)
    packets.insert(index, extra.but(time_ns=packets[index].time_ns))
    conversion = kscapture.convert(save(packets), labels=dataset(np.vstack((TABLE_US, TABLE_US[7:] // 2))))
    assert conversion.rows.tolist() == [0, 1]
    assert np.array_equal(observed_us(conversion), TABLE_US[:2])


@given(seed=st.integers(0, 2**32))
def test_udp_faults_move_no_interval(seed, tmp_path_factory):
    """Any reply datagram may be lost, repeated, or overtaken by the next row's."""
    draw, packets, arrivals = random.Random(seed), [], np.full((8, 11), np.nan)
    for number, packet in enumerate(sitting("udp", TABLE_US).packets):
        row, write = divmod(number, 14)
        is_reliable = write == 0 or (row == 7 and write == 13)
        for _ in range(1 if is_reliable else draw.choice([0, 1, 1, 1, 2])):
            time_ns = packet.time_ns + (0 if write == 0 else draw.choice([0, 0, 1, 50, 500]) * 10**6)
            packets.append(packet.but(time_ns=time_ns))
            if 2 <= write <= 12:
                arrivals[row, write - 2] = np.fmin(arrivals[row, write - 2], (time_ns - EPOCH_NS) // 1000)
    path = tmp_path_factory.getbasetemp() / "paper-faults.pcap"
    path.write_bytes(pcap(sorted(packets, key=lambda packet: packet.time_ns)))
    assert np.array_equal(observed_us(kscapture.convert(path)), np.diff(arrivals), equal_nan=True)


def test_a_burst_that_the_capture_missed_joins_no_rows(save):
    packets = sitting("udp", TABLE_US[:4]).packets
    conversion = kscapture.convert(save(packets[:21] + packets[35:]))
    assert np.array_equal(observed_us(conversion), TABLE_US[[0, 3]])
    assert any("cannot be told from another row's" in warning for warning in conversion.warnings)
