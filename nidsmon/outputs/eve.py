"""Alerts as Suricata EVE events."""

from dataclasses import asdict
from typing import Any

from nidsmon.alerts.alert import Alert
from nidsmon.alerts.kinds import KINDS
from nidsmon.wording import local_time

_FIRST_SIGNATURE_ID = 1_900_000  # In the range that is set aside for local rules.


def alert_event(alert: Alert) -> dict[str, Any]:
    event = _event(alert, "alert", alert.time)
    event["alert"] = {
        "action": "allowed",
        "gid": 1,
        "signature_id": _FIRST_SIGNATURE_ID + KINDS.index(alert.kind),
        "rev": 1,
        "signature": alert.title,
        "category": alert.kind,
        "severity": alert.severity,
    }
    event["nidsmon"]["reasons"] = [asdict(reason) for reason in alert.reasons]
    return event


def end_event(alert: Alert) -> dict[str, Any]:
    event = _event(alert, "incident_end", max(alert.time, alert.totals.last))
    event["nidsmon"] |= {"title": alert.title, "severity": alert.severity}
    return event


def _event(alert: Alert, event_type: str, time: float) -> dict[str, Any]:
    flow = alert.example
    ports = {"src_port": flow.src_port, "dest_port": flow.dst_port} if flow.protocol in ("tcp", "udp") else {}
    details = {name: getattr(alert, name) for name in ("id", "kind", "source", "target", "port", "score", "threshold")}
    times = {"first": _timestamp(alert.totals.first), "last": _timestamp(alert.totals.last)}
    return {
        "timestamp": _timestamp(time),
        "event_type": event_type,
        "src_ip": flow.src_ip,
        "dest_ip": flow.dst_ip,
        **({"icmp_type": flow.src_port} if flow.protocol == "icmp" else ports),
        "proto": flow.protocol.upper(),
        "community_id": flow.community_id,
        "nidsmon": details | asdict(alert.totals) | times,
    }


def _timestamp(seconds: float) -> str:
    return local_time(seconds).strftime("%Y-%m-%dT%H:%M:%S.%f%z")
