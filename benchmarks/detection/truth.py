"""What really happened in each capture."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import nidsmon
from nidsmon.alerts.alert import Alert

MOST_ALERTS = 3
_SLACK = 5  # Seconds between a label's clock and the packets'.

PUBLIC_ATTACKS = {
    "ndpi_synscan": "fast-scan",
    "stopddos_synack_reflection": "reflection-flood",
    "cicddos2019_webddos": "web-flood",
    "zeek_ftp_bruteforce": "ftp-guessing",
    "zeek_sshguess": "ssh-guessing",
    "ndpi_dns_exfiltration": "dns-tunnel",
    "ndpi_icmp_tunnel": "icmp-tunnel",
    "slips_beacon_jitter": "beacon",
}
_WESTERMO_ATTACKER, _WESTERMO_CLOCK_LEAD = "198.18.134.99", 3600
_FEWEST_FLOWS = 10
_WESTERMO_KINDS = {"PORTSCAN1": "fast-scan", "PORTSCAN2": "fast-scan", "SSH": "ssh-guessing"}


@dataclass(frozen=True)
class Episode:
    kind: str
    host: str  # Whom an alert must name: the source, or the victim of forged sources.
    start: float = 0
    end: float = float("inf")

    def alerts(self, alerts: Sequence[Alert]) -> list[Alert]:
        """Those about its host whose incidents have flows during it."""
        during = [a for a in alerts if a.totals.first <= self.end + _SLACK and a.totals.last >= self.start - _SLACK]
        return [alert for alert in during if alert.host == self.host]

    def is_caught(self, alerts: Sequence[Alert]) -> bool:
        own = self.alerts(alerts)
        return bool(own) and sum(alert.time >= self.start for alert in own) <= MOST_ALERTS


def lab_episodes(capture: Path) -> list[Episode]:
    with capture.with_name(capture.name.replace(".pcap.gz", ".labels.csv")).open() as labels:
        attacks = [row for row in csv.DictReader(labels) if row["is_attack"] == "1"]
    return [Episode(r["kind"], r["source"] or r["target"], float(r["start"]), float(r["end"])) for r in attacks]


def public_episode(capture: Path) -> Episode:
    """Each of these captures is one attack, by the source of most packets or, if reflected, at their target."""
    kind = PUBLIC_ATTACKS[capture.name.split(".")[0]]
    packets = nidsmon.extract(capture).groupby("dst_ip" if kind == "reflection-flood" else "src_ip")["src_packets"]
    return Episode(kind, str(packets.sum().idxmax()))


def westermo_episodes(capture: Path) -> list[Episode]:
    """Those that passed the recorded link. Most aim at devices elsewhere, and leave two flows or fewer in it."""
    flows, events = nidsmon.extract(capture), capture.with_name("events.txt")
    attempts = flows["start"][flows["src_ip"] == _WESTERMO_ATTACKER]
    starts, episodes = {}, []
    for time, name, edge in re.findall(r"^\[([\d.]+) .*\[BAD-(\w+)-(START|END)\]", events.read_text(), re.MULTILINE):
        if edge == "START":
            starts[name] = float(time) - _WESTERMO_CLOCK_LEAD
        elif name in _WESTERMO_KINDS:
            end = float(time) - _WESTERMO_CLOCK_LEAD
            episodes.append(Episode(_WESTERMO_KINDS[name], _WESTERMO_ATTACKER, starts[name], end))
    return [episode for episode in episodes if attempts.between(episode.start, episode.end).sum() >= _FEWEST_FLOWS]
