"""Packets to flow events.

All that is due is done before each packet, in order of time. The events therefore depend on the packets alone,
and not on how they were batched or on the ticks between them. When the event buffer fills, a kernel returns and
is called again; every step that it takes emits only a few events.
"""

from collections.abc import Iterator

import numpy as np

from nidsmon.capture.frames import LARGEST_REORDERING
from nidsmon.compiled import NONE, Array, Row, inline, kernel
from nidsmon.compiled.links import add_to_chain, remove_from_chain
from nidsmon.compiled.prefetch import prefetch
from nidsmon.flows import tcp
from nidsmon.flows.flow import REPORT_INTERVAL, SETTLE_DELAY, Ending, Event, State
from nidsmon.flows.packets import DST, SRC, TCP, UDP, Outcome
from nidsmon.flows.policy import DNS_IDLE_TIMEOUT, Timer, sender_side, timeout_of, timer_of
from nidsmon.flows.table import (
    MAX_TWINS,
    TICK,
    FlowTable,
    allocate,
    bucket_of,
    emit,
    fetch_flow,
    find,
    is_from,
    most_expendable,
    new_table,
    next_due,
    release,
    schedule,
    spill_bucket_of,
    unschedule,
)
from nidsmon.flows.traits import is_icmp

MAX_FLOWS = 1 << 20
_EVENT_CAPACITY = 1 << 13
_EVENTS_PER_STEP = 4
_AHEAD = 16  # Packets.
_SLOTS_PER_PACKET = 2  # A flow and a message.
_REPORT_TICKS = REPORT_INTERVAL // TICK
_NEVER = np.iinfo(np.int64).max


class FlowTracker:
    """Each array of events that it yields is valid only until the next is asked for."""

    def __init__(self, counts_messages: bool = False, capacity: int = MAX_FLOWS, reports_packets: bool = False) -> None:
        if capacity < _SLOTS_PER_PACKET:
            raise ValueError(f"a flow table needs at least {_SLOTS_PER_PACKET} slots")
        self._table = new_table(capacity, _EVENT_CAPACITY, counts_messages, reports_packets)

    def track(self, packets: Array, now: int = 0) -> Iterator[tuple[Array, Array]]:
        """Pairs of packets, now with their flow ids, and the events that came up to them and then up to `now`."""
        finished = False
        while not finished:
            done, finished = _track(self._table, packets, now)
            yield packets[:done], self._take_events()
            packets = packets[done:]

    def step_clock(self, step: int) -> None:
        """Timestamps are `step` later from here on, though no time has passed. Open flows move with them."""
        self._table.state["clock_steps"] += step
        for name in ("start", "last", "reported_last"):
            self._table.flows[name][: self._count("slots_touched")] += step

    def finish(self) -> Iterator[Array]:
        """End every flow, in order of start."""
        flows = self._table.flows[: self._count("slots_touched")]
        slots = np.flatnonzero(flows["ending"] == Ending.NOT_YET)
        slots = slots[flows["id"][slots].argsort()]
        while True:
            slots = slots[_finish(self._table, slots) :]
            yield self._take_events()
            if not self._count("slots_in_use"):
                return

    @property
    def flows_seen(self) -> int:
        return self._count("next_id")

    @property
    def open_flows(self) -> int:
        return self._count("open_flows")

    @property
    def time(self) -> int:
        """How far the traffic has got, as a timestamp."""
        return self.clock - self._count("clock_offset") + self._count("clock_steps")

    @property
    def clock(self) -> int:
        return self._count("clock")

    @property
    def overflows(self) -> dict[str, int]:
        """What the bound on the table cost."""
        return {"flows_evicted": self._count("evicted"), "flows_settled_early": self._count("settled_early")}

    def _count(self, name: str) -> int:
        return int(self._table.state[name][0])

    def _take_events(self) -> Array:
        events = self._table.events[: self._count("event_count")]
        self._table.state["event_count"] = 0
        return events


@inline
def _has_room_for_events(table: FlowTable) -> bool:
    return table.state[0].event_count + _EVENTS_PER_STEP <= len(table.events)


@inline
def _end(table: FlowTable, flow: Row, ending: Ending) -> None:
    remove_from_chain(table.flows, table.buckets, flow.bucket, flow.slot)
    unschedule(table, flow)
    flow.ending = ending.value
    table.state[0].open_flows -= 1
    table.state[0].spilled_flows -= flow.is_spilled
    if flow.unsettled == 0:
        release(table, flow)


@inline
def _report(table: FlowTable, flow: Row) -> None:
    packets = flow.packets[SRC] + flow.packets[DST]
    if packets > flow.reported_packets and flow.timer == Timer.IDLE:
        emit(table, flow, Event.OPEN)
        flow.reported_packets, flow.reported_last = packets, flow.last
        flow.reported_bytes[SRC], flow.reported_bytes[DST] = flow.bytes[SRC], flow.bytes[DST]
        flow.long_lookups = flow.longest_label = flow.size_changes = 0


@inline
def _settle_oldest(table: FlowTable) -> None:
    state = table.state[0]
    unit = table.flows[state.first_to_settle]
    flow = table.flows[unit.flow_slot]
    state.first_to_settle, unit.settled = unit.next_to_settle, True
    fetch_flow(table, unit.next_to_settle)
    flow.unsettled -= 1
    emit(table, unit, Event.SETTLED)
    if unit.is_message:
        if flow.latest_message == unit.slot:
            flow.latest_message = NONE
        release(table, unit)
    elif flow.ending == Ending.NOT_YET and timeout_of(flow) > DNS_IDLE_TIMEOUT:  # Else its end is near anyway.
        _report(table, flow)
    if flow.ending != Ending.NOT_YET and flow.unsettled == 0:
        release(table, flow)


@inline
def _wake(table: FlowTable, flow: Row) -> None:
    state = table.state[0]
    fetch_flow(table, table.flows[flow.next].next)
    prefetch(table.buckets, table.flows[flow.next].bucket * table.buckets.itemsize)
    if flow.deadline <= state.clock:
        _end(table, flow, Ending.NATURAL)
        return
    if flow.report_tick <= state.tick:
        flow.report_tick += _REPORT_TICKS
        _report(table, flow)
    unschedule(table, flow)
    schedule(table, flow)


@inline
def _clock_at(state: Row, time: int) -> int:
    """The clock for a timestamp. After a step back it goes on from where it was, so that flows still expire."""
    if time >= state.clock - LARGEST_REORDERING:
        state.clock_offset = 0
    elif time + state.clock_offset < state.clock - LARGEST_REORDERING:
        state.clock_offset = state.clock - time
    return max(state.clock, time + state.clock_offset)


@inline
def _advance(table: FlowTable, time: int) -> bool:
    """Do all that is due by `time`. False if the event buffer filled first."""
    state = table.state[0]
    target = _clock_at(state, time - state.clock_steps)
    while _has_room_for_events(table):
        oldest = state.first_to_settle
        settle_at = _NEVER if oldest == NONE else table.flows[oldest].opened + SETTLE_DELAY
        tick_at = state.tick * TICK if state.open_flows else _NEVER
        state.clock = min(settle_at, tick_at, target)
        if state.clock == settle_at:
            _settle_oldest(table)
        elif state.clock != tick_at:
            if not state.open_flows:
                state.tick = target // TICK + 1
            return True
        elif next_due(table) == NONE:
            state.tick += 1
        else:
            _wake(table, table.flows[next_due(table)])
    return False


@inline
def _make_room(table: FlowTable) -> bool:
    """Free the slots that a packet may need. False if the event buffer filled first."""
    state = table.state[0]
    while _has_room_for_events(table):
        if state.slots_in_use + _SLOTS_PER_PACKET <= len(table.flows):
            return True
        oldest, victim = state.first_to_settle, most_expendable(table)
        if oldest != NONE and (victim == NONE or table.flows[victim].unsettled or table.flows[oldest].ending):
            state.settled_early += 1
            _settle_oldest(table)
        else:
            state.evicted += 1
            _end(table, table.flows[victim], Ending.CUT_OFF)
    return False


@inline
def _new_unit(table: FlowTable, packet: Row, side: int) -> Row:
    unit = allocate(table)
    for end in (SRC, DST):
        own = end ^ side
        unit.high[own], unit.low[own], unit.port[own] = packet.high[end], packet.low[end], packet.port[end]
        unit.network[own] = packet.network
    unit.ip_version, unit.protocol, unit.one_way = packet.ip_version, packet.protocol, packet.one_way
    unit.icmp_code = packet.icmp_code
    unit.sctp_ports[side], unit.sctp_ports[1 - side] = packet.sctp_ports >> 16, packet.sctp_ports & 0xFFFF
    unit.start = unit.last = unit.reported_last = packet.time
    return unit


@inline
def _open(table: FlowTable, packet: Row, side: int, spills: bool) -> Row:
    state = table.state[0]
    bucket = spill_bucket_of(table, packet) if spills else packet.bucket
    flow = _new_unit(table, packet, side)
    flow.id, flow.flow_slot, flow.unsettled, flow.bucket = state.next_id, flow.slot, 1, bucket
    flow.report_tick, flow.first_side = state.clock // TICK + _REPORT_TICKS, side
    add_to_chain(table.flows, table.buckets, bucket, flow.slot)
    flow.is_spilled = spills
    state.spilled_flows += spills
    state.next_id += 1
    state.open_flows += 1
    return flow


@inline
def _count(unit: Row, packet: Row, side: int) -> None:
    unit.packets[side] += packet.frames
    unit.ip_bytes[side] += packet.ip_bytes
    unit.wrong_fragments += packet.wrong_fragments
    if packet.protocol != TCP:
        unit.bytes[side] += packet.payload_bytes


@inline
def _follow_message(table: FlowTable, flow: Row, packet: Row) -> None:
    if not packet.is_continuation:
        message = _new_unit(table, packet, np.int64(SRC))  # type: ignore[arg-type]
        message.is_message, message.ending = True, Ending.NATURAL.value
        message.id, message.flow_slot = flow.id, flow.slot
        flow.latest_message = message.slot
        flow.unsettled += 1
    if flow.latest_message != NONE and is_from(table.flows[flow.latest_message], packet, SRC):
        _count(table.flows[flow.latest_message], packet, SRC)


@inline
def _update(table: FlowTable, flow: Row, packet: Row, side: int) -> None:
    state, earlier_state = table.state[0], flow.state
    is_segment = packet.protocol == TCP and not packet.is_continuation
    if is_segment:
        side = tcp.settle_direction(flow, packet, side)
    if not tcp.is_over(flow):  # As in Zeek, the last ACK of a close adds no time.
        flow.start, flow.last = min(flow.start, packet.time), max(flow.last, packet.time)
    flow.network[side], packet.side = packet.network, side
    packet.flow_id, packet.flow_slot, packet.end = flow.id, flow.slot, side ^ flow.first_side
    _count(flow, packet, side)
    if is_segment:
        tcp.follow_segment(flow, packet, side)
    elif packet.protocol == UDP:
        flow.state = (State.S0 if not flow.packets[DST] else State.SF if flow.packets[SRC] else State.SHR).value
        flow.longest_label = max(flow.longest_label, packet.longest_label)
        flow.long_lookups += packet.is_long_lookup
    elif is_icmp(packet):
        if side == SRC and not packet.is_continuation:
            flow.size_changes += flow.packets[SRC] > packet.frames and packet.payload_bytes != flow.latest_size
            flow.latest_size = packet.payload_bytes
        if state.counts_messages:
            _follow_message(table, flow, packet)
    timer = timer_of(flow)
    if timer == Timer.IDLE or timer != flow.timer:
        flow.timer = timer.value
        flow.deadline = state.clock + timeout_of(flow)
    schedule(table, flow)
    if flow.settled and flow.state != earlier_state:
        emit(table, flow, Event.CHANGED)
    if state.reports_packets:
        emit(table, flow, Event.PACKET)


@inline
def _look_up(table: FlowTable, packet: Row) -> tuple[int, int, int]:
    slot, side, twins = find(table, packet, np.int64(packet.bucket), False)  # type: ignore[arg-type]
    if table.state[0].spilled_flows and (slot == NONE or twins):
        spilled, its_side, _ = find(table, packet, spill_bucket_of(table, packet), True)
        if spilled != NONE:
            return spilled, its_side, MAX_TWINS
    return slot, side, twins


@inline
def _add(table: FlowTable, packet: Row) -> None:
    slot, side, twins = _look_up(table, packet)
    if slot != NONE:
        flow = table.flows[slot]
        if flow.deadline <= table.state[0].clock or tcp.starts_new_connection(flow, packet, side):
            _end(table, flow, Ending.NATURAL)
            slot = NONE
    if slot == NONE:
        side, packet.opens_flow = sender_side(packet), True
        slot = _open(table, packet, side, twins >= MAX_TWINS).slot
    _update(table, table.flows[slot], packet, side)


@inline
def _look_ahead(table: FlowTable, packets: Array, number: int) -> None:
    """Hash one packet, and fetch its bucket, and the flow in an earlier one's."""
    if number < len(packets):
        packets[number].bucket = bucket = bucket_of(table, packets[number])
        prefetch(table.buckets, bucket * table.buckets.itemsize)
    if 0 <= number - _AHEAD // 2 < len(packets):
        fetch_flow(table, table.buckets[packets[number - _AHEAD // 2].bucket])


@kernel
def _track(table: FlowTable, packets: Array, now: int) -> tuple[int, bool]:
    """How many packets were taken, and whether all the work is done."""
    for number in range(_AHEAD):
        _look_ahead(table, packets, number)
    for number in range(len(packets) + (1 if now else 0)):
        _look_ahead(table, packets, number + _AHEAD)
        table.state[0].packets_taken = number
        # Only packets may set the clock after a step back; a tick would change what the next packet's time means.
        if number == len(packets) and now - table.state[0].clock_steps < table.state[0].clock - LARGEST_REORDERING:
            break
        if not _advance(table, packets[number].time if number < len(packets) else now):
            return number, False
        if number < len(packets) and packets[number].outcome == Outcome.DECODED:
            if not _make_room(table):
                return number, False
            _add(table, packets[number])
    return len(packets), True


@kernel
def _finish(table: FlowTable, slots: Array) -> int:
    """End the flows in `slots`, then settle what is left. Returns how many of them were ended."""
    done = table.state[0].packets_taken = 0
    while _has_room_for_events(table) and table.state[0].slots_in_use:
        if done < len(slots):
            _end(table, table.flows[slots[done]], Ending.CUT_OFF)
            done += 1
        else:
            _settle_oldest(table)
    return done
