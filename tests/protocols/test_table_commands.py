"""Tables of several commands, with no interval from one to the next."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ksprotocols.columns import commands_text, key_count, same_keys, timed_pairs, unnamed_text
from ksprotocols.errors import TableError
from ksprotocols.table import TimingTable
from ksprotocols.table_reader import read_table
from ksprotocols.table_writer import write_table


@pytest.fixture
def read(tmp_path):
    """The table under these headings, whose cells are 0.01, 0.02 and so on, and its warnings."""

    def run(headings, step=1):
        cells = [f"0.{number:02}" for number in range(1, len(headings.split()) + 1)]
        lines = (",".join(line[::step]) for line in (headings.split(), cells))
        (tmp_path / "t.csv").write_text("\n".join(lines))
        warnings = []
        return read_table(tmp_path / "t.csv", warn=warnings.append), warnings

    return run


@settings(max_examples=40)
@given(st.lists(st.text("slS -é", min_size=2, max_size=5), min_size=2, max_size=12), st.booleans())
def test_any_commands_come_back(tmp_path_factory, commands, with_holds):
    text, random = commands_text(commands), np.random.default_rng(0)
    sizes = len(timed_pairs(text)), key_count(text), len(timed_pairs(text))
    times = [random.uniform(0.05, 0.4, (2, size)).round(6) for size in sizes[: 3 if with_holds else 1]]
    table = TimingTable(text, np.array(["a", "b"]), np.ones(2, int), np.ones(2, int), *times)
    path = tmp_path_factory.getbasetemp() / "commands.csv"
    write_table(table, path)
    again = read_table(path, warn=pytest.fail)
    assert again.text == text
    assert again.to_frame().equals(table.to_frame())


def test_the_written_layout(read):
    headings = "H.l.cmd1 DD.l.s.cmd1 UD.l.s.cmd1 H.s.cmd1 H.s.cmd2 DD.s.s.cmd2 UD.s.s.cmd2 H.s.2.cmd2"
    table, warnings = read(headings)
    assert (table.text, warnings) == (commands_text(["ls", "ss"]), [])
    assert list(table.timing_columns()) == headings.split()


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("second", ["ps", "su"])
def test_wangs_layout(read, second, step):
    a, b = second
    headings = f"H.a PP.a.l RP.a.l H.l PP.l.s RP.l.s H.s H.{a} PP.{a}.{b} RP.{a}.{b} H.{b}"
    table, warnings = read(headings, step)
    assert (table.text, warnings) == (commands_text(["als", second]), [])
    assert table.dd_s.tolist() == [[0.02, 0.05, 0.09]]
    assert table.ud_s.tolist() == [[0.03, 0.06, 0.10]]
    assert table.hold_s.tolist() == [[0.01, 0.04, 0.07, 0.08, 0.11]]


def test_what_may_be_a_missing_column_brings_a_warning(read):
    table, [warning] = read("H.l RP.l.s H.s H.p RP.p.s H.s")
    assert "the commands 'ls', 'ps'" in warning
    assert table.dd_s.tolist() == [[0.03, 0.09]]


@pytest.mark.parametrize("headings", ["DD.l.s.cmd1 DD.p.s", "DD.l.s.cmd1 H.w.cmd2"])
def test_partly_numbered_columns_are_refused(read, headings):
    with pytest.raises(TableError, match="command's number"):
        read(headings)


def test_unnamed_keys_stand_for_commands_with_as_many_intervals():
    text = commands_text(["ls", "pwd"])
    assert [same_keys(text, other) for other in (unnamed_text(4), unnamed_text(6), "abcd")] == [1, 0, 0]


def test_commands_that_were_read_as_one_have_the_same_intervals():
    assert same_keys(commands_text(["fdisk", "kill", "ls"]), commands_text(["fdiskill", "ls"]))
