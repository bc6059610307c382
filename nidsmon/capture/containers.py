"""The pcap and pcapng formats: a chunk of bytes in, the frames that lie whole in it out.

libpcap is not used here, because it refuses gzip, and any pcapng file whose interfaces differ.
"""

import struct
from typing import Protocol

import numpy as np

from nidsmon.capture.frames import FRAME, MICROSECOND, SECOND
from nidsmon.compiled import Array, Row, inline, kernel, record_type
from nidsmon.compiled.bytes import ordered32
from nidsmon.compiled.prefetch import CACHE_LINE, prefetch

MAX_RECORD_BYTES = 16 << 20  # Wireshark's limit for a block; the largest packets have 512 KiB.
MAX_INTERFACES = 4096
MAGIC_BYTES = 4
_READ_AHEAD = 4096
_LATEST_SECOND = 2**32  # Later times are clamped, so that sums of times cannot overflow.

_PCAP_FILE_HEADER = 24
_PCAP_RECORD_HEADER = 16
_PCAP_MAGICS = {  # Byte order, and nanoseconds in a unit of the time's fraction.
    b"\xd4\xc3\xb2\xa1": ("<", MICROSECOND),
    b"\xa1\xb2\xc3\xd4": (">", MICROSECOND),
    b"\x4d\x3c\xb2\xa1": ("<", 1),
    b"\xa1\xb2\x3c\x4d": (">", 1),
}

_SECTION_MAGIC = b"\x0a\x0d\x0d\x0a"
_BYTE_ORDER_MAGICS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_SECTION, _INTERFACE, _OBSOLETE_PACKET, _SIMPLE_PACKET, _ENHANCED_PACKET = 0x0A0D0D0A, 1, 2, 3, 6
_BLOCK_OVERHEAD = 12  # Type and length before the body, the length again after it.
_INTERFACE_HEADER, _SIMPLE_HEADER, _PACKET_HEADER = 16, 12, 28
_OPTION_RESOLUTION, _OPTION_OFFSET = 9, 14
_INTERFACE_ROW = record_type(link_type="i8", snap_length="i8", units_per_second="i8", offset_seconds="i8")

# Why a walk stopped.
_NEEDS_MORE, _AT_HEADER_BLOCK, _DAMAGED = range(3)


class Container(Protocol):
    damaged: bool  # Set on meeting a record that cannot be right. Nothing after it can be found.
    header_blocks: int  # The records so far that describe packets.

    def split(self, data: Array) -> tuple[Array, int]:
        """The whole frames in `data`, and how many of its bytes are now used up."""


def recognise(magic: bytes) -> Container | None:
    if magic in _PCAP_MAGICS:
        return _Pcap(*_PCAP_MAGICS[magic])
    return _Pcapng() if magic == _SECTION_MAGIC else None


class _Pcap:
    def __init__(self, order: str, fraction_unit: int) -> None:
        self.damaged, self.header_blocks = False, 0
        self._order = order
        self._fraction_unit = fraction_unit
        self._link_type: int | None = None

    def split(self, data: Array) -> tuple[Array, int]:
        frames = np.empty(len(data) // _PCAP_RECORD_HEADER, FRAME)
        at = 0
        if self._link_type is None:
            if len(data) < _PCAP_FILE_HEADER:
                return frames[:0], 0
            # The upper half of the field describes frame checksums.
            self._link_type = struct.unpack_from(self._order + "20xI", data.data)[0] & 0xFFFF
            at = _PCAP_FILE_HEADER
        count, at, why = _walk_pcap(data, at, self._order == ">", self._fraction_unit, self._link_type, frames)
        self.damaged = why == _DAMAGED
        return frames[:count], at


@inline
def _describe(frame: Row, time: int, offset: int, captured: int, wire_length: int, link_type: int) -> None:
    frame.time, frame.offset, frame.link_type, frame.kept = time, offset, link_type, 1
    frame.captured, frame.wire_length = captured, max(captured, min(wire_length, MAX_RECORD_BYTES))


@inline
def _read_ahead(data: Array, at: int, length: int) -> None:
    """Only a record's length says where the next one lies, so all that follows is fetched."""
    for offset in range(at + _READ_AHEAD, at + _READ_AHEAD + min(length, _READ_AHEAD), CACHE_LINE):
        prefetch(data, offset)


@kernel
def _walk_pcap(
    data: Array, at: int, big_endian: bool, fraction_unit: int, link_type: int, frames: Array
) -> tuple[int, int, int]:
    count = 0
    while at + _PCAP_RECORD_HEADER <= len(data):
        captured, wire_length = ordered32(data, at + 8, big_endian), ordered32(data, at + 12, big_endian)
        # An empty frame at time 0 is the run of zeros that a crash leaves at the end of a file.
        time = ordered32(data, at, big_endian) * SECOND + ordered32(data, at + 4, big_endian) * fraction_unit
        if captured > MAX_RECORD_BYTES or (time == 0 and wire_length == 0):
            return count, at, _DAMAGED
        if at + _PCAP_RECORD_HEADER + captured > len(data):
            break
        _describe(frames[count], time, at + _PCAP_RECORD_HEADER, captured, wire_length, link_type)
        count += 1
        _read_ahead(data, at, _PCAP_RECORD_HEADER + captured)
        at += _PCAP_RECORD_HEADER + captured
    return count, at, _NEEDS_MORE


class _Pcapng:
    """Packet blocks are walked in compiled code; the rare blocks that describe them are read here."""

    def __init__(self) -> None:
        self.damaged, self.header_blocks = False, 0
        self._order = "<"
        self._interfaces = np.zeros(MAX_INTERFACES, _INTERFACE_ROW)
        self._interface_count = 0
        self._latest_time = np.zeros(1, np.int64)

    def split(self, data: Array) -> tuple[Array, int]:
        frames = np.empty(len(data) // (_SIMPLE_HEADER + 4), FRAME)
        count = at = 0
        while True:
            interfaces = self._interfaces[: self._interface_count]
            found, at, why = _walk_pcapng(data, at, self._order == ">", interfaces, self._latest_time, frames[count:])
            count += found
            self.damaged = why == _DAMAGED
            if why != _AT_HEADER_BLOCK or not (length := self._read_header_block(data.data[at:])):
                return frames[:count], at
            at += length
            self.header_blocks += 1

    def _read_header_block(self, data: memoryview) -> int:
        """The length of the block at the start of `data`, or 0 if it is incomplete or damaged."""
        is_section = data[:4] == _SECTION_MAGIC
        order = _BYTE_ORDER_MAGICS.get(bytes(data[8:12])) if is_section else self._order
        length = struct.unpack_from(order + "4xI", data)[0] if order else 0
        if not order or length % 4 or not _INTERFACE_HEADER + 4 <= length <= MAX_RECORD_BYTES:
            self.damaged = True
        elif length > len(data):
            return 0
        elif is_section:
            self._order, self._interface_count = order, 0
        else:
            self._add_interface(data[: length - 4])
        return 0 if self.damaged else length

    def _add_interface(self, block: memoryview) -> None:
        link_type, snap_length = struct.unpack_from(self._order + "8xH2xI", block)
        units_per_second, offset_seconds = 10**6, 0
        at = _INTERFACE_HEADER
        while at + 4 <= len(block):
            code, length = struct.unpack_from(self._order + "HH", block, at)
            value = block[at + 4 : at + 4 + length]
            if code == _OPTION_RESOLUTION and len(value) == 1:
                units_per_second = (2 if value[0] & 0x80 else 10) ** (value[0] & 0x7F)
            elif code == _OPTION_OFFSET and len(value) == 8:
                (offset_seconds,) = struct.unpack(self._order + "q", value)
            elif code == 0:
                break
            at += 4 + (length + 3) // 4 * 4
        if self._interface_count == MAX_INTERFACES or units_per_second >= 2**63:
            self.damaged = True
            return
        offset_seconds = min(max(offset_seconds, -_LATEST_SECOND), _LATEST_SECOND)
        self._interfaces[self._interface_count] = link_type, snap_length, units_per_second, offset_seconds
        self._interface_count += 1


@inline
def _block_time(data: Array, at: int, big_endian: bool, interface: Row) -> int:
    units = np.uint64(ordered32(data, at, big_endian) << 32 | ordered32(data, at + 4, big_endian))
    per_second = np.uint64(interface.units_per_second)
    seconds = np.int64(min(units // per_second, np.uint64(_LATEST_SECOND))) + interface.offset_seconds
    fraction = np.int64(np.float64(units % per_second) * (SECOND / interface.units_per_second))
    return min(max(seconds, 0), _LATEST_SECOND) * SECOND + fraction  # type: ignore[return-value]


@kernel
def _walk_pcapng(
    data: Array, at: int, big_endian: bool, interfaces: Array, latest_time: Array, frames: Array
) -> tuple[int, int, int]:
    count = 0
    while at + _BLOCK_OVERHEAD <= len(data):
        kind, length = ordered32(data, at, big_endian), ordered32(data, at + 4, big_endian)
        if kind in (_SECTION, _INTERFACE):
            return count, at, _AT_HEADER_BLOCK
        if length % 4 or not _BLOCK_OVERHEAD <= length <= MAX_RECORD_BYTES:
            return count, at, _DAMAGED
        if at + length > len(data):
            break
        if ordered32(data, at + length - 4, big_endian) != length:
            return count, at, _DAMAGED
        if kind in (_ENHANCED_PACKET, _OBSOLETE_PACKET):
            if length < _PACKET_HEADER + 4:
                return count, at, _DAMAGED
            number, captured = ordered32(data, at + 8, big_endian), ordered32(data, at + 20, big_endian)
            if kind == _OBSOLETE_PACKET:  # The number shares its word with a count of drops.
                number = number >> 16 if big_endian else number & 0xFFFF
            if number >= len(interfaces) or _PACKET_HEADER + captured + 4 > length:
                return count, at, _DAMAGED
            interface, wire_length = interfaces[number], ordered32(data, at + 24, big_endian)
            latest_time[0] = _block_time(data, at + 12, big_endian, interface)
            _describe(frames[count], latest_time[0], at + _PACKET_HEADER, captured, wire_length, interface.link_type)
            count += 1
        elif kind == _SIMPLE_PACKET:  # It has no time of its own.
            if length < _SIMPLE_HEADER + 4 or len(interfaces) == 0:
                return count, at, _DAMAGED
            interface, wire_length = interfaces[0], ordered32(data, at + 8, big_endian)
            captured = min(wire_length, length - _SIMPLE_HEADER - 4, interface.snap_length or wire_length)
            _describe(frames[count], latest_time[0], at + _SIMPLE_HEADER, captured, wire_length, interface.link_type)
            count += 1
        _read_ahead(data, at, length)
        at += length
    return count, at, _NEEDS_MORE
