"""Alerts, flows and counts as Suricata EVE events."""

import json
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidsmon.alerts.alert import Alert
from nidsmon.alerts.flow_names import community_ids, flow_ids
from nidsmon.alerts.kinds import KINDS
from nidsmon.capture.frames import MICROSECOND, SECOND
from nidsmon.compiled import Array
from nidsmon.flows.flow import Ending
from nidsmon.flows.packets import DST, ICMP, ICMPV6, SRC, TCP, UDP
from nidsmon.flows.policy import Timer
from nidsmon.schemas.flow import flow_table
from nidsmon.wording import local_time

Event = dict[str, Any]

_FIRST_SIGNATURE_ID = 1_900_000  # In the range that is set aside for local rules.
_ICMPV6_NAME = "IPv6-ICMP"
_HIGHEST_SCORE = 1e300  # JSON has no infinity.


def encoded(event: Event) -> bytes:
    return json.dumps(event, separators=(",", ":")).encode()


def as_lines(events: Iterable[Event]) -> bytes:
    return b"".join(encoded(event) + b"\n" for event in events)


def alert_event(alert: Alert) -> Event:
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
    event["nidsmon"]["reasons"] = [vars(reason) for reason in alert.reasons]
    return event


def end_event(alert: Alert) -> Event:
    event = _event(alert, "incident_end", max(alert.time, alert.totals.last))
    event["nidsmon"] |= {"title": alert.title, "severity": alert.severity}
    return event


def _event(alert: Alert, event_type: str, time: float) -> Event:
    flow = alert.example
    ports = {"src_port": flow.src_port, "dest_port": flow.dst_port} if flow.protocol in ("tcp", "udp") else {}
    details = {name: getattr(alert, name) for name in ("id", "kind", "source", "target", "port", "score", "threshold")}
    times = {"first": _timestamp(alert.totals.first), "last": _timestamp(alert.totals.last)}
    return {
        "timestamp": _timestamp(time),
        "flow_id": flow.flow_id,
        "event_type": event_type,
        "src_ip": flow.src_ip,
        "dest_ip": flow.dst_ip,
        **({"icmp_type": flow.src_port} if flow.protocol == "icmp" else ports),
        "proto": _ICMPV6_NAME if flow.protocol == "icmp" and ":" in flow.src_ip else flow.protocol.upper(),
        "community_id": flow.community_id,
        "nidsmon": details | vars(alert.totals) | times,
    }


def stats_event(summary: dict[str, Any], open_flows: int, uptime: float) -> Event:
    """Counts since the start, under Suricata's names as far as it has them."""
    stats = {
        "uptime": int(uptime),
        "capture": {"kernel_packets": summary["packets"] + summary["dropped"], "kernel_drops": summary["dropped"]},
        "decoder": {"pkts": summary["packets"]},
        "flow": {"total": summary["flows"], "active": open_flows},
        "detect": {"alert": summary["alerts"], "alerts_suppressed": summary["muted_alerts"]},
    }
    return {
        "timestamp": _timestamp(time.time()),
        "event_type": "stats",
        "stats": stats,
        "nidsmon": {"summary": summary},
    }


def flow_lines(flows: Array, scores: Array, is_anomalous: Array) -> bytes:
    """Built a column at a time. No value can hold a character that JSON would escape."""
    table, protocols = flow_table(flows), flows["protocol"]
    ports = _joined('"src_port":', table["src_port"], ',"dest_port":', table["dst_port"], ",")
    types = _joined('"icmp_type":', table["src_port"], ',"icmp_code":', flows["icmp_code"], ",")
    ports = pc.if_else(np.isin(protocols, (TCP, UDP)), ports, "")
    ports = pc.if_else(np.isin(protocols, (ICMP, ICMPV6)), types, ports)
    protocol = pc.if_else(protocols == ICMPV6, _ICMPV6_NAME, pc.ascii_upper(_text(table["protocol"])))
    is_answered = (flows["packets"] > 0).all(1)
    state = pc.if_else(flows["timer"] == Timer.CLOSE, "closed", pc.if_else(is_answered, "established", "new"))
    reason = pc.if_else(flows["ending"] == Ending.CUT_OFF, "forced", "timeout")
    # fmt: off
    lines = _joined(
        '{"timestamp":"', _timestamps(flows["time"]), '","flow_id":', flow_ids(flows), ',"event_type":"flow"',
        ',"src_ip":"', table["src_ip"], '","dest_ip":"', table["dst_ip"], '",', ports, '"proto":"', protocol,
        '","community_id":"', pa.array(community_ids(flows)),
        '","flow":{"pkts_toserver":', flows["packets"][:, SRC], ',"pkts_toclient":', flows["packets"][:, DST],
        ',"bytes_toserver":', flows["ip_bytes"][:, SRC], ',"bytes_toclient":', flows["ip_bytes"][:, DST],
        ',"start":"', _timestamps(flows["start"]), '","end":"', _timestamps(flows["last"]),
        '","age":', (flows["last"] - flows["start"]) // SECOND, ',"state":"', state, '","reason":"', reason,
        '"},"nidsmon":{"conn_state":"', table["state"], '","score":', np.nan_to_num(scores, posinf=_HIGHEST_SCORE),
        ',"anomalous":', is_anomalous, "}}\n",
    )
    # fmt: on
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer().to_pybytes()


def _text(values: Any) -> Any:
    if isinstance(values, str):
        return values
    return (values.combine_chunks() if isinstance(values, pa.ChunkedArray) else pa.array(values)).cast(pa.string())


def _joined(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*map(_text, parts), "")


def _timestamps(times: Array) -> pa.Array:
    seconds, places = np.unique(times // SECOND, return_inverse=True)
    days, offsets = zip(*(_timestamp(second).split(".000000") for second in seconds.tolist()), strict=True)
    fractions = pc.ascii_lpad(_text(times % SECOND // MICROSECOND), 6, "0")
    return _joined(pa.array(days).take(places), ".", fractions, pa.array(offsets).take(places))


def _timestamp(seconds: float) -> str:
    return local_time(seconds).strftime("%Y-%m-%dT%H:%M:%S.%f%z")
