"""UNSW-NB15's columns that Argus measures, from a record's packets.

The table's capture holds every packet twice, so each is metered as itself and a copy that follows at once.
"""

import math

import numpy as np

from nidsmon.capture.frames import MICROSECOND, SECOND
from nidsmon.compiled import Array, Row, inline
from nidsmon.compiled.bytes import byte
from nidsmon.flows.packets import ACK, DST, FIN, ICMP, RST, SRC, SYN, TCP
from nidsmon.flows.traits import is_icmp
from nidsmon.schemas.columns import load_schema

COPY_GAP = 9 * MICROSECOND
_SHORTEST_COPY = 46  # Ethernet pads it.
_LONGEST_RECORD = 60 * SECOND
_TCP_TIMEOUT, _ICMP_TIMEOUT, _OTHER_TIMEOUT = 60 * SECOND, 5 * SECOND, 30 * SECOND  # Argus's.
_MILLISECOND = SECOND // 1000
_IPV4_TTL, _IPV6_HOP_LIMIT = 8, 7
_TCP_WINDOW = 255
_JITTER_SLIP = 1000

_STATES = load_schema("unsw-nb15").columns["state"].vocabulary
_ACC, _CON, _ECR, _FIN, _INT, _REQ, _RST = map(_STATES.index, ("ACC", "CON", "ECR", "FIN", "INT", "REQ", "RST"))
_ECO = _STATES.index("ECO")


def _state_table(names: dict[int, str]) -> Array:
    return np.array([_STATES.index(names.get(number, "no")) for number in range(256)], np.uint8)


_UNREACHABLE, _UNREACHABLE_V6 = 3, 1
_ICMP_STATES = _state_table({8: "ECO", 0: "ECR", 11: "TXD", 12: "PAR", 13: "TST", 17: "MAS"})
_ICMPV6_STATES = _state_table({128: "ECO", 129: "ECR", 3: "TXD", 4: "PAR"})
_UNREACHABLE_STATES = _state_table({0: "URN", 1: "URH", 3: "URP"})  # By code.
_UNREACHABLE_V6_STATES = _state_table({0: "URN", 3: "URH", 4: "URP"})

# Pairs go by `packet.end`: which end is the source may still change.
METER_FIELDS = {
    "packets": "2i8",
    "bytes": "2i8",
    "first": "2i8",
    "last": "2i8",
    "squared_gaps": "2f8",
    "loss": "2i4",
    "ttl": "2u1",
    "is_continued": "?",  # Whether the flow has had an earlier record, and no timeout since.
    # TCP, since the last timeout.
    "flags": "u1",
    "has_sequence": "2u1",
    "first_sequence": "2u4",
    "next_sequence": "2u4",
    "is_established": "?",
    "syn_time": "i8",
    "accept_time": "i8",
    "confirm_time": "i8",
}


@inline
def span(meter: Row) -> tuple[int, int]:
    """The times of its first and last packet."""
    if meter.packets[0] and meter.packets[1]:
        return min(meter.first[0], meter.first[1]), max(meter.last[0], meter.last[1])
    end = 0 if meter.packets[0] else 1
    return meter.first[end], meter.last[end]


@inline
def _has_timed_out(meter: Row, packet: Row) -> bool:
    timeout = _TCP_TIMEOUT if packet.protocol == TCP else _ICMP_TIMEOUT if is_icmp(packet) else _OTHER_TIMEOUT
    return packet.time - span(meter)[1] > timeout


@inline
def needs_new_record(meter: Row, packet: Row) -> bool:
    first, last = span(meter)
    length = max(last, packet.time) - min(first, packet.time) + COPY_GAP
    return length >= _LONGEST_RECORD or _has_timed_out(meter, packet)


@inline
def start_record(meter: Row, packet: Row) -> None:
    meter.is_continued = not packet.opens_flow and not _has_timed_out(meter, packet)
    for end in range(2):
        meter.packets[end] = meter.bytes[end] = meter.loss[end] = meter.ttl[end] = 0
        meter.squared_gaps[end] = 0.0
        meter.has_sequence[end] &= meter.is_continued
    if not meter.is_continued:
        meter.flags = meter.syn_time = meter.accept_time = meter.confirm_time = 0
        meter.is_established = False


@inline
def _meter_handshake(meter: Row, packet: Row, side: int) -> None:
    flags = packet.tcp_flags & (SYN | ACK | RST)
    if flags == SYN and not meter.flags & ACK:
        meter.syn_time = packet.time
    elif flags == SYN | ACK and not meter.is_established:
        meter.accept_time = packet.time
    elif flags == ACK and not meter.is_established and (side == SRC or not meter.flags & SYN):
        meter.is_established, meter.confirm_time = True, packet.time
    meter.flags |= packet.tcp_flags


@inline
def _meter_sequence(meter: Row, packet: Row) -> None:
    end, length = packet.end, packet.payload_bytes + (1 if packet.tcp_flags & SYN else 0)
    if not meter.has_sequence[end]:
        meter.has_sequence[end] = True
        meter.first_sequence[end] = meter.next_sequence[end] = packet.sequence
    if length:
        is_new = np.int32(packet.sequence + length - meter.next_sequence[end]) > 0
        meter.loss[end] += 1 if is_new else 2  # Argus takes the copy for a retransmission.
        if is_new:
            meter.next_sequence[end] = packet.sequence + length


@inline
def add_packet(meter: Row, packet: Row, side: int, data: Array) -> None:
    end, time = packet.end, packet.time
    if not meter.packets[end]:
        meter.first[end] = meter.last[end] = time
        meter.ttl[end] = byte(data, packet.ip_offset + (_IPV4_TTL if packet.ip_version == 4 else _IPV6_HOP_LIMIT))
    gap = max(time - meter.last[end] - COPY_GAP, 0)
    meter.squared_gaps[end] += float(gap) ** 2 + packet.frames * COPY_GAP**2
    meter.first[end], meter.last[end] = min(meter.first[end], time), max(meter.last[end], time)
    meter.packets[end] += 2 * packet.frames
    meter.bytes[end] += packet.ip_bytes + max(packet.ip_bytes, _SHORTEST_COPY)
    if packet.protocol == TCP and not packet.is_continuation:
        _meter_handshake(meter, packet, side)
        _meter_sequence(meter, packet)


@inline
def _icmp_state(flow: Row, source_packets: int) -> int:
    kind = flow.port[SRC]
    if flow.protocol == ICMP:
        state = _UNREACHABLE_STATES[flow.icmp_code] if kind == _UNREACHABLE else _ICMP_STATES[kind]
    else:
        state = _UNREACHABLE_V6_STATES[flow.icmp_code] if kind == _UNREACHABLE_V6 else _ICMPV6_STATES[kind]
    return _ECR if state == _ECO and not source_packets else state


@inline
def _state(meter: Row, flow: Row) -> int:
    if is_icmp(flow):
        return _icmp_state(flow, meter.packets[SRC ^ flow.first_side])
    if flow.protocol != TCP:
        return _CON if meter.packets[0] and meter.packets[1] else _REQ if meter.is_continued else _INT
    if meter.flags & (RST | FIN):
        return _RST if meter.flags & RST else _FIN
    if meter.is_established or not meter.flags & SYN:
        return _CON
    return _ACC if meter.flags & ACK else _REQ


@inline
def state_ttl_class(state: int, sttl: int, dttl: int) -> int:
    if state == _FIN and sttl in (62, 63, 254, 255) and dttl in (252, 253):
        return 1
    if state == _INT and sttl in (0, 62, 254) and dttl == 0:
        return 2
    if state == _CON and ((sttl == 62 and dttl in (252, 253)) or (sttl == 254 and dttl == 60)):
        return 3
    if state in (_ACC, _CON) and sttl == 254 and dttl == 252:
        return 4
    return 6 if state == _REQ and sttl == 254 and dttl == 0 else 0


@inline
def _rounded(value: float) -> float:
    """To six decimals, as Argus prints."""
    return np.rint(value * 1e6) / 1e6


@inline
def _sizes(meter: Row, end: int, seconds: float) -> tuple[int, float]:
    """The mean size, and bits a second, of which Argus leaves out one packet's."""
    packets, size = max(meter.packets[end], 1), meter.bytes[end]
    return (2 * size + packets) // (2 * packets), _rounded(8 * (size - size // packets) / seconds)


@inline
def _gaps(meter: Row, end: int, slip: int) -> tuple[float, float]:
    """Their mean and standard deviation, in milliseconds."""
    if not meter.packets[end]:
        return 0.0, 0.0
    gaps = meter.packets[end] - 1
    mean = (meter.last[end] - meter.first[end] + COPY_GAP) / gaps
    variance = max(slip * meter.squared_gaps[end] / gaps - mean**2, 0.0) if gaps > 1 else 0.0
    return _rounded(mean / _MILLISECOND), _rounded(math.sqrt(variance) / _MILLISECOND)


@inline
def _describe_tcp(meter: Row, source: int, destination: int, row: Row) -> None:
    row.sloss, row.dloss = meter.loss[source], meter.loss[destination]
    row.swin, row.dwin = _TCP_WINDOW * meter.has_sequence[source], _TCP_WINDOW * meter.has_sequence[destination]
    has_sequences = row.state != _REQ
    row.stcpb = meter.first_sequence[source] if has_sequences and row.swin else 0
    row.dtcpb = meter.first_sequence[destination] if has_sequences and row.dwin else 0
    is_accepted = 0 < meter.syn_time <= meter.accept_time
    is_confirmed = is_accepted and meter.accept_time <= meter.confirm_time
    row.synack = _rounded((meter.accept_time - meter.syn_time) / SECOND) if is_accepted else 0.0
    row.ackdat = _rounded((meter.confirm_time - meter.accept_time) / SECOND) if is_confirmed else 0.0
    row.tcprtt = _rounded(row.synack + row.ackdat)


@inline
def describe(meter: Row, flow: Row, row: Row) -> None:
    source, destination = SRC ^ flow.first_side, DST ^ flow.first_side
    first, last = span(meter)
    seconds = (last - first + COPY_GAP) / SECOND
    row.dur, row.state = _rounded(seconds), _state(meter, flow)
    row.spkts, row.dpkts = meter.packets[source], meter.packets[destination]
    row.sbytes, row.dbytes = meter.bytes[source], meter.bytes[destination]
    row.rate = _rounded((row.spkts + row.dpkts - 1) / seconds)
    row.sttl, row.dttl = meter.ttl[source], meter.ttl[destination]
    row.ct_state_ttl = state_ttl_class(row.state, row.sttl, row.dttl)
    row.smean, row.sload = _sizes(meter, source, seconds)
    row.dmean, row.dload = _sizes(meter, destination, seconds)
    row.sinpkt, row.sjit = _gaps(meter, source, _JITTER_SLIP if flow.protocol == TCP else 1)
    row.dinpkt, row.djit = _gaps(meter, destination, 1)
    _describe_tcp(meter, source, destination, row)
