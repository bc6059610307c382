"""Flows to `behavior` records: NSL-KDD's wire columns, and what the flow's source and target have been doing.

There is one record for each flow, ICMP included. Nothing in it grows with the flow's age: the last record of a
long flow gives its mean over one report interval.
"""

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array, Row, inline, kernel
from nidsmon.compiled.links import mix
from nidsmon.flows.flow import REPORT_INTERVAL, SETTLE_DELAY, Ending, Event
from nidsmon.flows.packets import DST, SRC, TCP, UDP
from nidsmon.flows.policy import Timer
from nidsmon.flows.traits import (
    address_key,
    has_failed,
    is_icmp,
    is_outbound,
    is_ping,
    is_probe,
    is_to_group,
    turn_if_unasked,
)
from nidsmon.schemas import nsl_kdd
from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.connections import row_type_of
from nidsmon.schemas.extractor import Step
from nidsmon.schemas.fading import Counters, add, add_distinct, fading, gaps, new_counters
from nidsmon.schemas.kdd_services import service_key
from nidsmon.schemas.kdd_windows import PLACE_FIELDS, Windows

_MINUTE = 60 * SECOND
_PORTS_PROBED = fading(30 * _MINUTE)
_HOSTS_PROBED = fading(10 * _MINUTE)
_HOSTS_FAILED = fading(10 * _MINUTE)
_TARGET_FAILURES = fading(5 * SECOND)
_REPEATS = fading(_MINUTE)
_STEADY_REPEATS = fading(10 * _MINUTE)
_LOGINS = fading(2 * _MINUTE)
_LOGINS_HOUR = fading(60 * _MINUTE)
_STALLED = fading(_MINUTE)
_PING_SIZES = fading(10 * _MINUTE)
_UPLOADED = fading(10 * _MINUTE)
_LONG_LOOKUPS = fading(10 * _MINUTE)

_FIRST_TRACEROUTE_PORT, _LAST_TRACEROUTE_PORT = 33434, 33534
_LOGIN_PORTS = (21, 22, 23, 513, 2222, 3389, 5900)  # Not mail or databases: their clients log in all the time.
_SHORT_LOGIN_BYTES = 16_000  # A key exchange and a few prompts.
_PING_HEADERS = 28
_SHORTEST_STEADY_GAP, _STEADY_SPREAD = SECOND, 0.25


class SchemaExtractor(nsl_kdd.WireExtractor):
    schema = load_schema("behavior")
    row_type = row_type_of(schema, **PLACE_FIELDS)

    def __init__(self) -> None:
        super().__init__()
        self._counters = new_counters()

    def _fill(self, step: Step, rows: Array) -> None:
        _build(self._windows, self._counters, self._held, step.events, rows)

    @property
    def overflows(self) -> dict[str, int]:
        return {**super().overflows, "counters_forgotten": int(self._counters.keys.state["forgotten"][0])}


@inline
def _pair_key(flow: Row) -> int:
    return mix(mix(0, address_key(flow, SRC)), address_key(flow, DST))


@inline
def _is_traceroute(flow: Row) -> bool:
    return flow.protocol == UDP and _FIRST_TRACEROUTE_PORT <= flow.port[DST] <= _LAST_TRACEROUTE_PORT


@inline
def _count_probes(counters: Counters, flow: Row, row: Row) -> None:
    """Replies that come late, or whose requests were missed, go to many ports. They can be a flood, but no scan."""
    row.ports_probed = row.hosts_probed = row.hosts_failed = row.target_failures = 0
    is_unasked = flow.packets[SRC] == 0
    turn_if_unasked(flow)
    if not is_probe(flow) or flow.one_way or is_to_group(flow) or _is_traceroute(flow):
        return
    source, target, service = address_key(flow, SRC), address_key(flow, DST), service_key(flow)
    if has_failed(flow):
        row.target_failures = add(counters, _TARGET_FAILURES, target, flow.opened, 1.0)
    if is_unasked:
        return
    row.ports_probed = add_distinct(counters, _PORTS_PROBED, _pair_key(flow), flow.opened, service)
    row.hosts_probed = add_distinct(counters, _HOSTS_PROBED, mix(source, service), flow.opened, target)
    if has_failed(flow):
        row.hosts_failed = add_distinct(counters, _HOSTS_FAILED, mix(source, service), flow.opened, target)


@inline
def _count_sessions(counters: Counters, flow: Row, row: Row) -> None:
    row.repeats = row.logins = row.logins_hour = row.stalled = row.steady_repeats = 0
    if flow.protocol != TCP or flow.packets[DST] == 0 or not flow.confirmed:
        return
    key = mix(_pair_key(flow), service_key(flow))
    row.repeats = add(counters, _REPEATS, key, flow.opened, 1.0)
    if flow.port[DST] in _LOGIN_PORTS and flow.bytes[SRC] and flow.bytes[SRC] + flow.bytes[DST] <= _SHORT_LOGIN_BYTES:
        row.logins = add(counters, _LOGINS, key, flow.opened, 1.0)
        row.logins_hour = add(counters, _LOGINS_HOUR, key, flow.opened, 1.0)
    if flow.began_with_syn and flow.bytes[DST] == 0 and flow.timer == Timer.IDLE and flow.ending == Ending.NOT_YET:
        row.stalled = add(counters, _STALLED, key, flow.opened, 1.0)
    gap, earlier_gap = gaps(counters, _STEADY_REPEATS, key, flow.opened)
    if gap >= _SHORTEST_STEADY_GAP and abs(gap - earlier_gap) <= _STEADY_SPREAD * gap:
        row.steady_repeats = add(counters, _STEADY_REPEATS, key, flow.opened, 1.0)


@inline
def _bound_totals(flow: Row, row: Row) -> None:
    if flow.event == Event.ENDED:
        length = max(flow.last - flow.start, 1)
        share = min(REPORT_INTERVAL / length, 1)
        row.duration = min(length, REPORT_INTERVAL) // SECOND
        row.src_bytes, row.dst_bytes = round(flow.bytes[SRC] * share), round(flow.bytes[DST] * share)


@inline
def _measure_volumes(counters: Counters, flow: Row, row: Row) -> None:
    sent, received = flow.bytes[SRC] - flow.reported_bytes[SRC], flow.bytes[DST] - flow.reported_bytes[DST]
    packets = flow.packets[SRC] + flow.packets[DST] - flow.reported_packets
    is_one_way = flow.packets[DST] == 0 and not flow.one_way and not is_to_group(flow) and is_probe(flow)
    span = max(flow.last - flow.reported_last, SETTLE_DELAY)
    row.unanswered_rate = packets * SECOND // span if is_one_way else 0
    row.ping_bytes = sent + _PING_HEADERS * packets if is_ping(flow) else 0
    is_upload = sent > received and is_outbound(flow)
    row.uploaded = add(counters, _UPLOADED, _pair_key(flow), flow.clock, float(sent - received)) if is_upload else 0


@inline
def _measure_contents(counters: Counters, flow: Row, row: Row) -> None:
    row.dns_label_length, row.long_lookups, row.ping_sizes = flow.longest_label, 0, 0
    if flow.long_lookups:
        row.long_lookups = add(counters, _LONG_LOOKUPS, address_key(flow, SRC), flow.clock, float(flow.long_lookups))
    if flow.size_changes and is_ping(flow):
        row.ping_sizes = add(counters, _PING_SIZES, _pair_key(flow), flow.clock, float(flow.size_changes))


@kernel
def _build(windows: Windows, counters: Counters, held: Array, events: Array, rows: Array) -> None:
    count = 0
    for number in range(len(events)):
        flow, own = events[number], held[events[number].slot]
        flow.is_message = is_icmp(flow)  # It enters NSL-KDD's windows as its first message would.
        nsl_kdd.follow(windows, flow, own)
        if flow.event == Event.SETTLED:
            _count_probes(counters, flow, own)
            _count_sessions(counters, flow, own)
        elif flow.event >= Event.OPEN:
            rows[count] = own
            nsl_kdd.describe(flow, rows[count])
            _bound_totals(flow, rows[count])
            turn_if_unasked(flow)
            _measure_volumes(counters, flow, rows[count])
            _measure_contents(counters, flow, rows[count])
            count += 1
