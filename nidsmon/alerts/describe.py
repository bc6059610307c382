"""An incident's case as an alert."""

import hashlib
from dataclasses import replace

from nidsmon.alerts.alert import Alert, Example, Totals
from nidsmon.alerts.flow_names import community_ids, flow_ids
from nidsmon.alerts.incidents import Incident
from nidsmon.alerts.titles import classify, title
from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array, Row
from nidsmon.flows.packets import DST, SRC
from nidsmon.schemas.flow import flow_table
from nidsmon.scoring.model import Reason

_HIGH_RATIO, _MEDIUM_RATIO = 32, 8
_ID_BYTES = 5
_PORT_BITS = 0xFFFF


def new_alert(incident: Incident, example: Example, reasons: list[Reason], threshold: float, clock: int) -> Alert:
    """`clock` is how far the traffic has got: an incident at the end of a capture opens before it is due."""
    case = incident.case
    time = (min(int(case["due"]), clock) - int(case["clock_offset"])) / SECOND
    # The same in every replay, and unlike those of other runs in the same log.
    name = hashlib.shake_128(f"{example.community_id} {case['first']} {case['serial']}".encode()).hexdigest(_ID_BYTES)
    source = example.src_ip if case["side"] == SRC else None
    target = example.dst_ip if case["names_peer"] or case["side"] == DST else None
    port = int(case["service"]) & _PORT_BITS if case["names_service"] else None
    blank = Alert(
        name,
        time,
        "",
        "",
        0,
        source,
        target,
        port,
        0,
        threshold,
        _totals(case),
        tuple(reasons),
        example,
        int(case["serial"]),
    )
    return brought_up_to_date(blank, incident)


def brought_up_to_date(alert: Alert, incident: Incident) -> Alert:
    totals, ratio = _totals(incident.case), float(incident.case["peak_ratio"])
    kind = classify(totals, alert.example, incident.case["is_probe"], alert.reasons[0].column)
    words = title(kind, totals, alert.example, alert.target, alert.port)
    severity = 1 if ratio >= _HIGH_RATIO else 2 if ratio >= _MEDIUM_RATIO else 3
    return replace(alert, kind=kind, title=words, severity=severity, score=ratio * alert.threshold, totals=totals)


def examples_of(flows: Array) -> list[Example]:
    columns = flow_table(flows).select(["src_ip", "src_port", "dst_ip", "dst_port", "protocol"]).to_pydict()
    return list(map(Example, *columns.values(), community_ids(flows), flow_ids(flows).tolist(), strict=True))


def _totals(case: Row) -> Totals:
    peers, by_source = int(case["peers"]), case["side"] == SRC
    return Totals(
        first=int(case["first"]) / SECOND,
        last=int(case["last"]) / SECOND,
        flows=int(case["flows"]),
        sources=1 if by_source else peers,
        targets=peers if by_source else 1,
        ports=int(case["services"]),
        refused=int(case["refused"]),
        unanswered=int(case["unanswered"]),
        packets_sent=int(case["packets"]),
        bytes_sent=int(case["bytes"][SRC]),
        bytes_received=int(case["bytes"][DST]),
    )
