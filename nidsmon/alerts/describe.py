"""An incident's case as an alert."""

import hashlib
from dataclasses import replace

from nidsmon.alerts.alert import Alert, Example, Totals
from nidsmon.alerts.community_id import community_id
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


def new_alert(incident: Incident, reasons: list[Reason], threshold: float, clock: int) -> Alert:
    """`clock` is how far the traffic has got: an incident at the end of a capture opens before it is due."""
    case, example = incident.case, _example(incident.flow)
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


def _example(flows: Array) -> Example:
    row = flow_table(flows).to_pylist()[0]
    source, destination = (row["src_ip"], row["src_port"]), (row["dst_ip"], row["dst_port"])
    name = community_id(int(flows["protocol"][0]), source, destination, flows["one_way"][0])
    return Example(*source, *destination, row["protocol"], name)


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
