"""What an incident looks like, in plain words. These rules describe; only scores raise an alert."""

from nidsmon.alerts.alert import Example, Totals
from nidsmon.flows.traits import LOGIN_PORTS
from nidsmon.wording import counted, duration, size

_WEB_PORTS = (80, 443, 8000, 8080, 8443)
_SEVERAL = 4
_MANY_CONNECTIONS = 20
_FLOOD_PACKETS, _FLOOD_PACKETS_PER_SECOND = 200, 50
_PROBE_BYTES = 100  # A probe carries little or nothing.
_UPLOAD_BYTES = 5 * 10**6


def classify(totals: Totals, example: Example, is_probe: bool, is_crowd: bool) -> str:
    record, port = example.record, example.dst_port
    is_fast = totals.packets_sent >= max(_FLOOD_PACKETS, _FLOOD_PACKETS_PER_SECOND * (totals.last - totals.first))
    is_light = totals.bytes_sent <= _PROBE_BYTES * totals.packets_sent
    if is_crowd:
        return "flood" if is_fast else "unusual"
    if record.get("long_lookups", 0) >= _SEVERAL:
        return "dns-tunnel"
    if is_light and (is_probe or example.protocol == "icmp"):
        if totals.ports >= max(_SEVERAL, totals.targets):
            return "port-scan"
        if totals.targets >= _SEVERAL:
            return "sweep"
    if is_fast and (is_probe or example.protocol == "icmp"):
        return "flood"
    if example.protocol == "icmp":
        return "unusual" if is_light else "icmp-tunnel"
    if totals.bytes_sent >= max(_UPLOAD_BYTES, _SEVERAL * totals.bytes_received):
        return "upload"
    if example.protocol == "tcp" and not is_probe and totals.flows >= _SEVERAL * totals.targets:
        if port in LOGIN_PORTS:
            return "password-guessing"
        if port in _WEB_PORTS and totals.flows >= _MANY_CONNECTIONS and totals.bytes_received < totals.bytes_sent:
            return "slow-http"
        if record.get("steady_repeats", 0) >= _SEVERAL:
            return "beacon"
    return "unusual"


def title(kind: str, totals: Totals, example: Example, target: str | None, port: int | None) -> str:
    where = target or counted(totals.targets, "host")
    service = example.protocol if example.protocol not in ("tcp", "udp") else f"{example.protocol} port {port}"
    place = where if port is None else f"{where} ({service})"
    span = f"in {duration(totals.last - totals.first)}"
    connections, sent = counted(totals.flows, "connection"), size(totals.bytes_sent)
    crowd = f" from {counted(totals.sources, 'source')}" if totals.sources > 1 else ""
    flood = "SYN" if example.protocol == "tcp" and not totals.bytes_sent else example.protocol.upper()
    return {
        "port-scan": f"looks like a port scan: {counted(totals.ports, 'port')} on {where} {span}{_failures(totals)}",
        "sweep": f"looks like a sweep: {place} {span}{_failures(totals)}",
        "flood": f"looks like {'an' if flood == 'ICMP' else 'a'} {flood} flood: "
        f"{counted(totals.packets_sent, 'packet')}{crowd} to {place} {span}",
        "password-guessing": f"looks like password guessing: {connections} to {place} {span}",
        "slow-http": f"looks like slow HTTP: {connections} held open to {place} {span}",
        "dns-tunnel": f"looks like a DNS tunnel: {counted(totals.packets_sent, 'long look-up')} through {where} {span}",
        "icmp-tunnel": f"looks like an ICMP tunnel: {sent} to {where} {span}",
        "upload": f"looks like a bulk upload: {sent} to {place} {span}",
        "beacon": f"looks like a beacon: {connections} at steady intervals to {place} {span}",
        "unusual": f"unusual traffic: {counted(totals.flows, 'flow')}{crowd} to {place} {span}{_failures(totals)}",
    }[kind]


def _failures(totals: Totals) -> str:
    count, word = max((totals.refused, "refused"), (totals.unanswered, "unanswered"))
    return f", {count * 100 // totals.flows}% {word}" if 2 * count >= totals.flows else ""
