"""Frames to packet columns: a short decoder per layer, which checks the length first and names its fault.

`at` is where a layer starts in the batch's data and `end` where the captured bytes stop. Sizes come from the
headers, so a short snap length or Ethernet padding changes no count. A tunnel is opened only if the packet
inside can be decoded; otherwise the outer packet stands.
"""

import numpy as np

from nidsmon.capture import layers
from nidsmon.capture.frames import FrameBatch
from nidsmon.capture.link_types import describe_unsupported
from nidsmon.capture.unwrap import unwrap
from nidsmon.compiled import NONE, Array, Row, inline, kernel
from nidsmon.compiled.bytes import big16, big32, big64, byte
from nidsmon.compiled.prefetch import CACHE_LINE, prefetch
from nidsmon.flows.dns import measure_question
from nidsmon.flows.fragments import TCP_FIRST_PART, Datagrams, follow_fragment, new_datagrams, open_tunnel
from nidsmon.flows.packets import (
    DNS_PORT,
    DST,
    ICMP,
    ICMP_HEADER,
    ICMPV6,
    IPV4_PREFIX,
    IPV6_HEADER,
    NO_NEXT_HEADER,
    PACKET,
    SCTP,
    SRC,
    TCP,
    UDP,
    UDP_HEADER,
    Outcome,
)
from nidsmon.flows.tunnels import MAX_TUNNELS, find_tunnel

_VLAN_BITS = 24
_FRAMES_AHEAD = 12
_BLANK, _OUTER = 0, 1  # The rows of the spare packets.

_IPV4_HEADER, _EXTENSION_HEADER, _TCP_HEADER = 20, 8, 20
_TCP_THROUGH_FLAGS = 14
_FRAGMENT, _AUTHENTICATION = 44, 51
_IPV6_EXTENSIONS = (0, 43, _FRAGMENT, _AUTHENTICATION, 60)


def _partner_table(pairs: list[tuple[int, int]]) -> Array:
    partners = np.full(256, NONE, np.int16)
    for request, reply in pairs:
        partners[request], partners[reply] = reply, request
    return partners


_ICMP_PARTNERS = _partner_table([(8, 0), (13, 14), (15, 16), (10, 9), (17, 18)])
_ICMPV6_PARTNERS = _partner_table([(128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)])


class Decoder:
    def __init__(self, opens_tunnels: bool = True) -> None:
        self._max_depth = MAX_TUNNELS if opens_tunnels else 0
        self.unsupported_link_types: set[str] = set()
        self._counts = np.zeros(len(Outcome), np.int64)
        self._datagrams = new_datagrams()

    def decode(self, batch: FrameBatch) -> Array:
        packets = np.zeros(len(batch.frames), PACKET)
        unsupported = self._counts[Outcome.UNSUPPORTED_LINK]
        _decode(batch.data, batch.frames, packets, np.zeros(2, PACKET), self._datagrams, self._counts, self._max_depth)
        if self._counts[Outcome.UNSUPPORTED_LINK] > unsupported:
            link_types = batch.frames["link_type"][packets["outcome"] == Outcome.UNSUPPORTED_LINK]
            self.unsupported_link_types.update(map(describe_unsupported, np.unique(link_types).tolist()))
        return packets

    @property
    def counts(self) -> dict[Outcome, int]:
        return dict(zip(Outcome, self._counts.tolist(), strict=True))

    @property
    def overflows(self) -> dict[str, int]:
        return {"datagrams_forgotten": int(self._datagrams.state["forgotten"][0])}


@inline
def _tcp(data: Array, at: int, end: int, packet: Row) -> Outcome:
    """The header, or the part of it that this fragment holds: scanners cut it in two to hide the flags."""
    at -= packet.fragment_offset
    length = packet.fragment_offset + packet.transport_bytes
    lacks_flags = packet.more_fragments and length == TCP_FIRST_PART
    needed = TCP_FIRST_PART if lacks_flags else _TCP_THROUGH_FLAGS
    if length < needed:
        return Outcome.MALFORMED
    if at + needed > end:
        return Outcome.TRUNCATED
    if not packet.fragment_offset:
        packet.port[SRC], packet.port[DST] = big16(data, at), big16(data, at + 2)
        packet.sequence = big32(data, at + 4)
    if lacks_flags:
        return Outcome.DECODED
    header = (byte(data, at + 12) >> 4) * 4
    if header < _TCP_HEADER or (header > length and not packet.more_fragments):
        return Outcome.MALFORMED
    packet.acknowledged, packet.tcp_flags = big32(data, at + 8), byte(data, at + 13)
    packet.payload_offset, packet.payload_bytes = at + header, max(length - header, 0)
    return Outcome.DECODED


@inline
def _udp(data: Array, at: int, end: int, packet: Row) -> Outcome:
    if packet.transport_bytes < UDP_HEADER:
        return Outcome.MALFORMED
    if at + 4 > end:
        return Outcome.TRUNCATED
    packet.port[SRC], packet.port[DST] = big16(data, at), big16(data, at + 2)
    packet.payload_offset, packet.payload_bytes = at + UDP_HEADER, packet.transport_bytes - UDP_HEADER
    if packet.port[DST] == DNS_PORT:
        measure_question(data, at + UDP_HEADER, min(end, at + packet.transport_bytes), packet)
    return Outcome.DECODED


@inline
def _icmp(data: Array, at: int, end: int, packet: Row) -> Outcome:
    if packet.transport_bytes < 4:
        return Outcome.MALFORMED
    if at + 2 > end:
        return Outcome.TRUNCATED
    kind, packet.icmp_code = byte(data, at), byte(data, at + 1)
    partner = _ICMP_PARTNERS[kind] if packet.protocol == ICMP else _ICMPV6_PARTNERS[kind]
    packet.one_way = partner == NONE
    packet.port[SRC], packet.port[DST] = kind, packet.icmp_code if packet.one_way else partner
    packet.payload_offset, packet.payload_bytes = at + ICMP_HEADER, max(packet.transport_bytes - ICMP_HEADER, 0)
    return Outcome.DECODED


@inline
def _transport(data: Array, at: int, end: int, packet: Row) -> Outcome:
    packet.payload_offset = packet.transport_offset = at
    if packet.protocol == TCP and packet.fragment_offset <= TCP_FIRST_PART:
        return _tcp(data, at, end, packet)
    if packet.fragment_offset:
        return Outcome.DECODED
    if packet.protocol == UDP:
        return _udp(data, at, end, packet)
    if packet.protocol == ICMP or packet.protocol == ICMPV6:
        return _icmp(data, at, end, packet)
    if packet.protocol == SCTP and at + 4 <= min(end, at + packet.transport_bytes):
        packet.sctp_ports = big32(data, at)
    return Outcome.DECODED


@inline
def _ipv4(data: Array, at: int, end: int, on_wire: int, packet: Row) -> Outcome:
    if at + _IPV4_HEADER > end:
        return Outcome.TRUNCATED
    header = (byte(data, at) & 0xF) * 4
    length = big16(data, at + 2) or on_wire  # Segmentation offload leaves the length 0.
    if header < _IPV4_HEADER or length < header:
        return Outcome.MALFORMED
    fragment = big16(data, at + 6)
    packet.datagram_id = big16(data, at + 4)
    packet.fragment_offset, packet.more_fragments = (fragment & 0x1FFF) * 8, fragment & 0x2000 != 0
    packet.protocol = byte(data, at + 9)
    packet.low[SRC], packet.low[DST] = IPV4_PREFIX | big32(data, at + 12), IPV4_PREFIX | big32(data, at + 16)
    packet.ip_bytes, packet.transport_bytes = length, length - header
    return _transport(data, at + header, end, packet)


@inline
def _ipv6(data: Array, at: int, end: int, on_wire: int, packet: Row) -> Outcome:
    if at + IPV6_HEADER > end:
        return Outcome.TRUNCATED
    length, protocol, inner = big16(data, at + 4), byte(data, at + 6), at + IPV6_HEADER
    is_unstated = length == 0 and protocol != NO_NEXT_HEADER  # Offload, or a jumbogram.
    packet.ip_bytes = on_wire if is_unstated else IPV6_HEADER + length
    packet.high[SRC], packet.low[SRC] = big64(data, at + 8), big64(data, at + 16)
    packet.high[DST], packet.low[DST] = big64(data, at + 24), big64(data, at + 32)
    while protocol in _IPV6_EXTENSIONS and not packet.fragment_offset:
        if inner + _EXTENSION_HEADER > end:
            return Outcome.TRUNCATED
        size = (byte(data, inner + 1) + 1) * 8
        if protocol == _AUTHENTICATION:
            size = (byte(data, inner + 1) + 2) * 4
        elif protocol == _FRAGMENT:
            fragment, size = big16(data, inner + 2), _EXTENSION_HEADER
            packet.fragment_offset, packet.more_fragments = fragment & 0xFFF8, fragment & 1 != 0
            packet.datagram_id = big32(data, inner + 4)
        protocol = byte(data, inner)
        inner += size
    packet.protocol, packet.transport_bytes = protocol, packet.ip_bytes - (inner - at)
    if packet.transport_bytes < 0:
        return Outcome.MALFORMED
    return _transport(data, inner, end, packet)


@inline
def _network_layer(data: Array, layer: int, at: int, end: int, wire_end: int, packet: Row) -> Outcome:
    if layer == layers.IP and at < end:
        packet.ip_version, packet.ip_offset = byte(data, at) >> 4, at
        if packet.ip_version == 4:
            return _ipv4(data, at, end, wire_end - at, packet)
        return _ipv6(data, at, end, wire_end - at, packet) if packet.ip_version == 6 else Outcome.MALFORMED
    if layer == layers.IP or layer == layers.TRUNCATED:
        return Outcome.TRUNCATED
    if layer == layers.UNSUPPORTED:
        return Outcome.UNSUPPORTED_LINK
    if layer == layers.ENCRYPTED:
        return Outcome.ENCRYPTED
    return Outcome.MALFORMED if layer == layers.MALFORMED else Outcome.NOT_IP


@inline
def _start(packet: Row, frame: Row) -> None:
    packet.time, packet.frames, packet.flow_id = frame.time, 1, NONE


@inline
def _innermost(
    data: Array, frame: Row, row: Array, spare: Array, datagrams: Datagrams, counts: Array, max_depth: int
) -> Outcome:
    """Decode into the one packet of `row`, and again for each tunnel, with the outer packet kept in `spare`."""
    packet, outer = row[0], spare[_OUTER]
    layer, at = layers.of_link_type(frame.link_type), frame.offset
    end, wire_end = at + frame.captured, at + frame.wire_length
    depth = network = 0
    while True:
        layer, at, vlans = unwrap(data, layer, at, end, wire_end)
        packet.network = network << _VLAN_BITS | vlans
        outcome = _network_layer(data, layer, at, end, wire_end, packet)
        if depth and outcome != Outcome.DECODED and layer != layers.LINK_CONTROL:
            row[0] = outer
            return Outcome.DECODED
        if depth and outer.more_fragments:
            early = open_tunnel(datagrams, outer)
            counts[Outcome.STRAY_FRAGMENT.value] -= early
            counts[Outcome.TUNNEL_FRAGMENT.value] += early
        if outcome != Outcome.DECODED or packet.protocol == TCP or depth == max_depth:
            return outcome
        wire_end = packet.ip_offset + packet.ip_bytes
        end = min(end, wire_end)
        layer, at, inner_network = find_tunnel(data, end, packet)
        if layer == layers.UNKNOWN:
            return outcome
        depth, network = depth + 1, inner_network or network
        spare[_OUTER] = packet
        row[0] = spare[_BLANK]
        _start(packet, frame)


@kernel
def _decode(
    data: Array, frames: Array, packets: Array, spare: Array, datagrams: Datagrams, counts: Array, max_depth: int
) -> None:
    for number in range(len(frames)):
        coming = frames[min(number + _FRAMES_AHEAD, len(frames) - 1)].offset
        for line in range(3):  # Enough for the headers of most tunnels.
            prefetch(data, coming + line * CACHE_LINE)
        frame, packet, outcome = frames[number], packets[number], Outcome.FILTERED
        _start(packet, frame)
        if frame.kept:
            outcome = _innermost(data, frame, packets[number : number + 1], spare, datagrams, counts, max_depth)
        if outcome == Outcome.DECODED and (packet.fragment_offset or packet.more_fragments):
            outcome = follow_fragment(datagrams, packet)
            counts[Outcome.STRAY_FRAGMENT.value] -= packet.frames - 1  # Those that it stands for are strays no more.
        packet.outcome = outcome.value
        counts[outcome.value] += packet.frames
