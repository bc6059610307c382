"""The bounded flow table: slots, look-up by endpoints, the queue of unsettled flows, and the timer wheel.

The wheel has a list of flows for each tick of the next 32 seconds, twice over: once for flows that may be evicted
first, once for established ones. A flow is not moved when a packet pushes its deadline back; it wakes at the old
tick, at least once per report interval, and is placed again then.
"""

from typing import NamedTuple

import numpy as np

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import NONE, Array, Row, inline, record_type
from nidsmon.compiled.links import append_to_list, empty_heads, hash_seed, mix, remove_from_list
from nidsmon.compiled.prefetch import CACHE_LINE, prefetch
from nidsmon.flows.flow import FLOW, Event
from nidsmon.flows.packets import DST, SRC, TCP
from nidsmon.flows.policy import Timer

TICK = SECOND // 8
WHEEL_TICKS = 256  # More than a report interval.
MAX_TWINS = 8  # Flows with the same ends in one chain. More, on yet other networks, are hashed with their network.
_FLOW_BYTES = FLOW.itemsize
EXPENDABLE, ESTABLISHED = 0, WHEEL_TICKS  # Where each half of the wheel starts.

_STATE = record_type(
    seed="i8",
    counts_messages="?",
    reports_packets="?",
    packets_taken="i8",  # In this call.
    clock="i8",  # Never steps back.
    clock_offset="i8",  # From a timestamp to the clock.
    clock_steps="i8",  # What a live source reported. Timestamps are taken without them.
    tick="i8",  # The next to be served.
    next_id="i8",
    open_flows="i8",
    spilled_flows="i8",
    slots_in_use="i8",
    slots_touched="i8",
    first_free="i8",
    first_to_settle="i8",
    last_to_settle="i8",
    event_count="i8",
    evicted="i8",
    settled_early="i8",
)


class FlowTable(NamedTuple):
    flows: Array
    buckets: Array
    wheel: Array
    events: Array
    blank: Array
    state: Array


def new_table(capacity: int, event_capacity: int, counts_messages: bool, reports_packets: bool) -> FlowTable:
    state = np.zeros(1, _STATE)
    state["seed"], state["counts_messages"], state["reports_packets"] = hash_seed(), counts_messages, reports_packets
    state["first_free"] = state["first_to_settle"] = NONE
    buckets = empty_heads(1 << (capacity - 1).bit_length())
    flows, events, blank = (np.zeros(rows, FLOW) for rows in (capacity, event_capacity, 1))
    return FlowTable(flows, buckets, empty_heads(2 * WHEEL_TICKS), events, blank, state)


@inline
def allocate(table: FlowTable) -> Row:
    """A blank row, queued to settle. Freed slots are used first, so memory follows the flows that are open."""
    state = table.state[0]
    slot = state.first_free
    if slot == NONE:
        slot = state.slots_touched
        state.slots_touched += 1
    else:
        state.first_free = table.flows[slot].next
    state.slots_in_use += 1
    table.flows[slot] = table.blank[0]
    flow = table.flows[slot]
    flow.slot, flow.opened = slot, state.clock
    flow.next_to_settle = flow.wheel_list = flow.latest_message = NONE
    if state.first_to_settle == NONE:
        state.first_to_settle = slot
    else:
        table.flows[state.last_to_settle].next_to_settle = slot
    state.last_to_settle = slot
    return flow


@inline
def emit(table: FlowTable, flow: Row, event: Event) -> None:
    state = table.state[0]
    flow.event, flow.clock = event.value, state.clock
    flow.time = state.clock - state.clock_offset + state.clock_steps
    flow.packets_before = state.packets_taken
    table.events[state.event_count] = flow
    state.event_count += 1


@inline
def release(table: FlowTable, flow: Row) -> None:
    emit(table, flow, Event.ENDED)
    state = table.state[0]
    flow.next, state.first_free = state.first_free, flow.slot
    state.slots_in_use -= 1


@inline
def _hash_of_end(seed: int, packet: Row, end: int) -> int:
    return mix(mix(mix(seed, packet.high[end]), packet.low[end]), np.int64(packet.port[end]))  # type: ignore[arg-type]


@inline
def bucket_of(table: FlowTable, packet: Row) -> int:
    """The same for both directions."""
    seed, mask = table.state[0].seed, len(table.buckets) - 1
    return (_hash_of_end(seed, packet, SRC) + _hash_of_end(seed, packet, DST) + packet.protocol) & mask


@inline
def fetch_flow(table: FlowTable, slot: int) -> None:
    if slot != NONE:
        for offset in range(0, _FLOW_BYTES, CACHE_LINE):
            prefetch(table.flows, slot * _FLOW_BYTES + offset)


@inline
def is_from(flow: Row, packet: Row, side: int) -> bool:
    for end in (SRC, DST):
        own = end ^ side
        if flow.port[own] != packet.port[end] or flow.low[own] != packet.low[end] or flow.high[own] != packet.high[end]:
            return False
    return True


@inline
def spill_bucket_of(table: FlowTable, packet: Row) -> int:
    """Without it, a sender could fill one chain by repeating a packet on ever new VLANs or virtual networks."""
    return mix(mix(table.state[0].seed, packet.network), int(packet.bucket)) & (len(table.buckets) - 1)


@inline
def find(table: FlowTable, packet: Row, bucket: int, among_spilled: bool) -> tuple[int, int, int]:
    """The slot of the packet's flow or NONE, the side that sent it, and the twins that were passed on the way.

    Networks keep flows apart, but a first reply may join from any: a mirror port often tags one direction only.
    """
    found, found_side, twins = NONE, SRC, 0
    slot = table.buckets[bucket]
    while slot != NONE:
        flow = table.flows[slot]
        is_alike = flow.protocol == packet.protocol and flow.ip_version == packet.ip_version
        if is_alike and flow.one_way == packet.one_way and flow.is_spilled == among_spilled:
            for side in range(1 if packet.one_way else 2):
                if is_from(flow, packet, side):
                    if flow.network[side] == packet.network:
                        return slot, side, 0
                    if flow.packets[side] == 0 and (not among_spilled or flow.network[1 - side] == packet.network):
                        found, found_side = slot, side
                    twins += 1
        slot = flow.chain
    return found, found_side, twins


@inline
def unschedule(table: FlowTable, flow: Row) -> None:
    if flow.wheel_list != NONE:
        remove_from_list(table.flows, table.wheel, flow.wheel_list, flow.slot)
        flow.wheel_list = NONE


@inline
def schedule(table: FlowTable, flow: Row) -> None:
    """See that the flow wakes by its deadline and its next report, in the right half of the wheel."""
    answered = flow.packets[SRC] > 0 and flow.packets[DST] > 0 and (flow.confirmed or flow.protocol != TCP)
    half = ESTABLISHED if answered and flow.timer == Timer.IDLE else EXPENDABLE
    tick = min((flow.deadline + TICK - 1) // TICK, flow.report_tick)
    if flow.wheel_list != half + flow.wake_tick % WHEEL_TICKS or tick < flow.wake_tick:
        unschedule(table, flow)
        flow.wake_tick, flow.wheel_list = tick, half + tick % WHEEL_TICKS
        append_to_list(table.flows, table.wheel, flow.wheel_list, flow.slot)


@inline
def next_due(table: FlowTable) -> int:
    """A flow that wakes at the current tick, or NONE."""
    position = table.state[0].tick % WHEEL_TICKS
    slot = table.wheel[EXPENDABLE + position]
    return slot if slot != NONE else table.wheel[ESTABLISHED + position]


@inline
def most_expendable(table: FlowTable) -> int:
    tick = table.state[0].tick
    for half in (EXPENDABLE, ESTABLISHED):
        for ahead in range(WHEEL_TICKS):
            slot = table.wheel[half + (tick + ahead) % WHEEL_TICKS]
            if slot != NONE:
                return slot
    return NONE
