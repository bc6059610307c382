"""What the pipeline asks of a schema.

A *report* is an OPEN or ENDED event. An extractor gives one row for each: compact, and cheap to make in step with
the tracker. Rows become a table later, in large batches. The rows of OPEN reports are provisional: they are
scored, and never exported.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from nidsmon.compiled import Array
from nidsmon.flows.flow import Event
from nidsmon.schemas.columns import Schema


@dataclass(frozen=True)
class Records:
    reports: Array
    rows: Array  # One for each report.
    clock: int  # How far the traffic has got, on the tracker's clock and as a timestamp.
    time: int
    is_last: bool = False


class Extractor:
    schema: Schema
    row_type: np.dtype[Any]
    counts_messages = False  # Whether each ICMP message is a record of its own.

    def build(self, packets: Array, events: Array) -> tuple[Array, Array]:
        """The reports among `events`, copied, and their rows."""
        raise NotImplementedError

    def table(self, rows: Array) -> pa.Table:
        raise NotImplementedError

    def is_scored(self, reports: Array) -> Array:
        return np.ones(len(reports), bool)

    def is_exported(self, reports: Array) -> Array:
        return self.is_scored(reports) & (reports["event"] == Event.ENDED)

    @property
    def overflows(self) -> dict[str, int]:
        """What the bounds on its tables cost."""
        return {}


def reports_among(events: Array) -> Array:
    return events.compress(events["event"] >= Event.OPEN)


def named(codes: Array, names: Sequence[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int16), pa.array(names, pa.string()))
