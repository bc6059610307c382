"""What the tables with a record for each packet share.

To be scored, a record needs a copy of its flow, which is larger than the record. To be exported it needs only its
`ENDS`, which then stand in for the reports. A fragment that comes before its datagram's transport header belongs to
no flow yet: it is exported, and not scored.
"""

import numpy as np

from nidsmon.compiled import Array, Row, inline, kernel
from nidsmon.compiled.bytes import big16
from nidsmon.flows.flow import Event
from nidsmon.flows.packets import DST, Outcome
from nidsmon.schemas.ends import ENDS, copy_endpoints
from nidsmon.schemas.extractor import Extractor, Step

_IPV6_HEADER = 40


class PacketExtractor(Extractor):
    reports_packets = True

    def fill(self, step: Step, numbers: Array, rows: Array) -> None:
        """A row for each of the step's packets that `numbers` names."""
        raise NotImplementedError

    def build(self, step: Step) -> tuple[Array, Array]:
        outcomes = step.packets["outcome"]
        numbers = np.flatnonzero((outcomes == Outcome.DECODED.value) | (outcomes == Outcome.STRAY_FRAGMENT.value))
        rows = np.zeros(len(numbers), self.row_type)
        self.fill(step, numbers, rows)
        if not self.reports_packets:
            ends = np.zeros(len(numbers), ENDS)
            _fill_ends(step.packets, numbers, ends)
            return ends, rows
        reports = step.events.compress(step.events["event"] >= Event.ENDED)
        reported_rows = np.zeros(len(reports), self.row_type)
        _line_up(reports, numbers, rows, reported_rows)
        return reports, reported_rows

    def is_scored(self, reports: Array) -> Array:
        return reports["event"] == Event.PACKET

    def is_exported(self, reports: Array) -> Array:
        return self.is_scored(reports) if self.reports_packets else np.ones(len(reports), bool)

    def ends(self, reports: Array) -> Array:
        return reports

    def skip_scoring(self) -> None:
        self.reports_packets = False


@inline
def ip_length(data: Array, packet: Row) -> int:
    """Its own: `ip_bytes` also holds the fragments that it stands for."""
    if packet.frames == 1:
        return packet.ip_bytes
    if packet.ip_version == 4:
        return big16(data, packet.ip_offset + 2)
    return _IPV6_HEADER + big16(data, packet.ip_offset + 4)


@kernel
def _fill_ends(packets: Array, numbers: Array, all_ends: Array) -> None:
    for place in range(len(numbers)):
        packet, ends = packets[numbers[place]], all_ends[place]
        copy_endpoints(packet, ends)
        ends.start = ends.last = packet.time
        ends.is_reply, ends.tcp_flags = packet.side == DST, packet.tcp_flags


@kernel
def _line_up(reports: Array, numbers: Array, rows: Array, reported_rows: Array) -> None:
    place = 0
    for number in range(len(reports)):
        if reports[number].event == Event.PACKET:
            while numbers[place] < reports[number].packets_before:
                place += 1
            reported_rows[number] = rows[place]
