"""The shape of the name in a DNS query. The name itself is not kept."""

from nidsmon.compiled import Array, Row, inline
from nidsmon.compiled.bytes import big16, byte

_HEADER = 12
_IS_RESPONSE = 0x80
_LONGEST_LABEL, _LONGEST_NAME = 63, 255
_LONG_LABEL, _LONG_NAME = 36, 80  # Past a UUID or an MD5 digest, and a reverse look-up in IPv6.


@inline
def measure_question(data: Array, at: int, end: int, packet: Row) -> None:
    """`at` is where the message starts. A name that the capture cuts short counts as far as it was announced."""
    if at + _HEADER >= end or byte(data, at + 2) & _IS_RESPONSE or big16(data, at + 4) == 0:
        return
    length = 0
    while at + _HEADER + length < end and length < _LONGEST_NAME:
        label = byte(data, at + _HEADER + length)
        if not 0 < label <= _LONGEST_LABEL:
            break
        packet.longest_label = max(packet.longest_label, label)
        length += label + 1
    packet.is_long_lookup = packet.longest_label > _LONG_LABEL or length > _LONG_NAME
