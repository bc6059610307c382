"""What the pipeline asks of a schema.

A *report* is a copy of a flow that goes with a row: usually its OPEN and ENDED events. Rows are compact, and cheap
to make in step with the tracker; they become a table later, in large batches. The rows of OPEN reports are
provisional: they are scored, and never exported.

Every flow's ENDED event must be passed on exactly once, after the flow's other reports and before any of the next
flow in its slot, even if its row is neither scored nor exported. An extractor may hold reports back, but their
`clock` and `time` must then be those of their release: reports come in order of clock.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from nidsmon.compiled import Array
from nidsmon.flows.flow import Event
from nidsmon.schemas.columns import Schema
from nidsmon.schemas.ends import ends_of_flows


@dataclass(frozen=True)
class Step:
    """A run of packets, and the events among them. An event's `packets_before` gives its place.

    State about a flow's packets goes under `packet.flow_slot`, and starts afresh where `packet.opens_flow`.
    """

    data: Array
    frames: Array
    packets: Array  # One for each frame, decoded or not.
    events: Array
    clock: int  # The tracker's, after the step.
    is_last: bool = False


@dataclass(frozen=True)
class Records:
    reports: Array
    rows: Array  # One for each report.
    clock: int  # How far the traffic has got, on the tracker's clock and as a timestamp.
    time: int
    is_last: bool = False
    source_batches: int = 0  # How many of the source's batches it completes, with those before it.
    clock_step: int = 0  # By how much the timestamps were moved since the batch before.


class Extractor:
    schema: Schema
    row_type: np.dtype[Any]
    counts_messages = False  # Whether each ICMP message is a record of its own.
    opens_tunnels = True  # Whether a packet in a tunnel stands for the one around it.
    reports_packets = False  # Whether it needs PACKET events.

    def build(self, step: Step) -> tuple[Array, Array]:
        """Reports, copied, and their rows."""
        raise NotImplementedError

    def table(self, rows: Array) -> pa.Table:
        raise NotImplementedError

    def is_scored(self, reports: Array) -> Array:
        return np.ones(len(reports), bool)

    def is_exported(self, reports: Array) -> Array:
        return self.is_scored(reports) & (reports["event"] == Event.ENDED)

    def ends(self, reports: Array) -> Array:
        """The `ENDS` of exported records."""
        return ends_of_flows(reports)

    def skip_scoring(self) -> None:
        """Called before the first step if the rows are only exported. Reports then need only suit `ends`."""

    @property
    def overflows(self) -> dict[str, int]:
        """What the bounds on its tables cost."""
        return {}

    @property
    def left_out(self) -> dict[str, int]:
        """Packets that the table has no place for, by kind."""
        return {}


def reports_among(events: Array) -> Array:
    return events.compress(events["event"] >= Event.OPEN)


def named(codes: Array, names: Sequence[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int16), pa.array(names, pa.string()))
