"""Who a record is about, and when: what `--addresses` shows, and what labels are joined on."""

import numpy as np
import pyarrow as pa

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array, Row, inline, kernel, record_type
from nidsmon.flows.addresses import address_column
from nidsmon.flows.packets import DST, ENDPOINT_FIELDS, SRC
from nidsmon.flows.policy import sender_side

ENDS = record_type(
    **ENDPOINT_FIELDS,
    start="i8",
    last="i8",
    is_reply="?",  # Its source did not open the exchange.
    is_two_way="?",  # It also holds packets from its destination.
    tcp_flags="u1",  # Of a packet.
    icmp_code="u1",
)


def ends_of_flows(flows: Array) -> Array:
    ends = np.zeros(len(flows), ENDS)
    _fill(flows, ends)
    return ends


def address_columns(ends: Array) -> dict[str, pa.Array]:
    """Under the names that `flow` rows use."""
    columns = {"start": pa.array(in_seconds(ends["start"])), "end": pa.array(in_seconds(ends["last"]))}
    for side, prefix in ((SRC, "src"), (DST, "dst")):
        columns[f"{prefix}_ip"] = address_column(ends, side)
        columns[f"{prefix}_port"] = pa.array(ends["port"][:, side].astype(np.int64))
    return columns


def in_seconds(times: Array) -> Array:
    seconds, fraction = np.divmod(times, SECOND)
    return seconds + fraction / SECOND


@inline
def copy_endpoints(original: Row, ends: Row) -> None:
    for side in (SRC, DST):
        ends.high[side], ends.low[side], ends.port[side] = original.high[side], original.low[side], original.port[side]
    ends.ip_version, ends.protocol, ends.icmp_code = original.ip_version, original.protocol, original.icmp_code


@kernel
def _fill(flows: Array, all_ends: Array) -> None:
    for number in range(len(flows)):
        flow, ends = flows[number], all_ends[number]
        copy_endpoints(flow, ends)
        ends.start, ends.last, ends.is_two_way = flow.start, flow.last, flow.packets[DST] > 0
        ends.is_reply = flow.is_message and sender_side(ends) == DST
