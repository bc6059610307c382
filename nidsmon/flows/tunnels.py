"""Recognises tunnels. Each step returns the layer inside, where it starts, and the virtual network's number.

A port proves nothing, so a header must also be right in itself. UNKNOWN means that the packet is no tunnel.
"""

from nidsmon.capture.layers import ETHERNET, IP, MPLS, UNKNOWN, of_ethertype
from nidsmon.compiled import Array, Row, inline
from nidsmon.compiled.bytes import big16, big32, byte
from nidsmon.flows.packets import DST, IPV6_HEADER, NO_NEXT_HEADER, SRC, UDP, UDP_HEADER

MAX_TUNNELS = 4

_IP_IN_IP, _IPV6_IN_IP, _GRE, _MPLS_IN_IP = 4, 41, 47, 137
_VXLAN_PORTS, _GENEVE_PORT, _GTP_PORT, _TEREDO_PORT = (4789, 8472), 6081, 2152, 3544
_SHORTEST_HEADER = 8  # Less holds no tunnel header with a packet behind it.

_HAS_CHECKSUM, _HAS_KEY, _HAS_SEQUENCE, _HAS_ACKNOWLEDGEMENT = 0x8000, 0x2000, 0x1000, 0x0080
_ROUTING_OR_LATER_VERSION = 0x4006
_ERSPAN, _ERSPAN_III, _ERSPAN_II_HEADER, _ERSPAN_III_HEADER, _ERSPAN_SUBHEADER = 0x88BE, 0x22EB, 8, 12, 8
_ERSPAN_IP_FRAME = 2

_HAS_NETWORK, _GROUP_POLICY = 0x08, 0x80
_GTP_V1, _GTP_USER_DATA, _GTP_HAS_OPTIONS, _GTP_HAS_EXTENSION = 3, 0xFF, 0x07, 0x04
_TEREDO_PREFIX, _TEREDO_ORIGIN, _TEREDO_AUTHENTICATION = 0x20010000, 0, 1


@inline
def _gre(data: Array, at: int, end: int) -> tuple[int, int, int]:
    flags, protocol = big16(data, at), big16(data, at + 2)
    key_at = at + (8 if flags & _HAS_CHECKSUM else 4)
    at = key_at + 4 * ((flags & _HAS_KEY != 0) + (flags & _HAS_SEQUENCE != 0) + (flags & _HAS_ACKNOWLEDGEMENT != 0))
    if flags & _ROUTING_OR_LATER_VERSION or at + _ERSPAN_III_HEADER > end:
        return UNKNOWN, at, 0
    if protocol == _ERSPAN:  # Type I has no sequence number, and no header.
        return ETHERNET, at + (_ERSPAN_II_HEADER if flags & _HAS_SEQUENCE else 0), 0
    if protocol == _ERSPAN_III:
        layer = IP if byte(data, at + 10) >> 2 & 0x1F == _ERSPAN_IP_FRAME else ETHERNET
        return layer, at + _ERSPAN_III_HEADER + _ERSPAN_SUBHEADER * (byte(data, at + 11) & 1), 0
    layer = of_ethertype(protocol)
    # NVGRE names its network in the key. Other keys may differ by direction, or hold a length.
    return layer, at, big32(data, key_at) >> 8 if layer == ETHERNET and flags & _HAS_KEY else 0


@inline
def _vxlan(data: Array, at: int) -> tuple[int, int, int]:
    is_valid = byte(data, at) & ~_GROUP_POLICY == _HAS_NETWORK and byte(data, at + 7) == 0
    return ETHERNET if is_valid else UNKNOWN, at + 8, big32(data, at + 4) >> 8


@inline
def _geneve(data: Array, at: int) -> tuple[int, int, int]:
    version, option_words = byte(data, at) >> 6, byte(data, at) & 0x3F
    layer = of_ethertype(big16(data, at + 2)) if version == 0 and byte(data, at + 7) == 0 else UNKNOWN
    return layer, at + 8 + 4 * option_words, big32(data, at + 4) >> 8


@inline
def _gtp(data: Array, at: int, end: int, length: int) -> tuple[int, int, int]:
    """The tunnel's id differs by direction, so it names no network."""
    flags = byte(data, at)
    if flags >> 4 != _GTP_V1 or byte(data, at + 1) != _GTP_USER_DATA or big16(data, at + 2) + 8 > length:
        return UNKNOWN, at, 0
    at += 12 if flags & _GTP_HAS_OPTIONS else 8
    while flags & _GTP_HAS_EXTENSION and at < end and byte(data, at - 1):  # Each header ends with the next one's type.
        if byte(data, at) == 0:
            return UNKNOWN, at, 0
        at += 4 * byte(data, at)
    return IP, at, 0


@inline
def _teredo(data: Array, at: int, end: int, length: int, is_with_server: bool) -> tuple[int, int, int]:
    """Between peers it has no port: it is an IPv6 packet with a Teredo address that fills the datagram."""
    datagram_end = at + length
    if is_with_server and big16(data, at) == _TEREDO_AUTHENTICATION:
        at += 13 + byte(data, at + 2) + byte(data, at + 3)
    if is_with_server and at + 2 <= end and big16(data, at) == _TEREDO_ORIGIN:
        at += 8
    if at + IPV6_HEADER > end or byte(data, at) >> 4 != 6 or at + IPV6_HEADER + big16(data, at + 4) != datagram_end:
        return UNKNOWN, at, 0
    has_address = big32(data, at + 8) == _TEREDO_PREFIX or big32(data, at + 24) == _TEREDO_PREFIX
    is_bubble = byte(data, at + 6) == NO_NEXT_HEADER  # It only keeps the tunnel open.
    return IP if (is_with_server or has_address) and not is_bubble else UNKNOWN, at, 0


@inline
def _over_udp(data: Array, at: int, end: int, packet: Row) -> tuple[int, int, int]:
    source, destination = packet.port[SRC], packet.port[DST]
    length = big16(data, at - 4) - UDP_HEADER  # Of the whole datagram, if this is its first fragment.
    if destination in _VXLAN_PORTS:
        return _vxlan(data, at)
    if destination == _GENEVE_PORT:
        return _geneve(data, at)
    if destination == _GTP_PORT or source == _GTP_PORT:
        return _gtp(data, at, end, length)
    return _teredo(data, at, end, length, source == _TEREDO_PORT or destination == _TEREDO_PORT)


@inline
def find_tunnel(data: Array, end: int, packet: Row) -> tuple[int, int, int]:
    at, protocol = packet.payload_offset, packet.protocol
    if packet.fragment_offset or at + _SHORTEST_HEADER > end:
        return UNKNOWN, at, 0
    if protocol == UDP:
        return _over_udp(data, at, end, packet)
    if protocol == _GRE:
        return _gre(data, at, end)
    if protocol in (_IP_IN_IP, _IPV6_IN_IP):
        return IP, at, 0
    return MPLS if protocol == _MPLS_IN_IP else UNKNOWN, at, 0
