"""A case: the anomalous flows of one source, or to one target, and what they add up to.

Probes, which exchange nothing, and sessions are kept in separate cases: to turn from one to the other is a new
technique. The usual peer and service of a case are found by a majority vote, weighted by evidence.
"""

import math
from typing import NamedTuple

import numpy as np

from nidsmon.compiled import Array, Row, inline, record_type
from nidsmon.compiled.links import LINK_FIELDS
from nidsmon.flows.flow import FLOW, State
from nidsmon.flows.hosts import Hosts, find_or_add, new_hosts
from nidsmon.flows.packets import DST, SRC
from nidsmon.flows.traits import address_key
from nidsmon.schemas.kdd_services import service_key

CASE = record_type(
    serial="i8",  # 0 until it has a flow.
    side="i8",  # The end that its flows share.
    is_probe="?",
    names_peer="?",  # The scope of an incident.
    names_service="?",
    began="i8",  # On the tracker's clock, as are `clock`, `due` and `streak_clock`.
    clock="i8",
    clock_offset="i8",
    due="i8",  # When it will be announced, or 0.
    streak="i8",  # Incidents that it opened in quick succession.
    streak_clock="i8",
    **LINK_FIELDS,
    evidence="f8",
    peer="i8",
    peer_votes="f8",
    service="i8",
    service_votes="f8",
    example_ratio="f8",
    peak_ratio="f8",
    first="i8",  # Timestamps of its packets.
    last="i8",
    flows="i8",
    peers="i8",
    services="i8",
    refused="i8",
    unanswered="i8",
    packets="i8",  # From the source.
    bytes="2i8",
)

# What a flow has already given to the case that it was last counted in, at each end.
MEMBER = record_type(owner="i8", serial="i8", weight="f8", packets="i8", bytes="2i8")

_MAJORITY = 0.5  # The lead in votes that a share of three quarters guarantees.


class Ledger(NamedTuple):
    """Cases under their keys, in order of last activity, each with an example: a strong flow and its record."""

    keys: Hosts
    cases: Array
    example_flows: Array
    example_rows: Array


class Clue(NamedTuple):
    """An anomalous record."""

    flow: Row
    row: Array
    ratio: float  # Its score as a multiple of the threshold.
    weight: float
    serials: Array  # Of the cases that it joins, by side.


def new_ledger(capacity: int, row_bytes: int) -> Ledger:
    rows = np.zeros((capacity, row_bytes), np.uint8)
    return Ledger(new_hosts(capacity), np.zeros(capacity, CASE), np.zeros(capacity, FLOW), rows)


@inline
def has_usual_peer(case: Row) -> bool:
    return case.peer_votes >= _MAJORITY * case.evidence


@inline
def has_usual_service(case: Row) -> bool:
    return case.service_votes >= _MAJORITY * case.evidence


@inline
def set_example(ledger: Ledger, slot: int, flow: Row, row: Array) -> None:
    ledger.example_flows[slot] = flow
    for position in range(len(row)):
        ledger.example_rows[slot, position] = row[position]


@inline
def decay(case: Row, clock: int, half_life: float) -> None:
    factor = math.pow(0.5, (clock - case.clock) / half_life)
    case.evidence *= factor
    case.peer_votes *= factor
    case.service_votes *= factor
    case.clock = clock


@inline
def restart_counts(case: Row, flow: Row, serial: int) -> None:
    case.serial, case.began, case.first, case.last = serial, flow.clock, flow.start, flow.last
    case.flows = case.peers = case.services = case.refused = case.unanswered = case.packets = 0
    case.bytes[SRC] = case.bytes[DST] = 0
    case.example_ratio = case.peak_ratio = 0


@inline
def _vote(leader: int, votes: float, choice: int, weight: float) -> tuple[int, float]:
    if choice == leader:
        return leader, votes + weight
    return (leader, votes - weight) if votes > weight else (choice, weight - votes)


@inline
def _enrol(case: Row, member: Row, flow: Row, seen: Hosts) -> None:
    member.owner, member.serial = flow.id, case.serial
    member.weight = member.packets = member.bytes[SRC] = member.bytes[DST] = 0
    case.flows += 1
    case.refused += flow.state == State.REJ
    case.unanswered += flow.packets[DST] == 0
    case.peers += find_or_add(seen, 2 * case.serial, address_key(flow, 1 - case.side))[1]
    case.services += find_or_add(seen, 2 * case.serial + 1, service_key(flow))[1]


@inline
def add_clue(ledger: Ledger, slot: int, clue: Clue, members: Array, seen: Hosts) -> None:
    """A flow counts once, with its strongest record, however long it lasts."""
    case, flow = ledger.cases[slot], clue.flow
    member = members[flow.flow_slot, case.side]
    if member.serial != case.serial or member.owner != flow.id:
        _enrol(case, member, flow, seen)
    clue.serials[case.side] = case.serial
    gain = max(clue.weight - member.weight, 0.0)
    member.weight += gain
    case.evidence += gain
    case.packets += flow.packets[SRC] - (0 if flow.is_message else member.packets)
    member.packets = flow.packets[SRC]
    for side in (SRC, DST):
        case.bytes[side] += flow.bytes[side] - (0 if flow.is_message else member.bytes[side])
        member.bytes[side] = flow.bytes[side]
    case.first, case.last = min(case.first, flow.start), max(case.last, flow.last)
    case.clock_offset, case.peak_ratio = flow.clock - flow.time, max(case.peak_ratio, clue.ratio)

    peer, earlier_peer = address_key(flow, 1 - case.side), case.peer
    case.peer, case.peer_votes = _vote(case.peer, case.peer_votes, peer, gain)
    case.service, case.service_votes = _vote(case.service, case.service_votes, service_key(flow), gain)
    if case.example_ratio == 0 or (peer == case.peer and (peer != earlier_peer or clue.ratio > case.example_ratio)):
        case.example_ratio = clue.ratio
        set_example(ledger, slot, flow, clue.row)
