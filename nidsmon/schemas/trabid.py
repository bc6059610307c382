"""Packets to TRAbID's records: a packet's header fields, and the counters of its hosts and service.

The table has only IPv4. An IPv6 packet fills the columns that have a counterpart, and leaves the others 0.
"""

import numpy as np
import pyarrow as pa

from nidsmon.compiled import Array, Row, inline, kernel, record_type
from nidsmon.compiled.bytes import big16, byte
from nidsmon.flows.packets import ACK, DST, FIN, RST, SRC, SYN, TCP, UDP, URG
from nidsmon.flows.traits import is_icmp
from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.extractor import Step
from nidsmon.schemas.per_packet import PacketExtractor, ip_length
from nidsmon.schemas.trabid_window import PSH, Window, enter, new_window, overflows_of

_SCHEMA = load_schema("trabid")
_RESERVED, _DONT_FRAGMENT = 0x80, 0x40
_FRAGMENT_UNIT = 8
_WIDE = [name for name in _SCHEMA.columns if name.startswith("num_bytes") or name in ("ip_id", "tcp_seq", "tcp_ack")]
_NARROW = [name for name in _SCHEMA.columns if name not in _WIDE]
_BLOCK_ROWS = 64  # They fit the first cache.


class SchemaExtractor(PacketExtractor):
    schema = _SCHEMA
    row_type = record_type(**dict.fromkeys(_WIDE, "i8"), **dict.fromkeys(_NARROW, "i4"))

    def __init__(self) -> None:
        self._window = new_window()

    def fill(self, step: Step, numbers: Array, rows: Array) -> None:
        _fill(self._window, step.data, step.frames, step.packets, numbers, rows)

    def table(self, rows: Array) -> pa.Table:
        """With 32 bits where they suffice: there is a row for each packet."""
        columns: dict[str, Array] = {}
        for names, kind, first in ((_WIDE, np.int64, 0), (_NARROW, np.int32, 2 * len(_WIDE))):
            values = np.empty((len(names), len(rows)), kind)
            _transpose(rows.view(kind).reshape(-1, rows.itemsize // values.itemsize), first, values)
            columns.update(zip(names, values, strict=True))
        return pa.table({name: columns[name] for name in self.schema.columns})

    @property
    def overflows(self) -> dict[str, int]:
        return overflows_of(self._window)


@inline
def _ip_header(data: Array, packet: Row, row: Row) -> None:
    at = packet.ip_offset
    row.ip_len, row.ip_id, row.ip_proto = ip_length(data, packet), packet.datagram_id, packet.protocol
    row.ip_offset, row.ip_MF = packet.fragment_offset // _FRAGMENT_UNIT, packet.more_fragments
    if packet.ip_version == 4:
        row.ip_type, row.ip_checksum = byte(data, at + 1), big16(data, at + 10)
        row.ip_RF, row.ip_DF = byte(data, at + 6) & _RESERVED != 0, byte(data, at + 6) & _DONT_FRAGMENT != 0
    else:
        row.ip_type = big16(data, at) >> 4 & 0xFF


@inline
def _tcp_header(packet: Row, row: Row) -> None:
    row.tcp_sport, row.tcp_dport = packet.port[SRC], packet.port[DST]
    row.tcp_seq, row.tcp_ack, flags = packet.sequence, packet.acknowledged, packet.tcp_flags
    row.tcp_ffyn, row.tcp_fsyn, row.tcp_frst = flags & FIN != 0, flags & SYN != 0, flags & RST != 0
    row.tcp_fpush, row.tcp_fack, row.tcp_furg = flags & PSH != 0, flags & ACK != 0, flags & URG != 0


@inline
def _field(data: Array, at: int, end: int) -> int:
    """0 if the snap length cut it off."""
    return big16(data, at) if at + 2 <= end else 0


@inline
def _transport_header(data: Array, end: int, packet: Row, row: Row) -> None:
    at = packet.transport_offset
    if packet.protocol == TCP:
        _tcp_header(packet, row)
    elif packet.protocol == UDP:
        row.udp_sport, row.udp_dport = packet.port[SRC], packet.port[DST]
        row.udp_len, row.udp_chk = _field(data, at + 4, end), _field(data, at + 6, end)
    elif is_icmp(packet):
        row.icmp_type, row.icmp_code, row.icmp_chk = packet.port[SRC], packet.icmp_code, _field(data, at + 2, end)


@kernel
def _fill(window: Window, data: Array, frames: Array, packets: Array, numbers: Array, rows: Array) -> None:
    for place in range(len(numbers)):
        frame, packet, row = frames[numbers[place]], packets[numbers[place]], rows[place]
        row.fr_length = frame.wire_length
        _ip_header(data, packet, row)
        if not packet.is_continuation:
            _transport_header(data, frame.offset + frame.captured, packet, row)
        enter(window, packet, row)


@kernel
def _transpose(rows: Array, first: int, columns: Array) -> None:
    """A block at a time. NumPy would read all the rows again for each column."""
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = rows[start : start + _BLOCK_ROWS]
        for column in range(len(columns)):
            source, target = block[:, first + column], columns[column, start:]
            for number in range(len(block)):
                target[number] = source[number]
