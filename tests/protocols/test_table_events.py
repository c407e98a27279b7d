"""Logs with a row per key."""

import pytest

from ksprotocols.columns import unnamed_text
from ksprotocols.errors import TableError
from ksprotocols.table_reader import read_table

LOG = """user,session,timepress,timerelease,keyname
ann,0,0,80,numpad_9
ann,0,250,400,R
ann,0,380,450,enter
ann,1,0,70,numpad_9
ann,1,200,290,R
ann,1,500,560,enter
"""
DD_S = [[0.25, 0.13], [0.2, 0.3]]


@pytest.fixture
def read(tmp_path):
    def read(text, warn=pytest.fail, unit="ms"):
        (tmp_path / "log.csv").write_text(text)
        return read_table(tmp_path / "log.csv", unit=unit, warn=warn)

    return read


def test_a_row_per_key(read):
    table = read(LOG)
    assert (table.text, table.sessions.tolist(), table.dd_s.tolist()) == ("9R\r", [0, 1], DD_S)
    assert (table.hold_s[0].tolist(), table.ud_s[0].tolist()) == ([0.08, 0.15, 0.07], [0.17, -0.02])


def test_the_order_of_lines_does_not_matter(read):
    head, *lines = LOG.splitlines()
    assert read("\n".join([head, *lines[::-1]])).dd_s.tolist() == DD_S[::-1]


def test_return_ends_a_typing_where_nothing_numbers_them(read):
    table = read(LOG.replace("ann,1", "ann,0"))
    assert (table.reps.tolist(), table.dd_s.tolist()) == ([1, 2], DD_S)


def test_a_row_per_press_and_release_with_auto_repeat(read):
    events = ["a,keydown,0", "a,keydown,30", "B,keydown,60", "a,keyup,90", "b,keyup,200"]
    lines = [
        f"{key},{event},{1_700_000_000_000 + int(ms)}"
        for key, event, ms in (each.split(",") for each in events)
    ]
    table = read("\n".join(["Key,Event Type,timestamp_ms", *lines]), unit=None)
    assert (table.text, table.dd_s.tolist(), table.hold_s.tolist()) == ("aB", [[0.06]], [[0.09, 0.14]])


def test_key_codes_and_presses_alone(read):
    table = read("rep,keycode,time\n1,65,0\n1,10,100\n2,65,0\n2,13,200\n")
    assert (table.text, table.dd_s.tolist(), table.hold_s) == (unnamed_text(2), [[0.1], [0.2]], None)


def test_a_mistyped_entry_is_left_out_with_a_warning(read):
    warnings = []
    assert read(LOG + "ann,2,0,70,x\nann,2,300,390,enter\n", warnings.append).dd_s.tolist() == DD_S
    assert "1 of 3 typings" in warnings[0] and "line 8" in warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOG.replace("290,R", "290,x"), "repeat one phrase"),
        (LOG.replace("250,400", "250,150"), "line 3: the key is released before"),
        ("key,action,time\na,down,0\na,hover,5\n", "line 3, column action: 'hover'"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(TableError, match=message):
        read(text)


def test_a_real_log(shared):
    with pytest.warns(UserWarning, match="taken as milliseconds"):
        table = read_table(shared / "data" / "keypad-events.csv")
    assert (len(table), len(set(table.subjects)), len(table.text)) == (600, 30, 11)
    assert (table.dd_s[0, 0], table.hold_s[0, 0]) == (0.453, 0.078)


def test_a_log_with_its_newest_line_first_is_cut_after_each_return(read):
    strokes = [f"{key},{5000 * rep + ms}" for rep in range(4) for key, ms in (("a", 0), ("enter", 100 + rep))]
    table = read("\n".join(["key,time", *strokes[::-1]]))
    assert (table.text, table.dd_s.ravel().tolist()) == ("a\r", [0.1, 0.101, 0.102, 0.103])


@pytest.mark.parametrize("order", [sorted, reversed])
@pytest.mark.parametrize("label", ["rep", "session"])
def test_presses_find_their_releases_in_any_order_of_lines(read, label, order):
    events = ["1,l,down,0", "1,l,up,50", "1,l,down,200", "1,l,up,270", "1,o,down,500", "1,o,up,580"]
    table = read("\n".join([f"{label},key,event,time", *order(events)]))
    assert (table.text, table.dd_s.tolist()) == ("llo", [[0.2, 0.3]])
    assert table.hold_s.tolist() == [[0.05, 0.07, 0.08]]
