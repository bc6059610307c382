"""What kind of flow it is, as far as behaviour and incidents need to know."""

from nidsmon.compiled import Row, inline
from nidsmon.compiled.links import mix
from nidsmon.flows.packets import DST, ICMP, ICMPV6, SRC, TCP
from nidsmon.flows.tcp import Phase, swap_ends

_ECHO_REQUEST, _ECHO_REQUEST_V6 = 8, 128
_PRIVATE_IPV4 = ((0x0A, 24), (0xAC1, 20), (0xC0A8, 16), (0xA9FE, 16), (0x191, 22), (0x7F, 24))  # Prefix, host bits.


@inline
def address_key(flow: Row, side: int) -> int:
    """A fingerprint that is the same in every run."""
    return mix(mix(0, flow.high[side]), flow.low[side])


@inline
def turn_if_unasked(flow: Row) -> None:
    """Make the sender the source of replies that nobody asked for, as in a reflected flood. For copies of a flow."""
    if flow.packets[SRC] == 0:
        swap_ends(flow)


@inline
def is_icmp(flow: Row) -> bool:
    return flow.protocol == ICMP or flow.protocol == ICMPV6


@inline
def is_ping(flow: Row) -> bool:
    return is_icmp(flow) and flow.port[SRC] == (_ECHO_REQUEST if flow.protocol == ICMP else _ECHO_REQUEST_V6)


@inline
def is_probe(flow: Row) -> bool:
    """Whether nothing was exchanged: a ping, a connection without data, a datagram without a reply."""
    return is_ping(flow) or (flow.bytes[DST] == 0 and (flow.protocol != TCP or flow.bytes[SRC] == 0))


@inline
def has_failed(flow: Row) -> bool:
    """Whether it was ignored or refused, or left half open."""
    if flow.protocol != TCP:
        return flow.packets[DST] == 0
    return is_probe(flow) and (flow.packets[DST] == 0 or not flow.confirmed or flow.phase[DST] == Phase.RESET)


@inline
def is_to_group(flow: Row) -> bool:
    if flow.ip_version == 6:
        return flow.high[DST] >> 56 & 0xFF == 0xFF
    return flow.low[DST] >> 24 & 0xFF >= 224  # Multicast, and the broadcast address.


@inline
def _is_private(flow: Row, side: int) -> bool:
    if flow.ip_version == 6:
        return flow.high[side] >> 58 & 0x3F == 0x3F  # Unique local, link-local and multicast.
    for prefix, host_bits in _PRIVATE_IPV4:  # noqa: SIM110 (Numba has no generators)
        if (flow.low[side] & 0xFFFFFFFF) >> host_bits == prefix:
            return True
    return False


@inline
def is_outbound(flow: Row) -> bool:
    """Whether it goes to a public address outside the source's own /16, or /48 in IPv6."""
    if _is_private(flow, DST) or is_to_group(flow):
        return False
    return (flow.high[SRC] ^ flow.high[DST] if flow.ip_version == 6 else flow.low[SRC] ^ flow.low[DST]) >> 16 != 0
