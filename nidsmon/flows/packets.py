"""The columns that decoding yields for every frame."""

from enum import IntEnum

from nidsmon.compiled import record_type

ICMP, TCP, UDP, ICMPV6, SCTP = 1, 6, 17, 58, 132
PROTOCOL_NAMES = {  # Both kinds of ICMP share a name, as in Zeek. Other protocols go by their number.
    ICMP: "icmp", 2: "igmp", 4: "ipip", TCP: "tcp", UDP: "udp", 41: "ipv6", 46: "rsvp", 47: "gre", 50: "esp",
    ICMPV6: "icmp", 88: "eigrp", 89: "ospf", 103: "pim", 112: "vrrp", SCTP: "sctp",
}  # fmt: skip

FIN, SYN, RST, ACK, URG = 0x01, 0x02, 0x04, 0x10, 0x20
ICMP_HEADER = UDP_HEADER = 8
IPV6_HEADER, NO_NEXT_HEADER = 40, 59
DNS_PORT = 53

SRC, DST = 0, 1  # Indices into the fields that come in pairs.

# An address is two 64-bit halves. IPv4 is held as ::ffff:a.b.c.d.
IPV4_PREFIX = 0xFFFF << 32
ENDPOINT_FIELDS = {"high": "2i8", "low": "2i8", "port": "2u2", "ip_version": "u1", "protocol": "u1"}


class Outcome(IntEnum):
    """What became of a frame. The names of all but the first are the reasons in a summary."""

    DECODED = 0
    FILTERED = 1
    UNSUPPORTED_LINK = 2
    NOT_IP = 3
    TRUNCATED = 4
    MALFORMED = 5
    STRAY_FRAGMENT = 6
    ENCRYPTED = 7
    TUNNEL_FRAGMENT = 8


PACKET = record_type(
    time="i8",
    **ENDPOINT_FIELDS,  # The ports of ICMP are its type and its partner's type, or else its code.
    outcome="u1",
    tcp_flags="u1",
    icmp_code="u1",
    one_way="?",  # ICMP that has no reply.
    more_fragments="?",
    is_continuation="?",  # A fragment after the first, which has no transport header.
    longest_label="u1",  # Of the name in a DNS query.
    is_long_lookup="?",
    network="i8",  # The number of its virtual network, and the ids of the outer two VLAN tags within that.
    fragment_offset="i4",
    datagram_id="u4",
    sequence="u4",
    acknowledged="u4",
    frames="i4",  # More than 1 when it also stands for fragments that came before the first.
    wrong_fragments="i4",
    ip_bytes="i8",
    transport_bytes="i8",
    payload_bytes="i8",
    payload_offset="i8",  # In the batch's data.
    ip_offset="i4",  # Of the innermost headers, in the batch's data.
    transport_offset="i4",
    sctp_ports="u4",  # As in Zeek they part no flows, but a Community ID needs them.
    # Set by the tracker.
    flow_slot="i4",
    flow_id="i8",
    bucket="i4",
    end="u1",  # 0 if it came from the same end as its flow's first packet, else 1.
    opens_flow="?",
    side="u1",  # SRC if the side that opened its flow sent it, as far as is known by then.
)
