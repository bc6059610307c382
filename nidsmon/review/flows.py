"""The newest flows, each at its latest report and with its strongest record."""

from typing import Any

import numpy as np

from nidsmon.compiled import NONE, Array, Row, inline, kernel, record_type
from nidsmon.compiled.bytes import copy_bytes
from nidsmon.flows.flow import Event
from nidsmon.flows.packets import DST, ENDPOINT_FIELDS, SRC
from nidsmon.schemas.flow import flow_table

MAX_FLOWS_HELD = 1 << 20

HELD = record_type(
    id="i8",
    start="i8",
    last="i8",
    **ENDPOINT_FIELDS,
    state="u1",
    is_open="?",
    packets="2i8",
    bytes="2i8",
    ip_bytes="2i8",
    ratio="f4",  # Its score as a multiple of the threshold.
)


class FlowStore:
    """A flow's place follows from its id, so the oldest makes way."""

    def __init__(self, row_type: np.dtype[Any], capacity: int = MAX_FLOWS_HELD) -> None:
        self.flows, self.rows = np.zeros(capacity, HELD), np.zeros(capacity, row_type)
        self.changes = 0
        self._is_held = np.zeros(capacity, bool)
        self._newest = NONE

    def add(self, reports: Array, rows: Array, ratios: Array, places: Array | None = None) -> None:
        """`ratios` are the records' own. A caller that picks a few flows gives their `places`."""
        places = reports["id"] % len(self.flows) if places is None else places
        _hold(self.flows, self.rows.view(np.uint8), self._is_held, reports, rows.view(np.uint8), ratios, places)
        if len(reports):
            self._newest = max(self._newest, int(reports["id"].max()))
            self.changes += 1

    def __len__(self) -> int:
        return int(np.count_nonzero(self._is_held))

    def newest_first(self, is_wanted: Array | None = None) -> Array:
        """Places in `flows`. `is_wanted` may cover only the part that is `used`."""
        places = np.flatnonzero(self._is_held if is_wanted is None else self._is_held[: len(is_wanted)] & is_wanted)
        return np.roll(places, -places.searchsorted(self._newest % len(self.flows), "right"))[::-1]

    @property
    def used(self) -> Array:
        return self.flows[: self._newest + 1]

    def described(self, places: Array) -> list[dict[str, Any]]:
        """The `flow` columns of a screenful, plus `id`, `place`, `ratio` and `is_open`."""
        flows = self.flows.take(places)
        extras = zip(flows["id"].tolist(), places.tolist(), flows["ratio"].tolist(), flows["is_open"], strict=True)
        return [
            row | dict(zip(("id", "place", "ratio", "is_open"), extra, strict=True))
            for row, extra in zip(flow_table(flows).to_pylist(), extras, strict=True)
        ]


@inline
def _copy_flow(flow: Row, report: Row) -> None:
    flow.start, flow.last, flow.state, flow.is_open = (
        report.start,
        report.last,
        report.state,
        report.event != Event.ENDED,
    )
    flow.ip_version, flow.protocol = report.ip_version, report.protocol
    for side in (SRC, DST):
        flow.high[side], flow.low[side], flow.port[side] = report.high[side], report.low[side], report.port[side]
        flow.packets[side], flow.bytes[side] = report.packets[side], report.bytes[side]
        flow.ip_bytes[side] = report.ip_bytes[side]


@kernel
def _hold(
    flows: Array, held_rows: Array, is_held: Array, reports: Array, rows: Array, ratios: Array, places: Array
) -> None:
    width = len(held_rows) // len(flows)
    for number in range(len(reports)):
        report, place = reports[number], places[number]
        flow = flows[place]
        is_new = not is_held[place] or flow.id < report.id
        if is_new:
            flow.id, flow.ratio = report.id, NONE
        if flow.id == report.id:
            if is_new or not report.is_message:
                _copy_flow(flow, report)
            if ratios[number] > flow.ratio:
                flow.ratio = ratios[number]
                copy_bytes(held_rows, place * width, rows, number * width, width)
            is_held[place] = True
