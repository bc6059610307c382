"""What an incident looks like, in plain words. These rules describe; only scores raise an alert."""

from nidsmon.alerts.alert import Example, Totals
from nidsmon.wording import counted, duration, size

_KIND_OF_COLUMN = {
    "ports_probed": "port-scan",
    "hosts_probed": "sweep",
    "hosts_failed": "sweep",
    "repeats": "flood",
    "unanswered_rate": "flood",
    "steady_repeats": "beacon",
    "logins": "password-guessing",
    "logins_hour": "password-guessing",
    "stalled": "slow-http",
    "ping_bytes": "icmp-tunnel",
    "ping_sizes": "icmp-tunnel",
    "uploaded": "upload",
    "dns_label_length": "dns-tunnel",
    "long_lookups": "dns-tunnel",
}
_SEVERAL = 4
_FLOOD_PACKETS, _FLOOD_PACKETS_PER_SECOND = 200, 50
_PROBE_BYTES, _PING_BYTES = 32, 64  # A probe carries little or nothing.


def classify(totals: Totals, example: Example, is_probe: bool, column: str) -> str:
    """By the shape of the flows where that is plain, and else by the `column` that drove the score."""
    is_fast = totals.packets_sent >= max(_FLOOD_PACKETS, _FLOOD_PACKETS_PER_SECOND * (totals.last - totals.first))
    is_light = totals.bytes_sent <= (_PING_BYTES if example.protocol == "icmp" else _PROBE_BYTES) * totals.packets_sent
    if totals.sources > 1:
        return "flood" if is_fast else "unusual"
    if is_probe and is_light and max(totals.ports, totals.targets) >= _SEVERAL:
        return "port-scan" if totals.ports >= _SEVERAL else "sweep"
    return "flood" if is_probe and is_fast else _KIND_OF_COLUMN.get(column, "unusual")


def title(kind: str, totals: Totals, example: Example, target: str | None, port: int | None) -> str:
    where = target or counted(totals.targets, "host")
    service = example.protocol if example.protocol not in ("tcp", "udp") else f"{example.protocol} port {port}"
    place = where if port is None else f"{where} ({service})"
    span = f"in {duration(totals.last - totals.first)}"
    connections, sent = counted(totals.flows, "connection"), size(totals.bytes_sent)
    crowd = f" from {counted(totals.sources, 'source')}" if totals.sources > 1 else ""
    flood = "SYN" if example.protocol == "tcp" and totals.bytes_sent < totals.packets_sent else example.protocol.upper()
    article = "an" if flood[0] in "AEIOR" or flood == "SCTP" else "a"
    return {
        "port-scan": f"looks like a port scan: {counted(totals.ports, 'port')} on {where} {span}{_failures(totals)}",
        "sweep": f"looks like a sweep: {place} {span}{_failures(totals)}",
        "flood": f"looks like {article} {flood} flood: "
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
