"""Flows to UNSW-NB15's records: Argus's two-way flows, of 60 s at most.

A record ends when a packet comes too late for it, or with its flow. Its block counts do not wait for that, which can
take an hour: it joins the open block once it has been quiet for a while. That puts records in the order of their end,
as in the table, whatever their timeouts. Each joins once, and keeps its counts if it goes on after all.

Reports queue up behind any that waits for the open block, and leave when that is full or due.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import NONE, Array, Row, concatenate, inline, kernel, record_type
from nidsmon.compiled.links import LINK_FIELDS, append_to_list, empty_heads, remove_from_list
from nidsmon.flows.flow import FLOW, SETTLE_DELAY, Event
from nidsmon.flows.packets import TCP, UDP
from nidsmon.flows.tracker import MAX_FLOWS
from nidsmon.schemas import unsw_meter
from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.connections import is_to_itself, row_type_of, table_of
from nidsmon.schemas.extractor import Extractor, Step
from nidsmon.schemas.payload import Inspector
from nidsmon.schemas.payload_session import Service, service_codes
from nidsmon.schemas.unsw_blocks import (
    BLOCK,
    BLOCK_RECORDS,
    COUNTS,
    IDENTITY_FIELDS,
    add_to_block,
    count_block,
    identify,
    write_counts,
)

QUIET_TIME = SETTLE_DELAY  # So that a lone packet has its counts in its flow's first report.
BLOCK_WAIT = 3 * SECOND  # About what a block of the table spans.
MAX_HELD = 1 << 12

_SCHEMA = load_schema("unsw-nb15")
_SERVICE_CODES = service_codes(
    list(_SCHEMA.columns["service"].vocabulary), {Service.FTP_DATA: "ftp-data", Service.SMTP_SSL: "smtp"}
)


def _protocol_codes() -> Array:
    """By protocol number. Argus has one name for three numbers, and one for all that it does not know."""
    names = list(_SCHEMA.columns["proto"].vocabulary)
    codes = list(range(names.index("unas")))
    for number in (63, 68):
        codes.insert(number, names.index("any"))
    return np.array(codes + [names.index("unas")] * (256 - len(codes)), np.uint8)


_PROTOCOL_CODES = _protocol_codes()

_RECORD = record_type(
    **unsw_meter.METER_FIELDS,
    **IDENTITY_FIELDS,
    **LINK_FIELDS,
    heard="i8",  # The clock at its last packet.
    entry="i8",  # How many records joined blocks before it, or NONE until it has.
    counts=("u1", len(COUNTS)),
    service="u1",
    # The flow's totals before this record.
    earlier_requests="i4",
    earlier_body_bytes="i8",
)
_STATE = record_type(
    block=BLOCK,
    slots=("i4", BLOCK_RECORDS),  # Of the block's records.
    first_entry="i8",
    due="i8",
    clock_offset="i8",
    queued="i8",  # The reports before `released` may leave.
    released="i8",
    closed_early="i8",
)
_UNCOUNTED = 0  # The one list: records that have not joined a block, in order of their last packet.


class _Tables(NamedTuple):
    records: Array  # Each flow's current one, under its slot.
    lists: Array
    state: Array
    reports: Array
    rows: Array


class SchemaExtractor(Extractor):
    schema = _SCHEMA
    row_type = row_type_of(schema, entry="i8", first_time="i8", last_time="i8")
    reports_packets = True

    def __init__(self) -> None:
        self._inspector = Inspector()
        self._is_scored = True
        queue = np.empty(0, FLOW), np.empty(0, self.row_type)
        self._tables = _Tables(np.zeros(MAX_FLOWS, _RECORD), empty_heads(1), np.zeros(1, _STATE), *queue)

    def build(self, step: Step) -> tuple[Array, Array]:
        """A record that its flow outlives has the report of the PACKET that began the next."""
        if (needed := MAX_HELD + len(step.events)) > len(self._tables.rows):
            reports, rows = (concatenate([old, np.zeros(needed, old.dtype)]) for old in self._tables[-2:])
            self._tables = self._tables._replace(reports=reports, rows=rows)
        findings = self._inspector.findings(step)
        count = _build(self._tables, step.data, step.packets, step.events, findings, step.clock, step.is_last)
        reports, rows = concatenate([self._tables.reports[:count]]), concatenate([self._tables.rows[:count]])
        if not self._is_scored:  # Addresses and labels go by a record's own times, and alerts by its flow's.
            reports["start"], reports["last"] = rows["first_time"], rows["last_time"]
        return reports, rows

    def skip_scoring(self) -> None:
        self._is_scored = False

    def table(self, rows: Array) -> pa.Table:
        return table_of(rows, self.schema, {})

    def is_exported(self, reports: Array) -> Array:
        return reports["event"] != Event.OPEN

    @property
    def overflows(self) -> dict[str, int]:
        return {**self._inspector.overflows, "blocks_closed_early": int(self._tables.state["closed_early"][0])}


@inline
def _close_block(tables: _Tables, clock: int) -> None:
    state = tables.state[0]
    size = state.block.size
    count_block(state.block)
    for member in range(size):
        record = tables.records[state.slots[member]]
        if record.entry == state.first_entry + member:  # Else the slot has gone on to another record.
            for kind in range(len(record.counts)):
                record.counts[kind] = state.block.counts[member, kind]
    for number in range(state.released, state.queued):
        report, row = tables.reports[number], tables.rows[number]
        report.clock, report.time = clock, clock - state.clock_offset
        if row.entry >= state.first_entry:
            write_counts(state.block.counts[row.entry - state.first_entry], row)
    state.first_entry, state.released = state.first_entry + size, state.queued


@inline
def _join_block(tables: _Tables, slot: int, clock: int) -> None:
    state, record = tables.state[0], tables.records[slot]
    remove_from_list(tables.records, tables.lists, _UNCOUNTED, slot)
    if not state.block.size:
        state.due = clock + BLOCK_WAIT
    record.entry, state.slots[state.block.size] = state.first_entry + state.block.size, slot
    add_to_block(state.block, record, np.int64(record.service), unsw_meter.span(record)[1] // SECOND)  # type: ignore[arg-type]
    if state.block.size == BLOCK_RECORDS:
        _close_block(tables, clock)


@inline
def _advance(tables: _Tables, clock: int) -> None:
    """Do what was due before `clock`, in order. Events at `clock` itself may still follow."""
    state = tables.state[0]
    while True:
        oldest = tables.lists[_UNCOUNTED]
        quiet_at = clock if oldest == NONE else min(tables.records[oldest].heard + QUIET_TIME, clock)
        if state.block.size and state.due < quiet_at:
            _close_block(tables, state.due)
        elif quiet_at < clock:
            _join_block(tables, np.int64(oldest), quiet_at)  # type: ignore[arg-type]
        else:
            return


@inline
def _describe(record: Row, flow: Row, found: Row, row: Row) -> None:
    unsw_meter.describe(record, flow, row)
    write_counts(record.counts, row)
    row.entry, (row.first_time, row.last_time) = record.entry, unsw_meter.span(record)
    row.proto, row.service = _PROTOCOL_CODES[flow.protocol], record.service
    row.trans_depth = found.requests - record.earlier_requests
    row.response_body_len = found.body_bytes - record.earlier_body_bytes
    row.ct_flw_http_mthd = row.trans_depth > 0
    row.is_ftp_login = row.ct_ftp_cmd = found.gave_password
    row.is_sm_ips_ports = is_to_itself(flow) and flow.protocol in (TCP, UDP)


@inline
def _report(tables: _Tables, flow: Row, found: Row) -> None:
    state, record = tables.state[0], tables.records[flow.slot]
    if record.entry == NONE and (flow.event != Event.OPEN or record.heard + QUIET_TIME <= flow.clock):
        _join_block(tables, np.int64(flow.slot), flow.clock)  # type: ignore[arg-type]
    tables.reports[state.queued] = flow
    _describe(record, flow, found, tables.rows[state.queued])
    is_free = state.queued == state.released and record.entry < state.first_entry
    state.queued += 1
    if is_free:
        state.released = state.queued
    elif state.queued - state.released == MAX_HELD:
        state.closed_early += 1
        _close_block(tables, flow.clock)


@inline
def _start_record(record: Row, packet: Row, found: Row) -> None:
    unsw_meter.start_record(record, packet)
    record.entry = NONE
    record.earlier_requests = 0 if packet.opens_flow else found.requests
    record.earlier_body_bytes = 0 if packet.opens_flow else found.body_bytes
    for kind in range(len(record.counts)):
        record.counts[kind] = 1  # Until it has joined a block, it stands alone.


@inline
def _take_packet(tables: _Tables, flow: Row, packet: Row, data: Array) -> None:
    record = tables.records[flow.slot]
    if record.entry == NONE:
        append_to_list(tables.records, tables.lists, _UNCOUNTED, flow.slot)
    record.heard = flow.clock
    unsw_meter.add_packet(record, packet, packet.end ^ flow.first_side, data)


@inline
def _follow(tables: _Tables, flow: Row, found: Row, packets: Array, data: Array) -> None:
    record = tables.records[flow.slot]
    record.service = _SERVICE_CODES[found.service]
    identify(record, flow)
    is_packet = flow.event == Event.PACKET
    goes_on = is_packet and not packets[flow.packets_before].opens_flow
    is_cut = goes_on and unsw_meter.needs_new_record(record, packets[flow.packets_before])
    if is_cut or flow.event == Event.OPEN or flow.event == Event.ENDED:
        _report(tables, flow, found)
    if is_packet:
        if is_cut or not goes_on:
            _start_record(record, packets[flow.packets_before], found)
        elif record.entry == NONE:
            remove_from_list(tables.records, tables.lists, _UNCOUNTED, flow.slot)
        _take_packet(tables, flow, packets[flow.packets_before], data)


@inline
def _drop_released(tables: _Tables) -> None:
    state = tables.state[0]
    if state.released:
        for number in range(state.queued - state.released):
            tables.reports[number] = tables.reports[state.released + number]
            tables.rows[number] = tables.rows[state.released + number]
        state.queued, state.released = state.queued - state.released, 0


@kernel
def _build(
    tables: _Tables, data: Array, packets: Array, events: Array, findings: Array, clock: int, is_last: bool
) -> int:
    """Returns how many reports at the head of the queue may leave. The next call drops them."""
    state = tables.state[0]
    _drop_released(tables)
    for number in range(len(events)):
        flow = events[number]
        _advance(tables, flow.clock)
        state.clock_offset = flow.clock - flow.time
        _follow(tables, flow, findings[number], packets, data)
    _advance(tables, clock)
    if is_last:
        _close_block(tables, clock)
    return state.released
