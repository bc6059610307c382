"""TCP as Zeek reads it: a phase for each side, and payload counted from sequence numbers."""

from enum import IntEnum

import numpy as np

from nidsmon.compiled import Array, Row, inline
from nidsmon.flows.flow import State
from nidsmon.flows.packets import ACK, DST, FIN, RST, SRC, SYN, URG

_LARGEST_RESET_JUMP = 1 << 20  # Zeek's bound on trusting the number in a SYN or RST.
_LARGEST_EMPTY_JUMP = 1 << 26  # Beyond any real window: a stray packet, not data that was missed.


class Phase(IntEnum):
    SILENT = 0
    MID_STREAM = 1
    SYN_SENT = 2
    SYN_ACK_SENT = 3  # The flow's first packet was a SYN-ACK.
    ESTABLISHED = 4
    CLOSED = 5
    RESET = 6


@inline
def _is_opening(phase: int) -> bool:
    return phase == Phase.SYN_SENT or phase == Phase.SYN_ACK_SENT


@inline
def is_unanswered(flow: Row) -> bool:
    return _is_opening(flow.phase[SRC]) and flow.phase[DST] == Phase.SILENT and not flow.confirmed


@inline
def is_finished(flow: Row) -> bool:
    """Whether it was reset, or closed by every side that spoke."""
    lower, higher = min(flow.phase[SRC], flow.phase[DST]), max(flow.phase[SRC], flow.phase[DST])
    return higher == Phase.RESET or (higher == Phase.CLOSED and (lower == Phase.CLOSED or lower == Phase.SILENT))


@inline
def is_over(flow: Row) -> bool:
    """Whether both sides have closed or reset it."""
    return min(flow.phase[SRC], flow.phase[DST]) >= Phase.CLOSED


@inline
def starts_new_connection(flow: Row, packet: Row, side: int) -> bool:
    """Whether the packet is a SYN that reuses the flow's ports, rather than a repeat of its own."""
    if not packet.tcp_flags & SYN:
        return False
    if packet.tcp_flags & ACK and flow.phase[SRC] != Phase.SILENT:
        return False
    if is_finished(flow):
        return True
    return flow.phase[side] != Phase.SILENT and np.uint32(packet.sequence + 1) != flow.sequence_base[side]


@inline
def _swap(pair: Array) -> None:
    pair[SRC], pair[DST] = pair[DST], pair[SRC]


@inline
def swap_ends(flow: Row) -> None:
    for wide in (flow.high, flow.low, flow.network, flow.packets, flow.ip_bytes, flow.bytes, flow.sequence_extent):
        _swap(wide)
    _swap(flow.port)
    _swap(flow.sequence_base)
    _swap(flow.reported_bytes)
    _swap(flow.phase)
    flow.first_side ^= 1


@inline
def settle_direction(flow: Row, packet: Row, side: int) -> int:
    """The packet's side, after turning round a flow that began with a SYN-ACK and proves to be a connection.

    A SYN-ACK that is ignored or refused stays its sender's: it is a probe, or a reflected flood.
    """
    if flow.phase[SRC] != Phase.SYN_ACK_SENT or flow.phase[DST] != Phase.SILENT:
        return side
    if packet.tcp_flags & (SYN if side == SRC else RST):
        return side
    swap_ends(flow)
    flow.phase[DST] = Phase.ESTABLISHED.value
    return 1 - side


@inline
def _extend(flow: Row, side: int, sequence: int, largest_jump: int) -> None:
    jump = np.int32(sequence - flow.sequence_base[side] - flow.sequence_extent[side])  # Wraps as TCP does.
    if 0 < jump <= largest_jump:
        flow.sequence_extent[side] += jump
    flow.bytes[side] = max(flow.sequence_extent[side] - flow.sent_fin[side], 0)


@inline
def _count_payload(flow: Row, packet: Row, side: int) -> None:
    flags, peer = packet.tcp_flags, 1 - side
    first = packet.sequence + (1 if flags & SYN else 0)
    if flow.phase[side] == Phase.SILENT:
        flow.sequence_base[side] = first
    if flags & RST:
        if flow.phase[side] != Phase.RESET:
            _extend(flow, side, first, _LARGEST_RESET_JUMP)
        return
    if flow.phase[side] != Phase.RESET:
        flow.sent_fin[side] |= flags & FIN != 0
        largest_jump = 1 << 31 if packet.payload_bytes else _LARGEST_EMPTY_JUMP
        after = first + packet.payload_bytes + (1 if flags & FIN else 0)
        _extend(flow, side, after, _LARGEST_RESET_JUMP if flags & SYN else largest_jump)
    if flags & ACK and flow.phase[peer] != Phase.SILENT:  # It also vouches for data that was not captured.
        _extend(flow, peer, np.int64(packet.acknowledged), _LARGEST_EMPTY_JUMP)  # type: ignore[arg-type]


@inline
def _first_phase(flow: Row, packet: Row, side: int) -> Phase:
    flags, peer_phase = packet.tcp_flags, flow.phase[1 - side]
    if flags & SYN and side == DST:
        return Phase.ESTABLISHED
    if flags & (SYN | ACK) and side == SRC and peer_phase == Phase.ESTABLISHED:  # The SYN was missed, or is late.
        return Phase.ESTABLISHED
    if flags & SYN:
        return Phase.SYN_ACK_SENT if flags & ACK else Phase.SYN_SENT
    if peer_phase == Phase.SYN_SENT and not packet.payload_bytes:  # A bare ACK does not answer a SYN.
        return Phase.SILENT
    return Phase.MID_STREAM


@inline
def _advance_phases(flow: Row, packet: Row, side: int) -> None:
    flags, peer = packet.tcp_flags, 1 - side
    if flow.phase[side] == Phase.SILENT:
        flow.phase[side] = _first_phase(flow, packet, side).value
        flow.began_with_syn |= flow.phase[side] == Phase.SYN_SENT
        if flags & SYN and flow.phase[peer] == Phase.SYN_SENT:
            flow.phase[peer] = Phase.ESTABLISHED.value
    if flags & RST:
        if flow.phase[side] != Phase.CLOSED or flow.phase[peer] != Phase.CLOSED:
            flow.phase[side] = Phase.RESET.value
    elif flags & FIN and flow.phase[side] != Phase.RESET:
        flow.phase[side] = Phase.CLOSED.value
        if flow.phase[peer] == Phase.RESET and flow.sent_fin[peer]:  # FIN, RST, FIN is an ordinary close.
            flow.phase[peer] = Phase.CLOSED.value


@inline
def _state(flow: Row) -> State:
    source, destination = flow.phase[SRC], flow.phase[DST]
    source_silent, destination_silent = source <= Phase.MID_STREAM, destination <= Phase.MID_STREAM
    if destination == Phase.RESET:
        if _is_opening(source) or (source == Phase.RESET and flow.bytes[SRC] + flow.bytes[DST] == 0):
            return State.REJ
        return State.RSTRH if source_silent else State.RSTR
    if source == Phase.RESET:
        if destination_silent:
            only_tried = flow.began_with_syn and not flow.confirmed and not flow.sent_fin[SRC]
            return State.RSTOS0 if only_tried else State.OTH
        return State.RSTO
    if source == Phase.CLOSED:
        if destination == Phase.CLOSED:
            return State.SF
        return State.SH if destination_silent else State.S2
    if destination == Phase.CLOSED:
        return State.SHR if source_silent else State.S3
    if source == Phase.SYN_SENT and destination == Phase.SILENT:
        return State.S0
    return State.S1 if source == Phase.ESTABLISHED and destination == Phase.ESTABLISHED else State.OTH


@inline
def follow_segment(flow: Row, packet: Row, side: int) -> None:
    flags = packet.tcp_flags
    _count_payload(flow, packet, side)
    flow.urgent += flags & URG != 0
    flow.confirmed |= side == SRC and flags & (SYN | RST | ACK) == ACK
    if flags & (SYN | FIN | RST) or flow.phase[side] == Phase.SILENT:
        _advance_phases(flow, packet, side)
        flow.state = _state(flow).value
