"""The headers that can stand before an IP packet, and the numbers by which one names the next."""

from collections.abc import Mapping

import numpy as np

from nidsmon.capture import link_types
from nidsmon.compiled import Array, inline

# Where unwrapping stops. LINK_CONTROL is not IP either, but is known for what it is, such as ARP.
IP, UNKNOWN, LINK_CONTROL, ENCRYPTED, TRUNCATED, MALFORMED, UNSUPPORTED = range(7)
# Headers of a fixed length that hold an EtherType.
ETHERNET, VLAN, COOKED, COOKED_V2, VN_TAG, BACKBONE_TAG, CISCO_HDLC = range(7, 14)
# The rest.
LLC, FDDI, MPLS, PPP, PPPOE, LOOPBACK, NFLOG, PPI, RADIOTAP, WIFI, PADDED_WIFI = range(14, 25)

_LONGEST_LLC_FRAME = 1500  # Up to here, Ethernet's type field is a length.


def layer_table(layers: Mapping[int, int], default: int = UNKNOWN) -> Array:
    """A look-up by a 16-bit number."""
    table = np.full(1 << 16, default, np.uint8)
    table[list(layers)] = list(layers.values())
    return table


_BY_LINK_TYPE = layer_table(
    {
        link_types.ETHERNET: ETHERNET,
        link_types.LINUX_COOKED: COOKED,
        link_types.LINUX_COOKED_V2: COOKED_V2,
        link_types.CISCO_HDLC: CISCO_HDLC,
        link_types.FDDI: FDDI,
        link_types.PPPOE: PPPOE,
        link_types.NFLOG: NFLOG,
        link_types.PPI: PPI,
        link_types.RADIOTAP: RADIOTAP,
        link_types.WIFI: WIFI,
        **dict.fromkeys(link_types.RAW_IP, IP),
        **dict.fromkeys(link_types.LOOPBACK, LOOPBACK),
        **dict.fromkeys(link_types.PPP, PPP),
    },
    UNSUPPORTED,
)
_BY_ETHERTYPE = layer_table(
    {
        **dict.fromkeys([*range(_LONGEST_LLC_FRAME + 1), 0x8870], LLC),
        **dict.fromkeys([0x0800, 0x86DD], IP),
        **dict.fromkeys([0x8100, 0x88A8, 0x9100], VLAN),
        **dict.fromkeys([0x8847, 0x8848], MPLS),
        **dict.fromkeys([0x0806, 0x8035, 0x8809, 0x888E, 0x88CC], LINK_CONTROL),  # ARP, RARP, LACP, EAPOL, LLDP.
        0x6558: ETHERNET,
        0x880B: PPP,
        0x8864: PPPOE,
        0x88E7: BACKBONE_TAG,
        0x8926: VN_TAG,
    }
)


def is_supported(link_type: int) -> bool:
    return _BY_LINK_TYPE[link_type] != UNSUPPORTED


@inline
def look_up(table: Array, number: int) -> int:
    return np.int64(table[np.uint16(number)])  # type: ignore[return-value]


@inline
def of_link_type(link_type: int) -> int:
    return look_up(_BY_LINK_TYPE, link_type)


@inline
def of_ethertype(ethertype: int) -> int:
    return look_up(_BY_ETHERTYPE, ethertype)
