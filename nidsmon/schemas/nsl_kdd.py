"""Flows to NSL-KDD's records: one for each TCP connection, UDP exchange and ICMP message.

The table has no other protocols. Their flows get a record for scoring, as if alone on the network, but it is not
exported.
"""

import numpy as np
import pyarrow as pa

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array, Row, inline, kernel
from nidsmon.flows.flow import Event, State
from nidsmon.flows.packets import ICMP, ICMP_HEADER, ICMPV6, SRC, TCP, UDP
from nidsmon.flows.tracker import MAX_FLOWS
from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.connections import extent, is_to_itself, reported_state, row_type_of, state_so_far, table_of
from nidsmon.schemas.extractor import Extractor, Step, reports_among
from nidsmon.schemas.kdd_contents import add_contents
from nidsmon.schemas.kdd_services import SERVICES, service_code
from nidsmon.schemas.kdd_windows import PLACE_FIELDS, REJ_ERROR, SYN_ERROR, Windows, enter, new_windows, revise
from nidsmon.schemas.payload import Inspector
from nidsmon.schemas.payload_session import FINDINGS

_SCHEMA = load_schema("nsl-kdd")
_PROTOCOLS = [*_SCHEMA.columns["protocol_type"].vocabulary, "other"]
_FLAGS = _SCHEMA.columns["flag"].vocabulary
_TCP, _UDP, _ICMP, _OTHER_PROTOCOL = (_PROTOCOLS.index(name) for name in ("tcp", "udp", "icmp", "other"))
_NO_LOGIN_SERVICES = tuple(SERVICES.index(name) for name in ("finger", "time", "domain"))

_FLAG_OF_STATE = np.array([_FLAGS.index(state.name if state.name in _FLAGS else "OTH") for state in State], np.uint8)
_ERRORS_OF_STATE = np.zeros(len(State), np.uint8)
_ERRORS_OF_STATE[[State.S0, State.S1, State.S2, State.S3, State.SH]] = SYN_ERROR
_ERRORS_OF_STATE[[State.REJ, State.RSTO, State.RSTR, State.RSTOS0]] = REJ_ERROR


class WireExtractor(Extractor):
    """What `behavior` shares: the columns that need no payload."""

    def __init__(self) -> None:
        self._windows = new_windows()
        self._held = np.zeros(MAX_FLOWS, self.row_type)  # Each flow's window columns, under its slot, until it ends.

    def build(self, step: Step) -> tuple[Array, Array]:
        reports = reports_among(step.events)
        rows = np.zeros(len(reports), self.row_type)
        self._fill(step, rows)
        return reports, rows

    def _fill(self, step: Step, rows: Array) -> None:
        raise NotImplementedError

    def table(self, rows: Array) -> pa.Table:
        return table_of(rows, self.schema, {"protocol_type": _PROTOCOLS})

    @property
    def overflows(self) -> dict[str, int]:
        return {"window_hosts_forgotten": int(self._windows.recent["hosts_forgotten"][0])}


class SchemaExtractor(WireExtractor):
    schema = _SCHEMA
    row_type = row_type_of(schema, **PLACE_FIELDS)
    counts_messages = True

    def __init__(self) -> None:
        super().__init__()
        self._inspector = Inspector()
        self._reported, self._nothing = np.zeros(MAX_FLOWS, FINDINGS), np.zeros(1, FINDINGS)[0]

    def _fill(self, step: Step, rows: Array) -> None:
        _build(self._windows, self._held, step.events, rows)
        add_contents(step.events, self._inspector.findings(step), self._reported, self._nothing, rows)

    def is_scored(self, reports: Array) -> Array:
        return reports["is_message"] | ((reports["protocol"] != ICMP) & (reports["protocol"] != ICMPV6))

    def is_exported(self, reports: Array) -> Array:
        in_table = reports["is_message"] | (reports["protocol"] == TCP) | (reports["protocol"] == UDP)
        return in_table & (reports["event"] == Event.ENDED)

    @property
    def overflows(self) -> dict[str, int]:
        return {**super().overflows, **self._inspector.overflows}


@inline
def _protocol_code(flow: Row) -> int:
    if flow.protocol == TCP or flow.protocol == UDP:
        return _TCP if flow.protocol == TCP else _UDP
    return _ICMP if flow.is_message else _OTHER_PROTOCOL


@inline
def _stand_alone(row: Row) -> None:
    row.count = row.srv_count = row.dst_host_count = row.dst_host_srv_count = 1
    row.same_srv_rate = row.dst_host_same_srv_rate = row.dst_host_same_src_port_rate = 100
    row.diff_srv_rate = row.srv_diff_host_rate = row.dst_host_diff_srv_rate = row.dst_host_srv_diff_host_rate = 0
    row.serror_rate = row.srv_serror_rate = row.dst_host_serror_rate = row.dst_host_srv_serror_rate = 0
    row.rerror_rate = row.srv_rerror_rate = row.dst_host_rerror_rate = row.dst_host_srv_rerror_rate = 0


@inline
def describe(flow: Row, row: Row) -> None:
    """Fill in the columns that need no window and no payload."""
    row.protocol_type, row.service = _protocol_code(flow), service_code(flow)
    duration, row.src_bytes, row.dst_bytes = extent(flow)
    row.duration = duration // SECOND
    if flow.event != Event.OPEN:
        row.urgent, row.wrong_fragment = flow.urgent, flow.wrong_fragments
        if flow.is_message:
            row.duration, row.src_bytes = 0, row.src_bytes + ICMP_HEADER
    row.flag = _FLAG_OF_STATE[reported_state(flow) if flow.protocol == TCP else State.SF.value]
    row.land = is_to_itself(flow) and row.protocol_type in (_TCP, _UDP)
    row.logged_in = flow.protocol == TCP and flow.bytes[SRC] > 0 and row.service not in _NO_LOGIN_SERVICES


@inline
def follow(windows: Windows, flow: Row, held: Row) -> None:
    """Keep the windows up with an event. When the flow settles, its window columns go into `held`."""
    errors = _ERRORS_OF_STATE[state_so_far(flow) if flow.protocol == TCP else State.SF.value]
    if _protocol_code(flow) == _OTHER_PROTOCOL:
        _stand_alone(held)
    elif flow.event == Event.SETTLED:
        enter(windows, flow, errors, held)
    elif flow.protocol == TCP:
        revise(windows, held, errors)


@kernel
def _build(windows: Windows, held: Array, events: Array, rows: Array) -> None:
    count = 0
    for number in range(len(events)):
        flow = events[number]
        follow(windows, flow, held[flow.slot])
        if flow.event >= Event.OPEN:
            rows[count] = held[flow.slot]
            describe(flow, rows[count])
            count += 1
