"""Community ID version 1, by which Zeek, Suricata and Wireshark name the same flow alike."""

import base64
import hashlib
import struct
from ipaddress import ip_address

from nidsmon.flows.packets import ICMP, ICMPV6, TCP, UDP

_SCTP = 132
_SEED = 0


def community_id(protocol: int, source: tuple[str, int], destination: tuple[str, int], one_way: bool = False) -> str:
    """The ends are addresses with ports. ICMP's ports are as in a flow."""
    ends = [(ip_address(address).packed, port) for address, port in (source, destination)]
    (first, first_port), (second, second_port) = ends if one_way else sorted(ends)
    message = struct.pack(">H", _SEED) + first + second + struct.pack("Bx", protocol)
    if protocol in (TCP, UDP, _SCTP, ICMP, ICMPV6):
        message += struct.pack(">HH", first_port, second_port)
    return "1:" + base64.b64encode(hashlib.sha1(message, usedforsecurity=False).digest()).decode()
