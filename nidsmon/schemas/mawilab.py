"""Packets to MAWILab's "flow" records, each of which is one IPv4 packet.

IPv6 packets get a record for scoring, so that a model is not blind to them, but it is not exported.
"""

import numpy as np
import pyarrow as pa

from nidsmon.compiled import Array, kernel, record_type
from nidsmon.flows.packets import ICMP, ICMPV6
from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.extractor import Step
from nidsmon.schemas.per_packet import PacketExtractor, ip_length

_PROTOCOLS = pa.array([str(number) for number in range(256)])


class SchemaExtractor(PacketExtractor):
    schema = load_schema("mawilab")
    row_type = record_type(pro="i2", bytes="i8")
    opens_tunnels = False  # The published rows have GRE as protocol 47, and labels name its outer addresses.

    def __init__(self) -> None:
        self._ipv6_packets = 0

    def fill(self, step: Step, numbers: Array, rows: Array) -> None:
        self._ipv6_packets += _fill(step.data, step.packets, numbers, rows)

    def table(self, rows: Array) -> pa.Table:
        return pa.table(
            {
                "pro": pa.DictionaryArray.from_arrays(rows["pro"].copy(), _PROTOCOLS, safe=False),
                "packets": np.ones(len(rows), np.int64),
                "bytes": rows["bytes"].copy(),
                "durat": np.zeros(len(rows)),
            }
        )

    def is_exported(self, reports: Array) -> Array:
        return super().is_exported(reports) & (reports["ip_version"] == 4)

    @property
    def left_out(self) -> dict[str, int]:
        return {"IPv6": self._ipv6_packets}


@kernel
def _fill(data: Array, packets: Array, numbers: Array, rows: Array) -> int:
    """Returns how many of the packets are IPv6."""
    ipv6_packets = 0
    for place in range(len(numbers)):
        packet, row = packets[numbers[place]], rows[place]
        is_ipv6 = packet.ip_version == 6
        row.pro = ICMP if is_ipv6 and packet.protocol == ICMPV6 else packet.protocol
        row.bytes = ip_length(data, packet)
        ipv6_packets += is_ipv6
    return ipv6_packets
