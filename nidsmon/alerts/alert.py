"""What people and programs are told about an incident."""

from dataclasses import dataclass

from nidsmon.scoring.model import Reason

SEVERITIES = {1: "high", 2: "medium", 3: "low"}  # Numbered as in Suricata.


@dataclass(frozen=True)
class Example:
    """The flow of an incident that its reasons explain."""

    src_ip: str
    src_port: int
    dst_ip: str
    dst_port: int
    protocol: str
    community_id: str
    flow_id: int


@dataclass(frozen=True)
class Totals:
    """An incident's anomalous flows so far. Times are in seconds since 1970."""

    first: float
    last: float
    flows: int
    sources: int
    targets: int
    ports: int
    refused: int
    unanswered: int
    packets_sent: int
    bytes_sent: int
    bytes_received: int


@dataclass(frozen=True)
class Alert:
    id: str
    time: float  # When it opened, in the packets' time.
    kind: str
    title: str
    severity: int
    source: str | None  # Each of these three is None if there are many.
    target: str | None
    port: int | None
    score: float  # The highest of its flows'.
    threshold: float
    totals: Totals
    reasons: tuple[Reason, ...]
    example: Example
    serial: int  # Its case's number in this run, as in `Findings.serials`.

    @property
    def host(self) -> str:
        """Whom it is about: the source, or the target of a crowd."""
        return self.source or self.example.dst_ip

    @property
    def ratio(self) -> float:
        return self.score / self.threshold

    def wireshark_filter(self, is_open: bool = False) -> str:
        family = "ipv6" if ":" in self.example.src_ip else "ip"
        parts = [f"{family}.addr == {address}" for address in (self.source, self.target) if address]
        if self.port is not None and self.example.protocol in ("tcp", "udp"):
            parts.append(f"{self.example.protocol}.port == {self.port}")
        first, last = self.totals.first - 1, self.totals.last + 1
        times = [f"frame.time_epoch >= {first:.0f}", *[f"frame.time_epoch <= {last:.0f}"] * (not is_open)]
        return " && ".join([*parts, *times])
