"""Gives IP fragments the ports of their datagram, without reassembling it.

Fragments that come before the transport header is known are added up, and counted with the one that completes it.
The table is a ring: the oldest datagram makes way, and fragments that lose their datagram so are counted as strays.
"""

from typing import NamedTuple

import numpy as np

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import NONE, Array, Row, inline, record_type
from nidsmon.compiled.links import add_to_chain, empty_heads, hash_seed, mix, remove_from_chain
from nidsmon.flows.packets import DST, ENDPOINT_FIELDS, ICMP, ICMPV6, SRC, TCP, UDP, Outcome

MAX_DATAGRAMS = 1 << 16
TCP_FIRST_PART = 8  # The smallest fragment holds the ports and the sequence number; the flags are in the next.
_TIMEOUT = 30 * SECOND  # Linux gives up on a datagram after this long.
_DUPLICATE_DELAY = SECOND // 10  # After that, the id of a complete datagram belongs to a new one.
_LARGEST_DATAGRAM = 65535

_DATAGRAM = record_type(
    time="i8",
    network="i8",
    **ENDPOINT_FIELDS,
    one_way="?",
    has_ports="?",
    has_flags="?",  # Only TCP can have one without the other.
    is_tunnel="?",  # Its first fragment stood for the whole packet inside.
    tcp_flags="u1",
    sequence="u4",
    acknowledged="u4",
    datagram_id="u4",
    chain="i4",
    bucket="i4",
    latest_start="i4",
    latest_end="i4",
    missing_bytes="i8",  # Back at 0 once the last fragment and all before it have come.
    early_frames="i4",
    early_wrong_fragments="i4",
    early_ip_bytes="i8",
    early_payload_bytes="i8",
)


class Datagrams(NamedTuple):
    rows: Array
    buckets: Array
    state: Array


def new_datagrams() -> Datagrams:
    state = np.array([(hash_seed(), 0, 0)], record_type(seed="i8", added="i8", forgotten="i8"))
    return Datagrams(np.zeros(MAX_DATAGRAMS, _DATAGRAM), empty_heads(MAX_DATAGRAMS), state)


@inline
def _is_same(datagram: Row, packet: Row) -> bool:
    for side in (SRC, DST):
        if datagram.high[side] != packet.high[side] or datagram.low[side] != packet.low[side]:
            return False
    # In IPv6 the protocol is no part of the key, and later fragments may name an extension header.
    same_protocol = packet.ip_version == 6 or datagram.protocol == packet.protocol
    return same_protocol and datagram.datagram_id == packet.datagram_id and datagram.network == packet.network


@inline
def _is_recent(datagram: Row, packet: Row) -> bool:
    return abs(packet.time - datagram.time) <= (_TIMEOUT if datagram.missing_bytes else _DUPLICATE_DELAY)


@inline
def _is_duplicate(datagram: Row, packet: Row) -> bool:
    start = packet.fragment_offset
    return start == datagram.latest_start and start + packet.transport_bytes == datagram.latest_end


@inline
def _find_or_add(datagrams: Datagrams, packet: Row) -> Row:
    rows, buckets, state = datagrams.rows, datagrams.buckets, datagrams.state[0]
    key = mix(
        mix(state.seed, packet.network),
        packet.datagram_id + (np.int64(packet.protocol) << 32) * (packet.ip_version == 4),
    )
    for side in (SRC, DST):
        key = mix(mix(key, packet.high[side]), packet.low[side])
    bucket = key % MAX_DATAGRAMS
    slot = np.int64(buckets[bucket])
    while slot != NONE and not _is_same(rows[slot], packet):
        slot = rows[slot].chain
    if slot == NONE:
        slot = state.added % MAX_DATAGRAMS
        if state.added >= MAX_DATAGRAMS:
            remove_from_chain(rows, buckets, rows[slot].bucket, slot)
            state.forgotten += rows[slot].missing_bytes != 0 and _is_recent(rows[slot], packet)
        state.added += 1
        add_to_chain(rows, buckets, bucket, slot)
        rows[slot].bucket = bucket
    elif (rows[slot].missing_bytes or _is_duplicate(rows[slot], packet)) and _is_recent(rows[slot], packet):
        return rows[slot]
    datagram = rows[slot]
    for side in (SRC, DST):
        datagram.high[side], datagram.low[side] = packet.high[side], packet.low[side]
    datagram.time, datagram.protocol, datagram.datagram_id = packet.time, packet.protocol, packet.datagram_id
    datagram.network = packet.network
    datagram.has_ports = datagram.has_flags = datagram.is_tunnel = False
    datagram.latest_start = datagram.latest_end = datagram.missing_bytes = 0
    _forget_early(datagram)
    return datagram


@inline
def _forget_early(datagram: Row) -> None:
    datagram.early_frames = datagram.early_wrong_fragments = 0
    datagram.early_ip_bytes = datagram.early_payload_bytes = 0


@inline
def _place(datagram: Row, packet: Row) -> None:
    """Note the fragment's span. It is wrong if it overlaps the one before, ends too late, or is oddly cut."""
    if _is_duplicate(datagram, packet):
        return
    start, end = packet.fragment_offset, packet.fragment_offset + packet.transport_bytes
    length = start + packet.ip_bytes if packet.ip_version == 4 else end  # IPv6's limit leaves out its header.
    overlaps = start < datagram.latest_end and datagram.latest_start < end
    is_oddly_cut = packet.more_fragments and packet.transport_bytes % 8 != 0
    packet.wrong_fragments = overlaps or is_oddly_cut or length > _LARGEST_DATAGRAM
    datagram.latest_start, datagram.latest_end = start, end
    datagram.missing_bytes += (0 if packet.more_fragments else end) - packet.transport_bytes


@inline
def _learn_header(datagram: Row, packet: Row) -> bool:
    """Keep what the fragment holds of the transport header. Returns whether it holds any."""
    start, is_tcp = packet.fragment_offset, packet.protocol == TCP
    holds_flags = start <= TCP_FIRST_PART < start + packet.transport_bytes if is_tcp else start == 0
    if start == 0:
        datagram.has_ports, datagram.protocol, datagram.one_way = True, packet.protocol, packet.one_way
        datagram.port[SRC], datagram.port[DST], datagram.sequence = packet.port[SRC], packet.port[DST], packet.sequence
    if holds_flags:
        datagram.has_flags, datagram.tcp_flags, datagram.acknowledged = True, packet.tcp_flags, packet.acknowledged
    return start == 0 or holds_flags


@inline
def open_tunnel(datagrams: Datagrams, first: Row) -> int:
    """Note that a first fragment stands for the whole packet inside. Returns how many fragments came before it."""
    datagram = _find_or_add(datagrams, first)
    _place(datagram, first)
    early, datagram.is_tunnel = datagram.early_frames, True
    _forget_early(datagram)
    return early


@inline
def follow_fragment(datagrams: Datagrams, packet: Row) -> Outcome:
    datagram = _find_or_add(datagrams, packet)
    _place(datagram, packet)
    if datagram.is_tunnel and packet.fragment_offset:
        return Outcome.TUNNEL_FRAGMENT
    packet.is_continuation = not _learn_header(datagram, packet)
    if not (datagram.has_ports and datagram.has_flags):
        datagram.early_frames += 1
        datagram.early_wrong_fragments += packet.wrong_fragments
        datagram.early_ip_bytes += packet.ip_bytes
        datagram.early_payload_bytes += packet.transport_bytes
        return Outcome.STRAY_FRAGMENT
    packet.protocol, packet.one_way = datagram.protocol, datagram.one_way
    packet.port[SRC], packet.port[DST] = datagram.port[SRC], datagram.port[DST]
    if packet.is_continuation:
        added_payload = packet.transport_bytes
    else:
        packet.tcp_flags, packet.sequence = datagram.tcp_flags, datagram.sequence
        packet.acknowledged = datagram.acknowledged
        packet.frames += datagram.early_frames
        packet.wrong_fragments += datagram.early_wrong_fragments
        packet.ip_bytes += datagram.early_ip_bytes
        added_payload = datagram.early_payload_bytes
        _forget_early(datagram)
    # TCP's payload is counted from sequence numbers, and that of other protocols not at all.
    if packet.protocol in (UDP, ICMP, ICMPV6):
        packet.payload_bytes += added_payload
    return Outcome.DECODED
