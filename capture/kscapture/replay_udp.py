"""Rows from a UDP flow. Each key names its row and its position, so loss and reordering move nothing."""

from dataclasses import dataclass, field
from itertools import chain

from kscapture import signatures
from kscapture.findings import Drop, Findings, Flow, Oddity
from kscapture.packets import NO_TIME
from kscapture.paper_udp import PaperDatagrams
from kscapture.reassembly import Piece
from ksprotocols import constants as c
from ksprotocols import frames, messages
from ksprotocols.errors import ProtocolError
from ksprotocols.messages import End, Hello, Label, Part, Refusal, Request, Start, Welcome

_OPEN_ROWS = 32
"""A row takes late datagrams until this many later rows have begun on its flow."""
_KEY = int(c.Kind.KEY)
_OURS = bytes([c.SOH, c.MARK])


@dataclass
class _Row:
    may_predate_capture: bool
    label: Label | None = None
    times_ns: dict[int, int] = field(default_factory=dict)
    answered: bool = False
    ended: bool = False
    refused: bool = False
    asked_again: bool = False
    """The host repeated its request after the keys had begun."""

    def begin_again(self) -> None:
        """A board that was reset replays the row from its start, and the two replays must not be mixed."""
        self.times_ns, self.asked_again = {}, False


class ReplayDatagrams:
    knows = staticmethod(signatures.opens_frame)

    def __init__(self, flow: Flow, findings: Findings) -> None:
        flow.protocol = "ksreplay"
        self._flow, self._findings = flow, findings
        self._paper = PaperDatagrams(flow, findings)
        self._rows: dict[bytes, _Row] = {}
        self._random: bytes | None = None
        self._from_outset = False
        self._keys_unreadable = False
        self._parts = b""

    def feed(self, pieces: list[tuple[int, Piece]]) -> None:
        for place, time_ns, payload in sorted(chain.from_iterable(piece.packets() for _, piece in pieces)):
            if not payload.startswith(_OURS):
                self._paper.read(place, time_ns, payload)
                continue
            try:
                self._read(payload, time_ns)
            except ProtocolError:
                self._flow.oddities[Oddity.UNREADABLE] += len(payload)
                snapped = Oddity.SNAPPED in self._flow.oddities
                self._keys_unreadable |= snapped and payload[2:3] in (b"", bytes([_KEY]))

    def close(self) -> None:
        self._finish_all()
        self._paper.close()

    def _row(self, row_id: bytes) -> _Row:
        row = self._rows.get(row_id)
        if row is None:
            if len(self._rows) == _OPEN_ROWS:
                self._finish(self._rows.pop(next(iter(self._rows))), Drop.GAP)
            row = self._rows[row_id] = _Row(may_predate_capture=not self._from_outset)
            self._from_outset = True
        return row

    def _read(self, data: bytes, time_ns: int) -> None:
        frame = frames.unpack(data)
        if frame is None or frame.end != len(data):
            raise ProtocolError("not one whole frame")
        row_id = frame.body[: c.ROW_ID_BYTES]
        if frame.kind == _KEY and len(frame.body) > c.ROW_ID_BYTES:  # Most frames are, so it is not decoded.
            row, position = self._row(row_id), frame.body[c.ROW_ID_BYTES]
            row.answered = True
            if row.asked_again and not row.ended:
                if position in row.times_ns:
                    row.begin_again()
                elif position > max(row.times_ns):  # The first replay goes on.
                    row.asked_again = False
            if position in row.times_ns:
                self._flow.oddities[Oddity.REPEATED] += 1
            else:
                row.times_ns[position] = time_ns
            return
        match messages.from_frame(frame):
            case Request(label):
                row = self._row(row_id)
                row.label, row.asked_again = label, bool(row.times_ns)
            case Start(label):
                row = self._row(row_id)
                row.label, row.answered = label, True
                if row.asked_again and not row.ended:
                    row.begin_again()
            case End():
                row = self._row(row_id)
                row.answered = row.ended = True
            case Refusal() if row_id in self._rows:
                self._rows[row_id].refused = True
            case Part() as part:
                self._read_part(part, time_ns)
            case Hello(_, random) if random != self._random:
                self._finish_all()  # Another host has the same port, and perhaps another clock.
                self._random, self._from_outset = random, True
            case Welcome():
                self._from_outset = True

    def _read_part(self, part: Part, time_ns: int) -> None:
        if part.offset in (0, len(self._parts)):
            self._parts = self._parts[: part.offset] + part.data
            if len(self._parts) >= part.total:
                whole, self._parts = self._parts, b""
                if whole[2:3] == bytes([c.Kind.REQUEST]):
                    self._read(whole, time_ns)

    def _finish_all(self) -> None:
        for row in self._rows.values():
            self._finish(row, Drop.UNFINISHED)
        self._rows = {}

    def _finish(self, row: _Row, without_end: Drop) -> None:
        if not row.answered:
            self._flow.dropped[Drop.REFUSED if row.refused else Drop.UNANSWERED] += 1
            return
        if row.label is None:
            self._flow.dropped[Drop.NO_BEGINNING] += 1
            return
        times_ns = [row.times_ns.get(position, NO_TIME) for position in range(len(row.label.text))]
        # A key that the capture could not have seen must not pass for one that the network lost.
        if NO_TIME in times_ns and not row.ended:
            self._flow.dropped[without_end] += 1
        elif NO_TIME in times_ns and self._keys_unreadable:
            self._flow.dropped[Drop.GAP] += 1
        elif times_ns[0] == NO_TIME and row.may_predate_capture:
            self._flow.dropped[Drop.NO_BEGINNING] += 1
        else:
            self._findings.add_row(self._flow, row.label, times_ns)
