"""What the tables with a record for each connection have in common."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from nidsmon.compiled import Array, Row, inline, record_type
from nidsmon.flows.flow import REPORT_INTERVAL, Ending, Event, State
from nidsmon.flows.packets import DST, SRC, TCP
from nidsmon.flows.policy import Timer
from nidsmon.schemas.columns import Schema
from nidsmon.schemas.extractor import named


def row_type_of(schema: Schema, **own_fields: Any) -> np.dtype[Any]:
    """Rates are held in hundredths, and categories as places in a list of names."""
    wide = {"count": "i8", "real": "f8"}
    numbers = {column.name: wide[column.type] for column in schema.extracted if column.type in wide}
    others = {column.name: "u1" for column in schema.extracted if column.type not in wide}
    return record_type(**own_fields, **numbers, **others)


def table_of(rows: Array, schema: Schema, names: Mapping[str, Sequence[str]]) -> pa.Table:
    """`names` is for the categories that have more than their vocabulary. An unavailable column is 0."""
    columns = dict.fromkeys(schema.columns, pa.array(np.zeros(len(rows), np.int64)))
    for column in schema.extracted:
        values = rows[column.name]
        if column.type == "category":
            columns[column.name] = named(values, names.get(column.name, column.vocabulary))
        elif column.type == "rate":
            columns[column.name] = values / 100
        else:
            columns[column.name] = values.astype(np.int64 if column.is_whole else np.float64)
    return pa.table(columns)


@inline
def rate(part: int, whole: int) -> int:
    """In hundredths. The tables round a single-precision quotient: 1/40 is 0.03 there, and 1/200 is 0.00."""
    return int(np.rint(np.float64(np.float32(part) / np.float32(max(whole, 1))) * 100))


@inline
def state_so_far(flow: Row) -> int:
    """A TCP connection that is in use and has not been seen to fail counts as a good one."""
    is_healthy = flow.confirmed and flow.timer == Timer.IDLE and flow.ending != Ending.NATURAL
    return State.SF.value if is_healthy and flow.protocol == TCP else flow.state


@inline
def reported_state(flow: Row) -> int:
    return flow.state if flow.event == Event.ENDED else state_so_far(flow)


@inline
def extent(flow: Row) -> tuple[int, int, int]:
    """Its duration, and its payload each way. While it is open, since its last report: nothing grows with its age."""
    if flow.event != Event.OPEN:
        return flow.last - flow.start, flow.bytes[SRC], flow.bytes[DST]
    sent, received = flow.bytes[SRC] - flow.reported_bytes[SRC], flow.bytes[DST] - flow.reported_bytes[DST]
    return min(flow.last - flow.reported_last, REPORT_INTERVAL), max(sent, 0), max(received, 0)


@inline
def is_to_itself(flow: Row) -> bool:
    """Whether the address and the port are the same at both ends."""
    return flow.high[SRC] == flow.high[DST] and flow.low[SRC] == flow.low[DST] and flow.port[SRC] == flow.port[DST]
