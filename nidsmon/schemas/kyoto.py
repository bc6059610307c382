"""Flows to Kyoto 2006+'s records: one for each connection, as Bro sees them.

The table has only TCP, UDP and ICMP. Other flows get a record for scoring, with empty windows, but it is not exported.
"""

import numpy as np
import pyarrow as pa

from nidsmon.capture.frames import MICROSECOND, SECOND
from nidsmon.compiled import Array, Row, inline, kernel
from nidsmon.flows.flow import Event, State
from nidsmon.flows.packets import ICMP, ICMPV6, TCP, UDP
from nidsmon.flows.tracker import MAX_FLOWS
from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.connections import extent, reported_state, row_type_of, table_of
from nidsmon.schemas.extractor import Extractor, Step, reports_among
from nidsmon.schemas.kyoto_windows import PLACE_FIELDS, Windows, enter, new_windows, revise
from nidsmon.schemas.payload import Inspector
from nidsmon.schemas.payload_session import Service, service_codes

_SCHEMA = load_schema("kyoto")
_SERVICES = list(_SCHEMA.columns["service"].vocabulary)
_SERVICE_CODES = service_codes(_SERVICES, {Service.SMTP_SSL: "smtp,ssl"})
_FLAG_OF_STATE = np.array([_SCHEMA.columns["flag"].vocabulary.index(state.name) for state in State], np.uint8)

_PROTOCOLS = [*_SCHEMA.columns["protocol"].vocabulary, "other"]
_OTHER_PROTOCOL = _PROTOCOLS.index("other")
_PROTOCOL_CODES = np.full(256, _OTHER_PROTOCOL, np.uint8)
_PROTOCOL_CODES[[TCP, UDP, ICMP, ICMPV6]] = [_PROTOCOLS.index(name) for name in ("tcp", "udp", "icmp", "icmp")]


class SchemaExtractor(Extractor):
    schema = _SCHEMA
    row_type = row_type_of(schema, **PLACE_FIELDS)

    def __init__(self) -> None:
        self._inspector = Inspector()
        self._windows = new_windows(len(_SERVICES))
        self._held = np.zeros(MAX_FLOWS, self.row_type)  # Each flow's window columns, under its slot, until it ends.

    def build(self, step: Step) -> tuple[Array, Array]:
        return reports_among(step.events), self.rows(step.events, self._inspector.findings(step)["service"])

    def rows(self, events: Array, services: Array) -> Array:
        """A row for each report among the events, given the service of each event's flow."""
        rows = np.zeros(np.count_nonzero(events["event"] >= Event.OPEN), self.row_type)
        _build(self._windows, self._held, events, _SERVICE_CODES[services], rows)
        return rows

    def table(self, rows: Array) -> pa.Table:
        return table_of(rows, self.schema, {"protocol": _PROTOCOLS})

    def is_exported(self, reports: Array) -> Array:
        return (_PROTOCOL_CODES[reports["protocol"]] != _OTHER_PROTOCOL) & (reports["event"] == Event.ENDED)

    @property
    def overflows(self) -> dict[str, int]:
        return {**self._inspector.overflows, "window_hosts_forgotten": int(self._windows.hosts.state["forgotten"][0])}


@inline
def _describe(flow: Row, row: Row) -> None:
    duration, row.source_bytes, row.destination_bytes = extent(flow)
    row.duration = duration // MICROSECOND / (SECOND // MICROSECOND)
    row.flag, row.protocol = _FLAG_OF_STATE[reported_state(flow)], _PROTOCOL_CODES[flow.protocol]


@kernel
def _build(windows: Windows, held: Array, events: Array, services: Array, rows: Array) -> None:
    count = 0
    for number in range(len(events)):
        flow = events[number]
        is_in_table = _PROTOCOL_CODES[flow.protocol] != _OTHER_PROTOCOL
        if is_in_table and flow.event == Event.SETTLED:
            enter(windows, flow, services[number], held[flow.slot])
        elif is_in_table:
            revise(windows, flow, services[number], held[flow.slot])
        if flow.event >= Event.OPEN:
            if is_in_table:
                rows[count] = held[flow.slot]
            _describe(flow, rows[count])
            count += 1
