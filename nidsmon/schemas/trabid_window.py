"""TRAbID's counters: what each pair of hosts, and each service, carried each way in the last two seconds.

A packet is added to its two tallies and put in a ring; when it leaves the ring it is taken off them again. The
window's clock follows the packets alone, so a tick changes nothing.
"""

from typing import NamedTuple

import numpy as np

from nidsmon.capture.frames import LARGEST_REORDERING, SECOND
from nidsmon.compiled import Array, Row, inline, record_type
from nidsmon.compiled.links import mix
from nidsmon.flows.hosts import Hosts, find_or_add, new_hosts
from nidsmon.flows.packets import ACK, DST, FIN, RST, SRC, SYN
from nidsmon.flows.traits import address_key

PSH = 0x08
WINDOW = 2 * SECOND
MAX_PACKETS = 1 << 21  # A power of two.
MAX_KEYS = 1 << 18  # Of pairs, and of services. The one that was used least recently makes way.

# Arrays of two are by end: an end's number is its place in the key.
_TALLY_FIELDS = {
    "born": "i8",  # The number of its first packet. Older ones in the ring belong to an earlier owner of the slot.
    "bytes": "2i8",
    "packets": "2i4",
    "client": "u1",
}
_SERVICE = record_type(**_TALLY_FIELDS)
_PAIR = record_type(**_TALLY_FIELDS, pushed="2i4", syn_fin="2i4", fin="2i4", ack="2i4", syn="2i4", rst="2i4")
_ENTRY = record_type(clock="i8", length="i4", pair="i4", service="i4", pair_end="u1", service_end="u1", flags="u1")
_STATE = record_type(clock="i8", latest_time="i8", added="i8", removed="i8", removed_early="i8")


class Tallies(NamedTuple):
    keys: Hosts
    rows: Array
    cut_short: Array  # How many made way with packets still in the window.


class Window(NamedTuple):
    pairs: Tallies
    services: Tallies
    ring: Array
    state: Array


def new_window() -> Window:
    pairs, services = (
        Tallies(new_hosts(MAX_KEYS), np.zeros(MAX_KEYS, kind), np.zeros(1, np.int64)) for kind in (_PAIR, _SERVICE)
    )
    return Window(pairs, services, np.zeros(MAX_PACKETS, _ENTRY), np.zeros(1, _STATE))


def overflows_of(window: Window) -> dict[str, int]:
    return {
        "window_packets_forgotten": int(window.state["removed_early"][0]),
        "busy_host_pairs_forgotten": int(window.pairs.cut_short[0]),
        "busy_services_forgotten": int(window.services.cut_short[0]),
    }


@inline
def _tally(window: Window, entry: Row, number: int, sign: int) -> None:
    """Add the ring's packet of this number to its tallies, or take it off."""
    service, pair, end = window.services.rows[entry.service], window.pairs.rows[entry.pair], entry.pair_end
    if number >= service.born:
        service.packets[entry.service_end] += sign
        service.bytes[entry.service_end] += sign * entry.length
    if number >= pair.born:
        pair.packets[end] += sign
        pair.bytes[end] += sign * entry.length
        pair.pushed[end] += sign * (entry.flags & PSH != 0)
        pair.syn_fin[end] += sign * (entry.flags & (SYN | FIN) == SYN | FIN)
        pair.fin[end] += sign * (entry.flags & FIN != 0)
        pair.ack[end] += sign * (entry.flags & ACK != 0)
        pair.syn[end] += sign * (entry.flags & SYN != 0)
        pair.rst[end] += sign * (entry.flags & RST != 0)


@inline
def _advance(window: Window, time: int) -> None:
    """Let time pass, and leave room in the ring for one packet."""
    state, size = window.state[0], len(window.ring)
    if time > state.latest_time or time < state.latest_time - LARGEST_REORDERING:
        state.clock += min(max(time - state.latest_time, 0), WINDOW)
        state.latest_time = time
    while state.removed < state.added:
        oldest = window.ring[state.removed & (size - 1)]
        if oldest.clock > state.clock - WINDOW:
            if state.added - state.removed < size:
                return
            state.removed_early += 1
        _tally(window, oldest, state.removed, -1)
        state.removed += 1


@inline
def _find(tallies: Tallies, source: int, target: int, packet: Row, number: int) -> tuple[int, int, bool, bool]:
    """The slot, the sender's end, whether the key is new, and whether the packet starts the exchange afresh."""
    slot, is_new = find_or_add(tallies.keys, min(source, target), max(source, target))
    tally, end = tallies.rows[slot], np.int64(source > target)
    if is_new:
        tallies.cut_short[0] += tally.packets[0] + tally.packets[1] > 0
        tally.born = number
        tally.packets[0] = tally.packets[1] = tally.bytes[0] = tally.bytes[1] = 0
    is_fresh = is_new or (packet.opens_flow and tally.packets[0] + tally.packets[1] == 0)
    if is_fresh:
        tally.client = end ^ packet.side if source != target else end
    return slot, end, is_new, is_fresh  # type: ignore[return-value]


@inline
def _clear_flags(pair: Row) -> None:
    for end in range(2):
        pair.pushed[end] = pair.syn_fin[end] = pair.fin[end] = pair.ack[end] = pair.syn[end] = pair.rst[end] = 0


@inline
def _report(pair: Row, service: Row, row: Row) -> None:
    client, server = service.client, 1 - service.client
    row.count_serv_src_dst, row.count_serv_dst_src = service.packets[client], service.packets[server]
    row.num_bytes_serv_src_dst, row.num_bytes_serv_dst_src = service.bytes[client], service.bytes[server]
    client, server = pair.client, 1 - pair.client
    row.count_fr_src_dst, row.count_fr_dst_src = pair.packets[client], pair.packets[server]
    row.num_bytes_src_dst, row.num_bytes_dst_src = pair.bytes[client], pair.bytes[server]
    row.num_pushed_src_dst, row.num_pushed_dst_src = pair.pushed[client], pair.pushed[server]
    row.num_syn_fin_src_dst, row.num_syn_fin_dst_src = pair.syn_fin[client], pair.syn_fin[server]
    row.num_fin_src_dst, row.num_fin_dst_src = pair.fin[client], pair.fin[server]
    row.num_ack_src_dst, row.num_ack_dst_src = pair.ack[client], pair.ack[server]
    row.num_syn_src_dst, row.num_syn_dst_src = pair.syn[client], pair.syn[server]
    row.num_rst_src_dst, row.num_rst_dst_src = pair.rst[client], pair.rst[server]


@inline
def enter(window: Window, packet: Row, row: Row) -> None:
    """Count a packet, whose header columns are in `row`, and fill in the rest."""
    _advance(window, packet.time)
    state = window.state[0]
    number, entry = state.added, window.ring[state.added & (len(window.ring) - 1)]
    entry.clock, entry.length, entry.flags = state.clock, row.fr_length, packet.tcp_flags
    source, target, protocol = address_key(packet, SRC), address_key(packet, DST), np.int64(packet.protocol) << 16
    entry.pair, entry.pair_end, row.first_packet, _ = _find(window.pairs, source, target, packet, number)
    if row.first_packet:
        _clear_flags(window.pairs.rows[entry.pair])
    source, target = mix(source, protocol | packet.port[SRC]), mix(target, protocol | packet.port[DST])
    entry.service, entry.service_end, _, row.first_serv_packet = _find(window.services, source, target, packet, number)
    _tally(window, entry, number, 1)
    state.added += 1
    _report(window.pairs.rows[entry.pair], window.services.rows[entry.service], row)
