"""Zeek's conventions: which side opened a flow that is first seen midway, and when a flow times out."""

from enum import IntEnum

import numpy as np

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array, Row, inline
from nidsmon.flows.packets import DST, ICMP, ICMPV6, SRC, SYN, TCP, UDP
from nidsmon.flows.tcp import is_finished, is_unanswered
from nidsmon.flows.traits import is_to_group

TCP_ATTEMPT_TIMEOUT = 5 * SECOND
TCP_CLOSE_DELAY = 5 * SECOND
TCP_IDLE_TIMEOUT = 300 * SECOND
INTERACTIVE_IDLE_TIMEOUT = 3600 * SECOND
DNS_IDLE_TIMEOUT = 10 * SECOND
OTHER_IDLE_TIMEOUT = 60 * SECOND

_INTERACTIVE_PORTS = (21, 22, 23, 513)
_DNS_PORTS = (53, 137, 5353, 5355)
_ECHO_REPLY, _ECHO_REPLY_V6 = 0, 129
_FIRST_UNPRIVILEGED_PORT = 1024


def _port_ranks(server_ports: list[int]) -> Array:
    """How much each port looks like a server's."""
    ranks = np.zeros(1 << 16, np.uint8)
    ranks[1:_FIRST_UNPRIVILEGED_PORT] = 1
    ranks[server_ports] = 2
    return ranks


# fmt: off
_TCP_PORT_RANKS = _port_ranks([
    21, 22, 23, 25, 53, 80, 88, 110, 135, 139, 143, 389, 443, 445, 465, 502, 587, 636, 853, 993, 995, 1080, 1433,
    1883, 2049, 3128, 3306, 3389, 5060, 5222, 5223, 5228, 5432, 5900, 6379, 6666, 6667, 6668, 6669, 8000, 8080,
    8443, 8883, 8888,
])
_UDP_PORT_RANKS = _port_ranks([
    53, 67, 69, 88, 123, 137, 161, 162, 389, 443, 500, 514, 1194, 1812, 1900, 2049, 2152, 3389, 3478, 3544, 4500,
    4789, 5060, 5353, 5355, 6081,
])
# fmt: on


class Timer(IntEnum):
    """An idle timer starts again with every packet. The others run from when the flow entered their state."""

    IDLE = 0
    ATTEMPT = 1
    CLOSE = 2


@inline
def sender_side(packet: Row) -> int:
    """The side of a new flow that its first packet came from."""
    source, destination = packet.port[SRC], packet.port[DST]
    if packet.protocol == TCP:
        is_reply = not packet.tcp_flags & SYN and _TCP_PORT_RANKS[source] > _TCP_PORT_RANKS[destination]
    elif packet.protocol == UDP:
        is_reply = _UDP_PORT_RANKS[source] > _UDP_PORT_RANKS[destination]
    elif packet.protocol == ICMP:
        is_reply = source == _ECHO_REPLY
    else:
        is_reply = packet.protocol == ICMPV6 and source == _ECHO_REPLY_V6
    return DST if is_reply and not is_to_group(packet) else SRC


@inline
def timer_of(flow: Row) -> Timer:
    if flow.protocol != TCP:
        return Timer.IDLE
    if is_finished(flow):
        return Timer.CLOSE
    return Timer.ATTEMPT if is_unanswered(flow) else Timer.IDLE


@inline
def timeout_of(flow: Row) -> int:
    if flow.timer != Timer.IDLE:
        return TCP_CLOSE_DELAY if flow.timer == Timer.CLOSE else TCP_ATTEMPT_TIMEOUT
    if flow.protocol == TCP:
        return INTERACTIVE_IDLE_TIMEOUT if flow.port[DST] in _INTERACTIVE_PORTS else TCP_IDLE_TIMEOUT
    return DNS_IDLE_TIMEOUT if flow.protocol == UDP and flow.port[DST] in _DNS_PORTS else OTHER_IDLE_TIMEOUT
