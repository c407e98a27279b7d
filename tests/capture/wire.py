"""Builds captures for tests: conversations, then packets, then files in any of the forms that users bring."""

import struct
from dataclasses import dataclass, replace
from ipaddress import ip_address

SYN, ACK = 0x02, 0x10
EPOCH_NS = 1_700_000_000 * 10**9
HOST, BOARD = "10.0.2.2", "10.0.2.15"


@dataclass(frozen=True)
class Packet:
    time_ns: int
    source: tuple
    target: tuple
    payload: bytes
    sequence: int | None = None  # None for UDP
    acknowledged: int = 0
    flags: int = ACK

    def but(self, **changes):
        return replace(self, **changes)

    def ip(self, zero_length=False):
        ports = struct.pack(">HH", self.source[1], self.target[1])
        if self.sequence is None:
            protocol, body = 17, ports + struct.pack(">HH", 8 + len(self.payload), 0) + self.payload
        else:
            numbers = self.sequence % 2**32, self.acknowledged % 2**32
            head = struct.pack(">IIBBHHH", *numbers, 0x50, self.flags, 65535, 0, 0)
            protocol, body = 6, ports + head + self.payload
        addresses = ip_address(self.source[0]).packed + ip_address(self.target[0]).packed
        if len(addresses) == 32:
            return (
                struct.pack(">IHBB", 6 << 28, 0 if zero_length else len(body), protocol, 64)
                + addresses
                + body
            )
        length = 0 if zero_length else 20 + len(body)
        return struct.pack(">BBHHHBBH", 0x45, 0, length, 0, 0x4000, 64, protocol, 0) + addresses + body

    @property
    def ether_type(self):
        return b"\x86\xdd" if ":" in self.source[0] else b"\x08\x00"

    def ethernet(self, tags=b"", **options):
        return b"\x02\0\0\0\0\x01\x02\0\0\0\0\x02" + tags + self.ether_type + self.ip(**options)


class Talk:
    """One conversation between a client and a server. `now_ns` is its clock."""

    def __init__(self, transport, port=40000, server_port=55550, now_ns=EPOCH_NS, first_sequence=1000):
        self.ends = (HOST, port), (BOARD, server_port)
        self.tcp, self.now_ns, self.packets = transport == "tcp", now_ns, []
        self.sequences = [first_sequence, first_sequence + 5000]
        if self.tcp:
            for side, flags in enumerate((SYN, SYN | ACK)):
                self._add(side, b"", flags)
                self.sequences[side] += 1

    def _add(self, side, payload, flags=ACK):
        numbers = (self.sequences[side], self.sequences[1 - side]) if self.tcp else (None, 0)
        self.packets.append(
            Packet(self.now_ns, self.ends[side], self.ends[1 - side], payload, *numbers, flags)
        )
        self.sequences[side] += len(payload)

    def _send(self, side, payload, after_us):
        self.now_ns += after_us * 1000
        self._add(side, payload)
        if self.tcp:
            self._add(1 - side, b"")

    def client(self, payload, after_us=100):
        self._send(0, payload, after_us)

    def server(self, payload, after_us=100):
        self._send(1, payload, after_us)


def merged(*talks):
    return sorted((packet for talk in talks for packet in talk.packets), key=lambda packet: packet.time_ns)


def pcap(packets, frame=Packet.ethernet, link_type=1, order="<", nano=False, snap=262144):
    parts = [struct.pack(f"{order}IHHiIII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, 0, 0, snap, link_type)]
    for packet in packets:
        data, (seconds, ns) = frame(packet), divmod(packet.time_ns, 10**9)
        head = struct.pack(f"{order}IIII", seconds, ns if nano else ns // 1000, len(data[:snap]), len(data))
        parts.append(head + data[:snap])
    return b"".join(parts)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    length = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", kind) + length + body + length


@dataclass(frozen=True)
class Interface:
    link_type: int = 1
    frame: object = Packet.ethernet
    resolution: int = 6
    offset_s: int = 0

    def ticks(self, time_ns):
        per_s = (2 if self.resolution & 0x80 else 10) ** (self.resolution & 0x7F)
        return -((self.offset_s * 10**9 - time_ns) * per_s // 10**9)


def pcapng(packets, interfaces=None, order="<"):
    """One section, in which the interfaces take turns."""
    interfaces = interfaces or [Interface()]
    parts = [block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order)]
    for own in interfaces:
        options = struct.pack(f"{order}HHB3xHHqI", 9, 1, own.resolution, 14, 8, own.offset_s, 0)
        parts.append(block(1, struct.pack(f"{order}HHI", own.link_type, 0, 0) + options, order))
    for number, packet in enumerate(packets):
        index = number % len(interfaces)
        data, ticks = interfaces[index].frame(packet), interfaces[index].ticks(packet.time_ns)
        head = struct.pack(f"{order}IIIII", index, ticks >> 32, ticks & 0xFFFFFFFF, len(data), len(data))
        parts.append(block(6, head + data, order))
    return b"".join(parts)
