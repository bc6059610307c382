"""Anomalous records to incidents.

Every anomalous flow is evidence against its source, and about its target. Evidence fades. A *candidate* case that
gathers enough waits a moment, to see the shape of what is happening, and then opens an *incident*. The incident
takes in all later flows within its scope: the same source, and the same target and service if it had mostly one.
Flows outside the scope start a new candidate, so a source that turns to something else alerts again. A crowd's
incident hides its sources, unless one stands out by trying many ports.

All that is due is done before each record, so incidents do not depend on batches or on the speed of a replay.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from nidsmon.alerts.cases import (
    MEMBER,
    Clue,
    Ledger,
    add_clue,
    decay,
    has_usual_peer,
    has_usual_service,
    new_ledger,
    restart_counts,
    set_example,
)
from nidsmon.capture.frames import SECOND
from nidsmon.compiled import NONE, Array, Row, inline, kernel, record_type
from nidsmon.compiled.links import append_to_list, empty_heads, mix, remove_from_list
from nidsmon.compiled.sightings import is_repeat, new_sightings
from nidsmon.flows.hosts import (
    Hosts,
    add_host,
    find_or_add,
    forget_host,
    is_full,
    new_hosts,
    oldest_host,
    peek_host,
    touch_host,
)
from nidsmon.flows.packets import DST, SRC
from nidsmon.flows.tracker import MAX_FLOWS
from nidsmon.flows.traits import address_key, is_probe, turn_if_unasked
from nidsmon.schemas.kdd_services import service_key

MAX_CANDIDATES = 1 << 16
MAX_INCIDENTS = 1 << 12
_MAX_SEEN = 1 << 18  # Pairs of a case and a peer or service, for counting distinct ones.
_HOLD = 2 * SECOND
_QUIET = 600 * SECOND  # An incident ends after this long without a flow.
_STREAK_GAP, _LONGEST_STREAK = 60 * SECOND, 2  # The next incident after a streak covers all that the source does.
_ESCALATION = 4  # A flow this many times worse than any in an incident is something new.
_BYSTANDER = 10  # A source with under one part in this many of a flood is not named.
_SCANNED_SERVICES = 20  # Or else it has this many services, and _BYSTANDER times the flows of the crowd's average.
_FADED = 0.25
_LONGEST_CASE = 6  # In half-lives. Older flows no longer describe a candidate.
_ANY = NONE
END_OF_TIME = 2**63 - 1


@dataclass(frozen=True)
class Rule:
    """What it takes to open an incident. Scores are in multiples of the threshold.

    A flow weighs 1 for each doubling of its score beyond `weightless`, and at `extreme` it suffices alone.
    """

    weightless: float
    extreme: float = 16
    source_level: float = 8
    source_half_life: float = 600 * SECOND
    target_level: float = 50
    target_half_life: float = 10 * SECOND
    target_sources: float = 10


class Notice(IntEnum):
    NOTHING = 0
    OPENED = 1
    CLOSED = 2


@dataclass(frozen=True)
class Incident:
    """A copy of an incident's case and of its example."""

    case: Row
    flow: Array  # One row each.
    row: Array


class _Book(NamedTuple):
    candidates: Ledger
    incidents: Ledger
    waiting: Array  # The head of the list of candidates that are due to be announced.
    members: Array
    seen: Hosts
    sightings: Array  # Of the sources in crowds.
    state: Array


class Incidents:
    def __init__(self, row_type: np.dtype[Any], rule: Rule) -> None:
        self._row_type = row_type
        counters = {"serial": 0, "closed_early": 0}
        fields = record_type(**dict.fromkeys(asdict(rule), "f8"), **dict.fromkeys(counters, "i8"))
        state = np.array([(*asdict(rule).values(), *counters.values())], fields)
        candidates, incidents = (new_ledger(size, row_type.itemsize) for size in (MAX_CANDIDATES, MAX_INCIDENTS))
        members = np.zeros((MAX_FLOWS, 2), MEMBER)
        self._book = _Book(candidates, incidents, empty_heads(1), members, new_hosts(_MAX_SEEN), new_sightings(), state)

    def weigh_from(self, weightless: float) -> None:
        self._book.state["weightless"] = weightless

    def step_clock(self, step: int) -> None:
        """Move the timestamps of every case, as the tracker did those of its flows."""
        for ledger in (self._book.candidates, self._book.incidents):
            cases = ledger.cases[: ledger.keys.state["touched"][0]]
            cases["first"] += step
            cases["last"] += step
            cases["clock_offset"] -= step

    def gather(
        self, flows: Array, rows: Array, ratios: Array, serials: Array, clock: int
    ) -> Iterator[tuple[Notice, int]]:
        """Take in copies of anomalous records, then let time pass up to `clock`.

        `serials` gets the cases that each record joined, at its source and at its target.
        Yields the slot of each incident that opens or closes, which is valid until the next is asked for.
        """
        row_bytes = rows.view(np.uint8).reshape(len(rows), self._row_type.itemsize)
        position = 0
        while True:
            position, notice, slot = _gather(self._book, flows, row_bytes, ratios, serials, position, clock)
            if notice == Notice.NOTHING:
                return
            yield Notice(notice), slot

    def __getitem__(self, slot: int) -> Incident:
        ledger = self._book.incidents
        row = ledger.example_rows[slot].copy().view(self._row_type)
        return Incident(ledger.cases[slot].copy(), ledger.example_flows[slot : slot + 1].copy(), row)

    @property
    def overflows(self) -> dict[str, int]:
        forgotten, closed = self._book.candidates.keys.state["forgotten"], self._book.state["closed_early"]
        return {"suspects_forgotten": int(forgotten[0]), "incidents_closed_early": int(closed[0])}


@inline
def _key(flow: Row, side: int, probe: bool, peer: int, service: int) -> tuple[int, int]:
    return mix(mix(2 * side + probe, peer), service), address_key(flow, side)


@inline
def _covering(book: _Book, flow: Row, side: int) -> int:
    """The slot of the narrowest incident of this end whose scope holds the flow, or NONE."""
    for peer in (address_key(flow, 1 - side), _ANY):
        for service in (service_key(flow), _ANY):
            high, low = _key(flow, side, is_probe(flow), peer, service)
            slot = peek_host(book.incidents.keys, high, low)
            if slot != NONE:
                return slot
    return NONE


@inline
def _half_life(book: _Book, side: int) -> float:
    return book.state[0].source_half_life if side == SRC else book.state[0].target_half_life


@inline
def _weight(state: Row, ratio: float) -> float:
    if ratio >= state.extreme:
        return 2 * state.source_level  # What it weighed before may have faded.
    return max(math.log2(ratio / state.weightless), 0)


@inline
def _join_incident(book: _Book, clue: Clue) -> int:
    """Its slot, or NONE."""
    for side in range(2):
        slot = _covering(book, clue.flow, side)
        if slot != NONE and clue.ratio <= _ESCALATION * book.incidents.cases[slot].peak_ratio:
            touch_host(book.incidents.keys, slot)
            decay(book.incidents.cases[slot], clue.flow.clock, _half_life(book, side))
            add_clue(book.incidents, slot, clue, book.members, book.seen)
            return slot
    return NONE


@inline
def _stands_out(case: Row, crowd: Row) -> bool:
    return case.services >= _SCANNED_SERVICES and case.flows * crowd.peers >= _BYSTANDER * crowd.flows


@inline
def _may_hide_scan(book: _Book, incident: Row, flow: Row) -> bool:
    """Forged sources seldom come twice, and would crowd out every other candidate."""
    return incident.side == DST and not incident.names_service and is_repeat(book.sightings, address_key(flow, SRC))


@inline
def _join_candidate(book: _Book, clue: Clue, side: int, crowd: int) -> None:
    """`crowd` is the incident that has taken the flow already, or NONE."""
    state, flow, half_life = book.state[0], clue.flow, _half_life(book, side)
    high, low = _key(flow, side, is_probe(flow), _ANY, _ANY)
    slot, is_new = find_or_add(book.candidates.keys, high, low)
    case = book.candidates.cases[slot]
    if is_new:
        case.side, case.is_probe, case.clock = side, is_probe(flow), flow.clock
        case.serial = case.streak = case.evidence = case.peer_votes = case.service_votes = 0
    decay(case, flow.clock, half_life)
    is_stale = case.evidence < _FADED or flow.clock - case.began > _LONGEST_CASE * half_life
    if case.serial == 0 or (is_stale and not case.due):
        state.serial += 1
        restart_counts(case, flow, state.serial)
    add_clue(book.candidates, slot, clue, book.members, book.seen)
    if crowd != NONE:
        is_enough = case.evidence >= state.source_level and _stands_out(case, book.incidents.cases[crowd])
    elif side == SRC:
        is_enough = case.evidence >= state.source_level
    else:
        is_enough = case.evidence >= state.target_level and case.peers >= state.target_sources
    if is_enough and not case.due:
        case.due = flow.clock + _HOLD
        append_to_list(book.candidates.cases, book.waiting, 0, slot)


@inline
def _is_bystander(case: Row, crowd: Row) -> bool:
    return _BYSTANDER * case.flows <= crowd.flows and not _stands_out(case, crowd)


@inline
def _is_told_elsewhere(book: _Book, case: Row, flow: Row) -> bool:
    """A crowd is told as one incident at its target, and one source's doing as that source's."""
    if case.side == DST:
        return has_usual_peer(case)
    high, low = _key(flow, DST, case.is_probe, _ANY, _ANY)
    slot = peek_host(book.candidates.keys, high, low)
    if slot != NONE and book.candidates.cases[slot].due:
        return _is_bystander(case, book.candidates.cases[slot])
    slot = _covering(book, flow, DST)
    return slot != NONE and _is_bystander(case, book.incidents.cases[slot])


@inline
def _close(book: _Book, slot: int) -> tuple[Notice, int]:
    forget_host(book.incidents.keys, slot)
    return Notice.CLOSED, slot


@inline
def _dismiss(book: _Book, slot: int) -> None:
    case = book.candidates.cases[slot]
    remove_from_list(book.candidates.cases, book.waiting, 0, slot)
    case.serial = case.due = case.evidence = case.peer_votes = case.service_votes = 0


@inline
def _announce(book: _Book, slot: int) -> tuple[Notice, int]:
    """Turn a waiting candidate into an incident, or first close one that is in its way."""
    case, flow, keys = book.candidates.cases[slot], book.candidates.example_flows[slot], book.incidents.keys
    if _is_told_elsewhere(book, case, flow):
        _dismiss(book, slot)
        return Notice.NOTHING, NONE
    streak = case.streak if case.due - case.streak_clock <= _STREAK_GAP else 0
    case.names_peer = has_usual_peer(case) and streak < _LONGEST_STREAK
    case.names_service = has_usual_service(case) and streak < _LONGEST_STREAK
    peer, service = case.peer if case.names_peer else _ANY, case.service if case.names_service else _ANY
    high, low = _key(flow, case.side, case.is_probe, peer, service)
    outgrown = peek_host(keys, high, low)
    if outgrown != NONE:
        return _close(book, outgrown)
    if is_full(keys):
        book.state[0].closed_early += 1
        return _close(book, oldest_host(keys))
    opened = add_host(keys, high, low)
    case.streak, case.streak_clock, case.clock = streak + 1, case.due, case.due
    book.incidents.cases[opened] = case
    set_example(book.incidents, opened, flow, book.candidates.example_rows[slot])
    _dismiss(book, slot)
    return Notice.OPENED, opened


@inline
def _is_about_to_forget_waiting(book: _Book) -> bool:
    """A record may take two slots, and the oldest candidates make way."""
    keys, cases = book.candidates.keys, book.candidates.cases
    if keys.state[0].count + 2 <= len(cases):
        return False
    oldest = oldest_host(keys)
    return cases[oldest].due != 0 or cases[keys.rows[oldest].next].due != 0


@inline
def _advance(book: _Book, clock: int) -> tuple[Notice, int]:
    """Do what is due by `clock`, up to the first thing worth a notice."""
    while True:
        waiting, idle = book.waiting[0], oldest_host(book.incidents.keys)
        announce_at = END_OF_TIME if waiting == NONE else book.candidates.cases[waiting].due
        if idle != NONE and book.incidents.cases[idle].clock + _QUIET <= min(clock, announce_at):
            return _close(book, idle)
        if waiting == NONE or (announce_at > clock and not _is_about_to_forget_waiting(book)):
            return Notice.NOTHING, NONE
        notice, slot = _announce(book, waiting)
        if notice != Notice.NOTHING:
            return notice, slot


@kernel
def _gather(
    book: _Book, flows: Array, rows: Array, ratios: Array, serials: Array, start: int, clock: int
) -> tuple[int, int, int]:
    """Returns where to go on from, with a notice and its incident's slot."""
    state = book.state[0]
    for number in range(start, len(flows) + 1):
        notice, slot = _advance(book, flows[number].clock if number < len(flows) else clock)
        if notice != Notice.NOTHING or number == len(flows):
            return number, notice.value, slot
        turn_if_unasked(flows[number])
        ratio = ratios[number]
        clue = Clue(flows[number], rows[number], ratio, _weight(state, ratio), serials[number])
        joined = _join_incident(book, clue)
        if joined == NONE or _may_hide_scan(book, book.incidents.cases[joined], clue.flow):
            for side in range(2 if joined == NONE else 1):
                _join_candidate(book, clue, side, joined)
    return len(flows), Notice.NOTHING.value, NONE
