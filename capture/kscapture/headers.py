"""Link, IP and transport headers of a whole batch at once. Checksums are not judged: offload omits them."""

from collections import Counter
from dataclasses import dataclass
from ipaddress import ip_address

import numpy as np

from kscapture.packets import NO_TIME, Ints, Mask, Packets, gather

TCP, UDP = 6, 17
UNTIMED = "no usable timestamp"
WITHOUT_DATA = "bare ACKs and the like"
_SYN, _RST = 0x02, 0x04
_IPV4, _IPV6, _ARP, _PPPOE = 0x0800, 0x86DD, 0x0806, 0x8864
_VLAN_TAGS = (0x8100, 0x88A8, 0x9100)
_IPV6_OPTIONS, _FRAGMENT = (0, 43, 60), 44
_MAX_NESTING = 8
_PROTOCOL_NAMES = {1: "ICMP", 2: "IGMP", 47: "GRE", 50: "IPsec", 58: "ICMPv6", _FRAGMENT: "IP fragments"}

# Link type: the size of its header, and where the EtherType is. Without one, IP's version field decides.
_LINKS: dict[int, tuple[int, int | None]] = {
    1: (14, 12),  # Ethernet
    113: (16, 14),  # Linux cooked
    276: (20, 0),  # Linux cooked, version 2
    **dict.fromkeys((0, 108), (4, None)),  # BSD loopback
    **dict.fromkeys((12, 14, 101, 228, 229), (0, None)),  # raw IP
}

_U8, _U16, _ADDRESS6 = np.dtype("u1"), np.dtype(">u2"), np.dtype("V16")
_IP = np.dtype(
    {
        "names": ["first", "length", "length6", "fragment", "next6", "protocol", "source", "target"],
        "formats": ["u1", ">u2", ">u2", ">u2", "u1", "u1", ">u4", ">u4"],
        "offsets": [0, 2, 4, 6, 6, 9, 12, 16],
    }
)
_TRANSPORT = np.dtype(
    {
        "names": ["source", "target", "sequence", "words", "flags"],
        "formats": [">u2", ">u2", ">u4", "u1", "u1"],
        "offsets": [0, 2, 4, 12, 13],
    }
)


@dataclass(frozen=True)
class Segments:
    """The TCP segments and UDP datagrams of a batch that hold data or open a connection."""

    buffer: bytearray
    number: Ints
    time_ns: Ints
    is_tcp: Mask
    source: Ints
    """Address << 16 | port, where an IPv6 address stands as 2**32 + its index in `addresses6`."""
    target: Ints
    addresses6: list[bytes]
    sequence: Ints
    """Of the first byte of data."""
    syn: Mask
    start: Ints
    captured_bytes: Ints
    wire_bytes: Ints

    def endpoint(self, code: int) -> tuple[bytes, int]:
        address = code >> 16
        return self.addresses6[address - 2**32] if address >> 32 else address.to_bytes(4), code & 0xFFFF


def endpoint_name(address: bytes, port: int) -> str:
    return f"{ip_address(address)}:{port}" if len(address) == 4 else f"[{ip_address(address)}]:{port}"


def _among(values: Ints, choices: tuple[int, ...]) -> Mask:
    found: Mask = np.logical_or.reduce([values == choice for choice in choices])
    return found


def _network_layer(packets: Packets, end: Ints) -> tuple[Ints, Ints]:
    """Where each packet's network header is, and its EtherType: −1 where the link type is unknown."""
    buffer = packets.buffer
    at, ether_type = packets.start.copy(), np.full(len(end), -1)
    for link_type in _LINKS.keys() & np.flatnonzero(np.bincount(packets.link_type)).tolist():
        head_bytes, type_at = _LINKS[link_type]
        chosen = packets.link_type == link_type
        own = slice(None) if chosen.all() else chosen
        if type_at is None:
            version = gather(buffer, at[own] + head_bytes, _U8) >> 4
            ether_type[own] = np.select([version == 4, version == 6], [_IPV4, _IPV6], 0)
        else:
            ether_type[own] = gather(buffer, at[own] + type_at, _U16)
        at[own] += head_bytes
    for _ in range(_MAX_NESTING):
        if not (tagged := _among(ether_type, _VLAN_TAGS)).any():
            break
        ether_type[tagged] = gather(buffer, at[tagged] + 2, _U16)
        at[tagged] += 4
    if (pppoe := ether_type == _PPPOE).any():
        inner = gather(buffer, at[pppoe] + 6, _U16)
        ether_type[pppoe] = np.select([inner == 0x21, inner == 0x57], [_IPV4, _IPV6], 0)
        at[pppoe] += 8
    return np.minimum(at, end), ether_type


def _skip_options6(buffer: bytearray, at: Ints, protocol: Ints, is_ipv6: Mask, end: Ints) -> None:
    for _ in range(_MAX_NESTING):
        if not (own := is_ipv6 & _among(protocol, _IPV6_OPTIONS) & (at + 8 <= end)).any():
            break
        protocol[own] = gather(buffer, at[own], _U8)
        at[own] += 8 + 8 * gather(buffer, at[own] + 1, _U8).astype(np.int64)


def _count_others(
    packets: Packets, ether_type: Ints, protocol: Ints, whole: Mask, own: Mask, others: Counter[str]
) -> None:
    """Names the packets that `own` picks, which are not whole TCP or UDP."""
    is_ip = _among(ether_type, (_IPV4, _IPV6))
    is_transport = _among(protocol, (TCP, UDP))
    kinds = [packets.time_ns == NO_TIME, ether_type < 0, ether_type == _ARP, ~is_ip, ~whole | is_transport]
    codes = np.select(kinds, [-1, 256 + packets.link_type, -2, -3, -4], protocol)[own]
    names = {-1: UNTIMED, -2: "ARP", -3: "not IP", -4: "headers cut short or malformed"}
    for code, count in zip(*(part.tolist() for part in np.unique(codes, return_counts=True)), strict=True):
        unnamed = f"IP protocol {code}" if code < 256 else f"unsupported link type {code - 256}"
        others[(names | _PROTOCOL_NAMES).get(code, unnamed)] += count


def parse(packets: Packets, others: Counter[str]) -> Segments:
    """Counts in `others`, by kind, every packet that it does not return."""
    buffer, end = packets.buffer, packets.start + packets.captured_bytes
    ip_at, ether_type = _network_layer(packets, end)
    ip = gather(buffer, ip_at, _IP)
    first = ip["first"].astype(np.int64)
    is_ipv6 = (ether_type == _IPV6) & (first >> 4 == 6)
    is_ip = is_ipv6 | (ether_type == _IPV4) & (first >= 0x45) & (first <= 0x4F)
    at, length = ip_at + (first & 15) * 4, ip["length"].astype(np.int64)
    protocol = ip["protocol"].astype(np.int64)
    protocol[ip["fragment"] & 0x3FFF != 0] = _FRAGMENT
    if is_ipv6.any():
        length6 = ip["length6"][is_ipv6].astype(np.int64)
        at[is_ipv6], protocol[is_ipv6] = ip_at[is_ipv6] + 40, ip["next6"][is_ipv6]
        length[is_ipv6] = np.where(length6, length6 + 40, 0)
        _skip_options6(buffer, at, protocol, is_ipv6, end)
    # The frame may end in padding or a check sequence, so it gives the length only where offload left none.
    wire_end = np.where(length, ip_at + length, np.maximum(end, packets.start + packets.wire_bytes))
    is_ip &= at <= end

    transport = gather(buffer, np.minimum(at, end), _TRANSPORT)
    is_tcp = protocol == TCP
    start = at + np.where(is_tcp, (transport["words"] >> 4) * 4, 8)
    sound = np.where(is_tcp, (start >= at + 20) & (at + 14 <= end), (protocol == UDP) & (start <= end))
    sound &= is_ip & (start <= wire_end) & (packets.time_ns != NO_TIME)
    if not sound.all():
        _count_others(packets, ether_type, protocol, is_ip, ~sound, others)
    flags = transport["flags"] * is_tcp
    kept = np.flatnonzero(sound & ((start < wire_end) | (flags & _SYN != 0)) & (flags & _RST == 0))
    if empty := int(np.count_nonzero(sound)) - len(kept):
        others[WITHOUT_DATA] += empty

    source, target = (ip[name][kept].astype(np.int64) for name in ("source", "target"))
    addresses6 = []
    if (own := is_ipv6[kept]).any():
        both = gather(buffer, ip_at[kept][own] + np.array([[8], [24]]), _ADDRESS6)
        unique, index = np.unique(both.ravel(), return_inverse=True)
        source[own], target[own] = index.reshape(2, -1) + 2**32
        addresses6 = unique.tolist()
    start, wire_end, syn = start[kept], wire_end[kept], flags[kept] & _SYN != 0
    return Segments(
        buffer,
        packets.number[kept],
        packets.time_ns[kept],
        is_tcp[kept],
        source << 16 | transport["source"][kept],
        target << 16 | transport["target"][kept],
        addresses6,
        (transport["sequence"][kept].astype(np.int64) + syn) & 0xFFFFFFFF,
        syn,
        np.minimum(start, end[kept]),
        np.maximum(np.minimum(wire_end, end[kept]) - start, 0),
        wire_end - start,
    )
