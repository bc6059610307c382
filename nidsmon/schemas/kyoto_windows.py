"""Kyoto 2006+'s nine window columns, as its rows show them.

Records enter in order of start, and a window holds earlier records only:

- the time window: those that started at most 2 s before, in whole seconds. Of one destination's, the last 100;
- the port window: the last 100 to the same destination port, on any host.
"""

from typing import NamedTuple

import numpy as np

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array, Row, inline, record_type
from nidsmon.compiled.links import mix
from nidsmon.flows.flow import State
from nidsmon.flows.hosts import Hosts, find_or_add, new_hosts
from nidsmon.flows.packets import DST, SRC
from nidsmon.flows.traits import address_key
from nidsmon.schemas.connections import rate

MAX_HOSTS = 1 << 15
_RECORDS, _SECONDS = 100, 3  # The current second, and the two before it.

# In a ring, the record at a position is at that position modulo the size. Positions only grow.
_RING_FIELDS = {"end": "i8", "service": ("u1", _RECORDS), "unanswered": ("u1", _RECORDS)}
_HOST_RING = record_type(first="i8", second=("i8", _RECORDS), **_RING_FIELDS)
_PORT_RING = record_type(host=("i8", _RECORDS), pair=("i8", _RECORDS), source_port=("u2", _RECORDS), **_RING_FIELDS)
_SECOND_TOTALS = record_type(second="i8", records="i8", unanswered="i8")
# Where a record is in the windows, and as what.
PLACE_FIELDS = {"host_position": "i8", "port_position": "i8", "host_slot": "i4", "port": "u2", "unanswered": "u1"}


class Windows(NamedTuple):
    hosts: Hosts
    by_host: Array
    by_port: Array
    by_service: Array


def new_windows(services: int) -> Windows:
    rings = np.zeros(MAX_HOSTS, _HOST_RING), np.zeros(1 << 16, _PORT_RING)
    return Windows(new_hosts(MAX_HOSTS), *rings, np.zeros((services, _SECONDS), _SECOND_TOTALS))


@inline
def _read_host(ring: Row, second: int, row: Row) -> None:
    ring.first = max(ring.first, ring.end - _RECORDS)
    while ring.first < ring.end and ring.second[ring.first % _RECORDS] <= second - _SECONDS:
        ring.first += 1
    same_service = unanswered = 0
    index = ring.first % _RECORDS
    row.count = ring.end - ring.first
    for _ in range(row.count):
        same_service += ring.service[index] == row.service
        unanswered += ring.unanswered[index]
        index = index + 1 if index + 1 < _RECORDS else 0
    row.same_srv_rate, row.serror_rate = rate(same_service, row.count), rate(unanswered, row.count)


@inline
def _read_service(seconds: Array, second: int, row: Row) -> None:
    records = unanswered = 0
    for index in range(_SECONDS):
        if seconds[index].second > second - _SECONDS:
            records, unanswered = records + seconds[index].records, unanswered + seconds[index].unanswered
    row.srv_serror_rate = rate(unanswered, records)


@inline
def _read_port(ring: Row, host: int, pair: int, source_port: int, row: Row) -> None:
    of_pair = from_port = pair_unanswered = of_service = service_unanswered = 0
    for index in range(np.uint64(min(ring.end, _RECORDS))):  # Unsigned and without branches, so that it is vectorised.
        is_pair = ring.pair[index] == pair
        is_service = (ring.host[index] == host) & (ring.service[index] == row.service)
        of_pair += is_pair
        from_port += is_pair & (ring.source_port[index] == source_port)
        pair_unanswered += is_pair & (ring.unanswered[index] != 0)
        of_service += is_service
        service_unanswered += is_service & (ring.unanswered[index] != 0)
    row.dst_host_count, row.dst_host_srv_count = of_pair, of_service
    row.dst_host_same_src_port_rate = rate(from_port, of_pair)
    row.dst_host_serror_rate = rate(pair_unanswered, of_pair)
    row.dst_host_srv_serror_rate = rate(service_unanswered, of_service)


@inline
def _mark_ring(ring: Row, position: int, row: Row) -> None:
    if position >= ring.end - _RECORDS:
        ring.service[position % _RECORDS], ring.unanswered[position % _RECORDS] = row.service, row.unanswered


@inline
def _count_service(windows: Windows, second: int, row: Row, change: int) -> None:
    totals = windows.by_service[row.service, second % _SECONDS]
    if totals.second < second:
        totals.second, totals.records, totals.unanswered = second, 0, 0
    if totals.second == second:
        totals.records += change
        totals.unanswered += change * row.unanswered


@inline
def _mark(windows: Windows, flow: Row, row: Row) -> None:
    row.unanswered = flow.state == State.S0
    _mark_ring(windows.by_host[row.host_slot], row.host_position, row)
    _mark_ring(windows.by_port[row.port], row.port_position, row)
    _count_service(windows, flow.opened // SECOND, row, 1)


@inline
def enter(windows: Windows, flow: Row, service: int, row: Row) -> None:
    """Write a record's window columns and its place into `row`, and add it to the windows."""
    second, host = flow.opened // SECOND, address_key(flow, DST)
    pair = mix(mix(0, host), address_key(flow, SRC))
    row.host_slot, is_new = find_or_add(windows.hosts, flow.high[DST], flow.low[DST])
    row.service, row.port = service, flow.port[DST]
    to_host, to_port = windows.by_host[row.host_slot], windows.by_port[row.port]
    if is_new:
        to_host.first = to_host.end
    _read_host(to_host, second, row)
    _read_service(windows.by_service[service], second, row)
    _read_port(to_port, host, pair, flow.port[SRC], row)

    row.host_position, row.port_position, index = to_host.end, to_port.end, to_port.end % _RECORDS
    to_host.second[to_host.end % _RECORDS] = second
    to_port.host[index], to_port.pair[index], to_port.source_port[index] = host, pair, flow.port[SRC]
    to_host.end += 1
    to_port.end += 1
    _mark(windows, flow, row)


@inline
def revise(windows: Windows, flow: Row, service: int, row: Row) -> None:
    """Let later records see an earlier one's new state and service. Its own columns stay as they were fixed."""
    if service != row.service or row.unanswered != (flow.state == State.S0):
        _count_service(windows, flow.opened // SECOND, row, -1)
        row.service = service
        _mark(windows, flow, row)
