"""NSL-KDD's 19 window columns, as its rows show them.

Records enter in order of start, and each is part of its own windows:

- the time window holds the records of the last 2 seconds, 511 at most;
- the host window holds the last 255 records to the same destination. While it has fewer, its service columns
  also see the latest records of other destinations, one after another, up to 255 in all.

A window is a ring of short arrays, so that counting is a few vector operations. Positions only grow; the ring
index is the position modulo its size. The newest record of each host and service is marked, so counting marks
counts distinct values.
"""

from typing import NamedTuple

import numpy as np

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import NONE, Array, Row, inline, record_type
from nidsmon.flows.hosts import Hosts, add_host, find_host, forget_host, is_full, new_hosts, older_host, oldest_host
from nidsmon.flows.packets import DST, SRC
from nidsmon.schemas.connections import rate
from nidsmon.schemas.kdd_services import service_key

MAX_HOSTS = 1 << 15
_TIME_SPAN, _TIME_RECORDS, _HOST_RECORDS = 2 * SECOND, 511, 255
_TIME_RING, _HOST_RING = 512, 256
SYN_ERROR, REJ_ERROR, _NEWEST = 1, 2, 4  # The bits of a mark.
_ANY = NONE

_RECENT = record_type(
    first="i8",
    end="i8",
    hosts_forgotten="i8",
    time=("i8", _TIME_RING),
    pair=("i8", _TIME_RING),
    host=("i4", _TIME_RING),
    service=("i4", _TIME_RING),
    mark=("u1", _TIME_RING),
)
_HISTORY = record_type(
    first="i8", end="i8", service=("i4", _HOST_RING), source_port=("u2", _HOST_RING), mark=("u1", _HOST_RING)
)
PLACE_FIELDS = {"recent_position": "i8", "host_position": "i8", "host_slot": "i4"}  # Where a record's marks are.


class Windows(NamedTuple):
    recent: Array
    hosts: Hosts
    histories: Array


class _Tally(NamedTuple):
    records: int
    syn_errors: int
    rej_errors: int
    distinct: int


def new_windows() -> Windows:
    return Windows(np.zeros(1, _RECENT), new_hosts(MAX_HOSTS), np.zeros(MAX_HOSTS, _HISTORY))


@inline
def _spans(first: int, end: int, size: int) -> tuple[tuple[np.uint64, np.uint64], ...]:
    """The two runs of indices that hold these positions. Unsigned indices let the loops be vectorised."""
    start = first & (size - 1)
    stop = start + end - first
    return (np.uint64(start), np.uint64(min(stop, size))), (np.uint64(0), np.uint64(max(stop - size, 0)))


@inline
def _tally(keys: Array, key: int, marks: Array, first: int, end: int) -> _Tally:
    records = syn_errors = rej_errors = distinct = np.int16(0)  # Narrow sums make for wide vectors.
    for start, stop in _spans(first, end, len(keys)):
        for index in range(start, stop):
            matches = np.int16((np.int32(keys[index]) == np.int32(key)) | (key == _ANY))
            records = np.int16(records + matches)
            syn_errors = np.int16(syn_errors + (matches & marks[index] // SYN_ERROR))
            rej_errors = np.int16(rej_errors + (matches & marks[index] // REJ_ERROR))
            distinct = np.int16(distinct + (matches & marks[index] // _NEWEST))
    return _Tally(int(records), int(syn_errors), int(rej_errors), int(distinct))


@inline
def _supersede(keys: Array, key: int, marks: Array, first: int, end: int) -> int:
    """Take the mark of the newest from the records with this key, and count them."""
    records = np.int16(0)
    for start, stop in _spans(first, end, len(keys)):
        for index in range(start, stop):
            matches = np.int16(keys[index] == key)
            records = np.int16(records + matches)
            marks[index] &= ~(matches * _NEWEST)
    return int(records)


@inline
def _spread(tally: _Tally) -> int:
    return rate(tally.distinct, tally.records) if tally.distinct > 1 else 0


@inline
def _host_slot(row: Row) -> int:
    return np.int64(row.host_slot)  # type: ignore[return-value]


@inline
def _enter_time_window(recent: Row, flow: Row, errors: int, row: Row) -> None:
    host, service = _host_slot(row), service_key(flow)
    pair = host << 32 | service
    recent.first = max(recent.first, recent.end + 1 - _TIME_RECORDS)
    while recent.first < recent.end and recent.time[recent.first % _TIME_RING] < flow.opened - _TIME_SPAN:
        recent.first += 1
    same_pair = 1 + _supersede(recent.pair, pair, recent.mark, recent.first, recent.end)
    row.recent_position, index = recent.end, recent.end % _TIME_RING
    recent.time[index], recent.mark[index] = flow.opened, errors | _NEWEST
    recent.pair[index], recent.host[index], recent.service[index] = pair, host, service
    recent.end += 1

    to_host = _tally(recent.host, host, recent.mark, recent.first, recent.end)
    to_service = _tally(recent.service, service, recent.mark, recent.first, recent.end)
    row.count, row.srv_count = to_host.records, to_service.records
    row.serror_rate = rate(to_host.syn_errors, to_host.records)
    row.srv_serror_rate = rate(to_service.syn_errors, to_service.records)
    row.rerror_rate = rate(to_host.rej_errors, to_host.records)
    row.srv_rerror_rate = rate(to_service.rej_errors, to_service.records)
    row.same_srv_rate = rate(same_pair, to_host.records)
    row.diff_srv_rate, row.srv_diff_host_rate = _spread(to_host), _spread(to_service)


@inline
def _tally_service(windows: Windows, host: int, service: int) -> _Tally:
    """The service's records among the latest of this host, and then of the hosts used before it."""
    records = syn_errors = rej_errors = distinct = 0
    room = _HOST_RECORDS
    while room and host != NONE:
        history = windows.histories[host]
        taken = min(room, history.end - history.first)
        part = _tally(history.service, service, history.mark, history.end - taken, history.end)
        records, distinct = records + part.records, distinct + part.distinct
        syn_errors, rej_errors = syn_errors + part.syn_errors, rej_errors + part.rej_errors
        room -= taken
        host = older_host(windows.hosts, host)
    return _Tally(records, syn_errors, rej_errors, distinct)


@inline
def _enter_host_window(windows: Windows, flow: Row, errors: int, row: Row) -> None:
    history, service = windows.histories[row.host_slot], service_key(flow)
    source_port = 0 if flow.is_message else flow.port[SRC]
    history.first = max(history.first, history.end + 1 - _HOST_RECORDS)
    same_service = 1 + _supersede(history.service, service, history.mark, history.first, history.end)
    row.host_position, index = history.end, history.end % _HOST_RING
    history.service[index], history.source_port[index], history.mark[index] = service, source_port, errors | _NEWEST
    history.end += 1

    to_host = _tally(history.service, np.int64(_ANY), history.mark, history.first, history.end)  # type: ignore[arg-type]
    from_port = _tally(history.source_port, source_port, history.mark, history.first, history.end)
    to_service = _tally_service(windows, _host_slot(row), service)
    row.dst_host_count, row.dst_host_srv_count = to_host.records, to_service.records
    row.dst_host_same_srv_rate = rate(same_service, to_host.records)
    row.dst_host_same_src_port_rate = rate(from_port.records, to_host.records)
    row.dst_host_diff_srv_rate, row.dst_host_srv_diff_host_rate = _spread(to_host), _spread(to_service)
    row.dst_host_serror_rate = rate(to_host.syn_errors, to_host.records)
    row.dst_host_srv_serror_rate = rate(to_service.syn_errors, to_service.records)
    row.dst_host_rerror_rate = rate(to_host.rej_errors, to_host.records)
    row.dst_host_srv_rerror_rate = rate(to_service.rej_errors, to_service.records)


@inline
def _destination_slot(windows: Windows, flow: Row) -> int:
    slot = find_host(windows.hosts, flow.high[DST], flow.low[DST])
    if slot == NONE:
        if is_full(windows.hosts):
            forget_host(windows.hosts, oldest_host(windows.hosts))
            windows.recent[0].hosts_forgotten += 1
        slot = add_host(windows.hosts, flow.high[DST], flow.low[DST])
        windows.histories[slot].first = windows.histories[slot].end
    return slot


@inline
def enter(windows: Windows, flow: Row, errors: int, row: Row) -> None:
    """Add a record to the windows, and write its window columns and its place into `row`."""
    row.host_slot = _destination_slot(windows, flow)
    _enter_time_window(windows.recent[0], flow, errors, row)
    _enter_host_window(windows, flow, errors, row)


@inline
def _revise_mark(ring: Row, position: int, errors: int) -> None:
    if position >= ring.first:
        index = position % len(ring.mark)
        ring.mark[index] = ring.mark[index] & _NEWEST | errors


@inline
def revise(windows: Windows, row: Row, errors: int) -> None:
    """Let later records see an earlier one's new state. Its own columns stay as they were fixed."""
    _revise_mark(windows.recent[0], row.recent_position, errors)
    _revise_mark(windows.histories[row.host_slot], row.host_position, errors)
