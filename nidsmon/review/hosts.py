"""What each of the most recently active hosts has done."""

from typing import Any, NamedTuple

import numpy as np

from nidsmon.compiled import Array, Row, inline, kernel, record_type
from nidsmon.flows.addresses import address_column
from nidsmon.flows.packets import DST, SRC
from nidsmon.flows.tracker import MAX_FLOWS
from nidsmon.review.order import address_order
from nidsmon.review.recent import RecentHosts, is_new_pair, new_pairs, new_recent_hosts, recall

MAX_HOSTS = 1 << 16
_MAX_PAIRS = 1 << 18

_HOST = record_type(
    high="1i8",  # As the one end of a flow, so that it is written out like one.
    low="1i8",
    ip_version="u1",
    serial="i8",
    first_seen="i8",
    last_seen="i8",
    flows="i8",
    peers="i8",
    sent="i8",
    received="i8",
    worst="f8",  # In thresholds.
)
_COUNTED = record_type(owner="i8", ip_bytes="2i8")  # The owner is the flow's id plus 1.


class _Tables(NamedTuple):
    recent: RecentHosts
    hosts: Array
    pairs: Array
    counted: Array
    serials: Array


class HostStore:
    def __init__(self) -> None:
        self.hosts = np.zeros(MAX_HOSTS, _HOST)
        counted, serials = np.zeros(MAX_FLOWS, _COUNTED), np.zeros(1, np.int64)
        self._tables = _Tables(new_recent_hosts(MAX_HOSTS), self.hosts, new_pairs(_MAX_PAIRS), counted, serials)

    def add(self, reports: Array, ratios: Array, is_crowd: Array) -> None:
        """A record's score goes to its sender, or to its target if it is one of a crowd's."""
        _add(self._tables, reports, ratios, is_crowd)

    def __len__(self) -> int:
        return int(self._tables.recent.keys.state["touched"][0])

    def ordered(self, key: str, descending: bool) -> Array:
        hosts = self.hosts[: len(self)]
        is_address = key == "address"
        order = (
            address_order(hosts["high"][:, 0].copy(), hosts["low"][:, 0].copy()) if is_address else hosts[key].argsort()
        )
        return order[::-1] if descending else order

    def described(self, places: Array) -> list[dict[str, Any]]:
        hosts = self.hosts.take(places)
        fields = [dict(zip(_HOST.names or (), host, strict=True)) for host in hosts.tolist()]
        return [row | {"address": text} for row, text in zip(fields, address_column(hosts, 0).to_pylist(), strict=True)]


@inline
def _host(tables: _Tables, flow: Row, side: int) -> Row:
    slot, is_new = recall(tables.recent, flow.high[side], flow.low[side])
    host = tables.hosts[slot]
    if is_new:
        tables.serials[0] += 1
        host.high[0], host.low[0], host.ip_version = flow.high[side], flow.low[side], flow.ip_version
        host.serial, host.first_seen = tables.serials[0], flow.start
        host.last_seen = host.flows = host.peers = host.sent = host.received = host.worst = 0
    return host


@inline
def _count(host: Row, flow: Row, counted: Row, side: int, is_new: bool) -> None:
    host.first_seen, host.last_seen = min(host.first_seen, flow.start), max(host.last_seen, flow.last)
    host.sent += flow.ip_bytes[side] - counted.ip_bytes[side]
    host.received += flow.ip_bytes[1 - side] - counted.ip_bytes[1 - side]
    host.flows += is_new


@kernel
def _add(tables: _Tables, reports: Array, ratios: Array, is_crowd: Array) -> None:
    for number in range(len(reports)):
        flow, counted = reports[number], tables.counted[reports[number].flow_slot]
        if flow.is_message:
            host = _host(tables, flow, np.int64(is_crowd[number]))  # type: ignore[arg-type]
            host.worst = max(host.worst, ratios[number])
            continue
        is_new = counted.owner != flow.id + 1
        if is_new:
            counted.owner, counted.ip_bytes[SRC], counted.ip_bytes[DST] = flow.id + 1, 0, 0
        source, target = _host(tables, flow, SRC), _host(tables, flow, DST)
        _count(source, flow, counted, SRC, is_new)
        _count(target, flow, counted, DST, is_new)
        if is_new and is_new_pair(tables.pairs, source.serial, target.serial):
            source.peers += 1
            target.peers += source.serial != target.serial
        blamed = target if is_crowd[number] ^ (flow.packets[SRC] == 0) else source
        blamed.worst = max(blamed.worst, ratios[number])
        counted.ip_bytes[SRC], counted.ip_bytes[DST] = flow.ip_bytes[SRC], flow.ip_bytes[DST]
