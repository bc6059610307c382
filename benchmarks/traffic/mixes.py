"""What a generated capture is made of. To add a mix, add an entry to MIXES."""

from dataclasses import dataclass
from enum import IntEnum


class Transport(IntEnum):
    ICMP = 1
    TCP = 6
    UDP = 17


class Content(IntEnum):
    NONE = 0
    TLS = 1
    HTTP = 2
    QUIC = 3
    DNS = 4
    NTP = 5
    ECHO = 6


class Tunnel(IntEnum):
    """Each runs over IPv4."""

    NONE = 0
    IP_IN_IP = 1
    GRE = 2
    VXLAN = 3


@dataclass(frozen=True)
class Service:
    """One kind of flow: a series of exchanges, each a request and its reply."""

    name: str
    share: float  # Of flows, not of packets.
    transport: Transport
    port: int
    content: Content
    least_packets: int
    median_extra_packets: float = 0  # Log-normal, on top of least_packets.
    tail: float = 0  # The sigma of that log-normal.
    reply_windows: int = 0  # A window is two data packets and their delayed ACK. With none, a reply is one packet.
    pause_seconds: float = 0  # Mean wait between exchanges.
    servers: int = 20_000  # How many of the most popular servers offer it.


@dataclass(frozen=True)
class Mix:
    services: tuple[Service, ...]
    seconds: int = 900
    clients: int = 4_000
    dns_names: int = 20_000
    ipv6_share: float = 0.15
    vlan_share: float = 0.10
    reset_share: float = 0.15  # Of established connections; the others close by FIN.
    upload_share: float = 0.10  # Of encrypted flows; in the others the server sends the bulk.
    tunnels: tuple[Tunnel, ...] = (Tunnel.NONE,)  # Clients take turns at these.


TCP, UDP, ICMP = Transport.TCP, Transport.UDP, Transport.ICMP

# fmt: off
OFFICE = (
    #       name           share   transport port content    least  median tail windows pause
    Service("https",       0.5300, TCP,  443, Content.TLS,   8,      7,    1.6,  1,     0.40),
    Service("https pages", 0.0400, TCP,  443, Content.TLS,   8,     25,    1.4,  4,     0.40),
    Service("downloads",   0.0002, TCP,  443, Content.TLS,   8, 10_000,    1.0, 16,     0.40),
    Service("http",        0.0500, TCP,   80, Content.HTTP,  8,      4,    1.4,  1,     0.20),
    Service("imaps",       0.0150, TCP,  993, Content.TLS,   8,     20,    1.2,  0,     2.00, servers=20),
    Service("unanswered",  0.0150, TCP,  443, Content.NONE,  1),
    Service("refused",     0.0100, TCP, 8080, Content.NONE,  2),
    Service("dns",         0.2598, UDP,   53, Content.DNS,   2, servers=4),
    Service("quic",        0.0500, UDP,  443, Content.QUIC,  6,     30,    1.5,  1,     0.30),
    Service("ntp",         0.0200, UDP,  123, Content.NTP,   2, servers=8),
    Service("ping",        0.0100, ICMP,   0, Content.ECHO,  2,      6,    0.8,  0,     1.00),
)
SHORT_FLOWS = (
    Service("https",       0.3000, TCP,  443, Content.TLS,   8,      1,    0.5,  0,     0.10),
    Service("dns",         0.6500, UDP,   53, Content.DNS,   2, servers=4),
    Service("ntp",         0.0500, UDP,  123, Content.NTP,   2, servers=8),
)
LONG_FLOWS = (
    Service("downloads",   0.6000, TCP,  443, Content.TLS,   8,  1_000,    1.0, 16,     0.40),
    Service("http",        0.2000, TCP,   80, Content.HTTP,  8,    500,    1.0,  4,     0.40),
    Service("quic",        0.2000, UDP,  443, Content.QUIC,  6,    500,    1.0,  4,     0.30),
)
SYN_FLOOD = (
    Service("unanswered",  1.0000, TCP,  443, Content.NONE,  1, servers=1),
)
# fmt: on

MIXES = {
    "long": Mix(LONG_FLOWS),
    "office": Mix(OFFICE),
    "short": Mix(SHORT_FLOWS, seconds=3600, clients=20_000),
    "flood": Mix(SYN_FLOOD, seconds=200, clients=16_000_000, ipv6_share=0, vlan_share=0),  # From forged sources.
    "tunnels": Mix(OFFICE, ipv6_share=1, tunnels=tuple(Tunnel)),
}
