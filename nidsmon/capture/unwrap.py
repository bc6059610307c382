"""Finds the IP packet in a frame: a short step per header, which returns the next layer and where it starts.

`at` is where a header starts in the batch's data and `end` where the captured bytes stop. `unwrap` checks that a
header's shortest form is there; a step checks what it reads beyond that.
"""

import numpy as np

from nidsmon.capture.layers import (
    BACKBONE_TAG,
    CISCO_HDLC,
    COOKED,
    COOKED_V2,
    ENCRYPTED,
    ETHERNET,
    FDDI,
    IP,
    LINK_CONTROL,
    LLC,
    LOOPBACK,
    MALFORMED,
    MPLS,
    NFLOG,
    PADDED_WIFI,
    PPI,
    PPP,
    PPPOE,
    RADIOTAP,
    TRUNCATED,
    UNKNOWN,
    VLAN,
    VN_TAG,
    WIFI,
    layer_table,
    look_up,
    of_ethertype,
    of_link_type,
)
from nidsmon.compiled import Array, inline
from nidsmon.compiled.bytes import big16, big32, byte, little16

_SHORTEST = {
    ETHERNET: 14, VLAN: 4, COOKED: 16, COOKED_V2: 20, VN_TAG: 6, BACKBONE_TAG: 18, CISCO_HDLC: 4, LLC: 3, FDDI: 13,
    MPLS: 4, PPP: 2, PPPOE: 6, LOOPBACK: 4, NFLOG: 4, PPI: 8, RADIOTAP: 8, WIFI: 2, PADDED_WIFI: 2,
}  # fmt: skip
_HEADER_BYTES = np.array([_SHORTEST.get(layer, 0) for layer in range(max(_SHORTEST) + 1)])
_VLAN_ID_BITS = 12

_SNAP, _SNAP_HEADER, _BRIDGE_TUNNEL_OUI = 0xAAAA, 8, 0xF8
_SAP_IP, _SAP_SPANNING_TREE = 0x0606, 0x4242

_BOTTOM_OF_STACK, _CONTROL_WORD, _ETHERTYPE_AT = 0x01, 4, 12
_LONGEST_TRAILER = 64  # Ethernet's padding and checksum, and what taps append.

_PPP_ADDRESS_AND_CONTROL, _CISCO_ADDRESSES = 0xFF03, (0x0F00, 0x8F00)
_BY_PPP_PROTOCOL = layer_table({0x21: IP, 0x57: IP, 0x0281: MPLS, 0x0283: MPLS})

_IP_FAMILIES = (2, 10, 23, 24, 28, 30)  # IPv4; IPv6 on Linux, Windows, NetBSD, FreeBSD and macOS.
_NFLOG_PACKET_HEADER, _NFLOG_PAYLOAD, _NFLOG_ATTRIBUTE = 1, 9, 4

_HAS_TIMER, _HAS_FLAGS, _MORE_PRESENT = 0x01, 0x02, 0x80  # Radiotap's fields.
_IS_PADDED, _BAD_CHECKSUM = 0x20, 0x40  # Its flags.

_VERSION_AND_TYPE, _DATA_FRAME, _NO_BODY, _HAS_QOS = 0x0F, 0x08, 0x40, 0x80  # 802.11's first byte.
_FOUR_ADDRESSES, _PROTECTED, _HAS_HT_CONTROL = 0x03, 0x40, 0x80  # Its second.
_WIFI_HEADER, _IS_AGGREGATE, _SUBFRAME_HEADER = 24, 0x80, 14


@inline
def _llc(data: Array, at: int, end: int) -> tuple[int, int]:
    access_points = big16(data, at)
    if access_points == _SAP_IP:
        return IP, at + 3
    if access_points != _SNAP:
        return LINK_CONTROL if access_points == _SAP_SPANNING_TREE else UNKNOWN, at
    if at + _SNAP_HEADER > end:
        return TRUNCATED, at
    organisation = big32(data, at + 2) & 0xFFFFFF
    if organisation != 0 and organisation != _BRIDGE_TUNNEL_OUI:  # A vendor's own, such as CDP.
        return LINK_CONTROL, at
    return of_ethertype(big16(data, at + 6)), at + _SNAP_HEADER


@inline
def _layer_behind_ethernet(data: Array, at: int, end: int) -> int:
    """What would follow if an Ethernet header started here. A length proves too little."""
    layer = of_ethertype(big16(data, at + _ETHERTYPE_AT)) if at + _ETHERTYPE_AT + 2 <= end else UNKNOWN
    return UNKNOWN if layer == LLC else layer


@inline
def _mpls(data: Array, at: int, end: int, wire_end: int) -> tuple[int, int]:
    """Nothing names what the last label carries, and a pseudowire's first address may look like an IP version."""
    if not byte(data, at + 2) & _BOTTOM_OF_STACK:
        return MPLS, at + 4
    at += 4
    if at + 6 > end:
        return TRUNCATED, at
    version, bare = byte(data, at) >> 4, _layer_behind_ethernet(data, at, end)
    if version == 4 or version == 6:
        length = big16(data, at + 2) if version == 4 else big16(data, at + 4) + 40
        if bare == UNKNOWN or 0 <= wire_end - at - length <= _LONGEST_TRAILER:
            return IP, at
    if version == 0 and bare != VLAN and _layer_behind_ethernet(data, at + _CONTROL_WORD, end) != UNKNOWN:
        return ETHERNET, at + _CONTROL_WORD
    return UNKNOWN if bare == UNKNOWN else ETHERNET, at


@inline
def _ppp(data: Array, at: int) -> tuple[int, int]:
    protocol = big16(data, at)
    if protocol == _PPP_ADDRESS_AND_CONTROL:
        return PPP, at + 2
    if protocol in _CISCO_ADDRESSES:
        return CISCO_HDLC, at
    is_compressed = protocol >> 8 & 1  # To one byte, which is then odd.
    return look_up(_BY_PPP_PROTOCOL, protocol >> 8 * is_compressed), at + 2 - is_compressed


@inline
def _nflog(data: Array, at: int, end: int) -> tuple[int, int]:
    layer = IP if byte(data, at) in _IP_FAMILIES else UNKNOWN
    at += 4
    while at + _NFLOG_ATTRIBUTE <= end:
        # Attributes are in the byte order of the capturing host, which shows in their small type numbers.
        is_big_endian = byte(data, at + 2) & 0x3F == 0
        length = big16(data, at) if is_big_endian else little16(data, at)
        kind = byte(data, at + 2 + is_big_endian)
        if kind == _NFLOG_PAYLOAD:
            return layer, at + _NFLOG_ATTRIBUTE
        if length < _NFLOG_ATTRIBUTE:
            return MALFORMED, at
        if kind == _NFLOG_PACKET_HEADER and layer == UNKNOWN and at + _NFLOG_ATTRIBUTE + 2 <= end:  # From a bridge.
            layer = of_ethertype(big16(data, at + _NFLOG_ATTRIBUTE))
        at += (length + 3) & -4
    return TRUNCATED, at


@inline
def _radiotap(data: Array, at: int, end: int) -> tuple[int, int]:
    length, present, field = little16(data, at + 2), byte(data, at + 4), 8
    if byte(data, at) != 0 or length < field:
        return MALFORMED, at
    if at + length > end:
        return TRUNCATED, at
    while field <= length and byte(data, at + field - 1) & _MORE_PRESENT:
        field += 4
    if present & _HAS_TIMER:
        field = ((field + 7) & -8) + 8
    flags = byte(data, at + field) if present & _HAS_FLAGS and field < length else 0
    if flags & _BAD_CHECKSUM:
        return MALFORMED, at
    return PADDED_WIFI if flags & _IS_PADDED else WIFI, at + length


@inline
def _wifi(data: Array, at: int, end: int, is_padded: bool) -> tuple[int, int]:
    kind, flags = byte(data, at), byte(data, at + 1)
    if kind & _VERSION_AND_TYPE != _DATA_FRAME or kind & _NO_BODY:
        return UNKNOWN, at
    if flags & _PROTECTED:
        return ENCRYPTED, at
    header, subframe = _WIFI_HEADER + (6 if flags & _FOUR_ADDRESSES == _FOUR_ADDRESSES else 0), 0
    if kind & _HAS_QOS:
        if at + header >= end:
            return TRUNCATED, at
        subframe = _SUBFRAME_HEADER if byte(data, at + header) & _IS_AGGREGATE else 0
        header += 6 if flags & _HAS_HT_CONTROL else 2
    return LLC, at + ((header + 3) & -4 if is_padded else header) + subframe


@inline
def _step(data: Array, layer: int, at: int, end: int, wire_end: int) -> tuple[int, int]:
    if layer == LLC:
        return _llc(data, at, end)
    if layer == MPLS:
        return _mpls(data, at, end, wire_end)
    if layer == PPP:
        return _ppp(data, at)
    if layer == NFLOG:
        return _nflog(data, at, end)
    if layer == RADIOTAP:
        return _radiotap(data, at, end)
    if layer >= WIFI:
        return _wifi(data, at, end, layer == PADDED_WIFI)
    after = at + _HEADER_BYTES[layer]
    if layer == LOOPBACK:  # The family is a word in either byte order.
        return IP if byte(data, at) | byte(data, at + 3) in _IP_FAMILIES else UNKNOWN, after
    if layer == PPI:
        return of_link_type(little16(data, at + 4)), max(after, at + little16(data, at + 2))
    return PPP if layer == PPPOE else LLC, after


@inline
def unwrap(data: Array, layer: int, at: int, end: int, wire_end: int) -> tuple[int, int, int]:
    """The layer at which unwrapping stops, where it starts, and the ids of the outer two VLAN tags."""
    vlans = 0
    while layer >= ETHERNET:
        after = at + look_up(_HEADER_BYTES, layer)
        if after > end:
            return TRUNCATED, at, vlans
        if layer >= LLC:
            layer, at = _step(data, layer, at, end, wire_end)
            continue
        if layer == VLAN and vlans >> _VLAN_ID_BITS == 0:
            vlans = vlans << _VLAN_ID_BITS | big16(data, at) & 0xFFF
        layer, at = of_ethertype(big16(data, at if layer == COOKED_V2 else after - 2)), after
    return layer, at, vlans
