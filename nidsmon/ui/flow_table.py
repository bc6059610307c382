"""The table of flows, and the screen of one flow's record."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from nidsmon.compiled import Array
from nidsmon.review.flows import FlowStore
from nidsmon.review.query import Query, select
from nidsmon.review.session import Session
from nidsmon.scoring.breakdown import break_down
from nidsmon.ui.base import Tone, in_background, style
from nidsmon.ui.dialogs import Detail, footer
from nidsmon.ui.table import Column, ListTable, Table
from nidsmon.wording import clock_time, counted, local_time, multiple, size

_BAR_CELLS = 3  # On each side of the threshold. Each is a factor of 4.
_WIDEST_ENDPOINT = 47  # IPv6, with a port.
_REST = 25  # While following, it waits this many times as long as a selection took.


def endpoint(flow: dict[str, Any], end: str) -> str:
    address = flow[f"{end}_ip"]
    if flow["protocol"] not in ("tcp", "udp"):
        return address
    return f"[{address}]:{flow[f'{end}_port']}" if ":" in address else f"{address}:{flow[f'{end}_port']}"


def score_bar(ratio: float) -> str:
    filled = math.ceil(math.log(ratio, 4)) + _BAR_CELLS if ratio > 0 else 0
    cells = ("■" * max(filled, 1)).ljust(2 * _BAR_CELLS)
    return f"{cells[:_BAR_CELLS]}│{cells[_BAR_CELLS : 2 * _BAR_CELLS]}"


def score_tone(ratio: float) -> Tone:
    return "alarm" if ratio > 1 else "faint"


class FlowTable(Table):
    """It follows the store until the cursor leaves the top, or it is frozen."""

    COLUMNS = (
        Column("start", 8, lambda flow: clock_time(flow["start"]), "start", is_number=True),
        Column("source", _WIDEST_ENDPOINT, lambda flow: endpoint(flow, "src"), "source", stretches=True),
        Column("destination", _WIDEST_ENDPOINT, lambda flow: endpoint(flow, "dst"), "destination", stretches=True),
        Column("proto", 6, lambda flow: flow["protocol"], "protocol"),
        Column("state", 6, lambda flow: "open" if flow["is_open"] else flow["state"], "state", needs=84),
        Column("seconds", 8, lambda flow: f"{flow['duration']:,.1f}", "duration", is_number=True, needs=122),
        Column(
            "packets", 9, lambda f: f"{f['src_packets'] + f['dst_packets']:,}", "packets", is_number=True, needs=113
        ),
        Column("sent", 7, lambda flow: size(flow["src_bytes"]), "sent", is_number=True, needs=93),
        Column("received", 9, lambda flow: size(flow["dst_bytes"]), "received", is_number=True, needs=103),
        Column("score", 7, lambda flow: multiple(flow["ratio"]), "score", is_number=True),
        Column("", 2 * _BAR_CELLS + 1, lambda flow: score_bar(flow["ratio"]), tone=lambda f: score_tone(f["ratio"])),
    )
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f", "freeze", "Follow or freeze", show=False)]
    sort_key = "start"

    def __init__(self, session: Session, store: FlowStore, title: str = "Flows", query: Query | None = None) -> None:
        super().__init__(title)
        self.session, self.store, self.query_ = session, store, query or Query()
        self.is_frozen = False
        self._places: Array = np.empty(0, np.int64)
        self._selected: tuple[object, ...] = ()  # What `_places` was selected by,
        self._changes = -1  # and from.
        self._is_selecting = False
        self._due = 0.0

    def fetch(self, start: int, stop: int) -> Sequence[Any]:
        return self.store.described(self._places[start:stop])

    def tone_of(self, row: Any) -> Tone:
        return "alarm" if row["ratio"] > 1 else "plain"

    def open(self, row: Any) -> None:
        self.app.push_screen(RecordScreen(self.session, row, self.store.rows[row["place"] :][:1].copy()))

    def action_freeze(self) -> None:
        self.is_frozen = self._is_following
        if not self.is_frozen:
            self.move_to(0)
        self.follow()

    def on_table_moved(self) -> None:
        self._describe()

    def follow(self) -> None:
        wanted, changes = (self.query_, self.sort_key, self.descending), self.store.changes
        is_due = self._is_following and changes != self._changes and time.monotonic() >= self._due
        if (wanted != self._selected or is_due) and not self._is_selecting:
            self._is_selecting, started = True, time.monotonic()

            def show(places: Array) -> None:
                self._is_selecting, self._due = False, time.monotonic() + _REST * (time.monotonic() - started)
                if self._is_following or wanted != self._selected:
                    self._places, self._selected, self._changes = places, wanted, changes
                    self.empty_text = self._empty_text()
                    self.show_rows(len(places))
                self.follow()

            query, key, descending = wanted
            in_background(self, lambda: select(self.store, query, key or "start", descending), show)
        self._describe()

    @property
    def _is_following(self) -> bool:
        return not (self.is_frozen or self.cursor or self.scroll_y)

    def _empty_text(self) -> str:
        if len(self.store):
            return "No flow matches."
        return "No flows." if self.session.is_finished else "No flows yet. Each appears 5 to 10 s after its start."

    def _describe(self) -> None:
        place = f"{self.cursor + 1:,} of {self.count:,}" if self.count else "none"
        order = f"by {self._selected[1]} (s)" if self._selected else ""
        if self.is_news(text := f"{place} {order}, {'following' if self._is_following else 'frozen'} (f)"):
            self.border_subtitle = text


class RecordTable(ListTable):
    COLUMNS: ClassVar[Sequence[Column]] = (
        Column("column", 28, lambda part: part.column.name, needs=130),
        Column("meaning", 90, lambda part: part.column.meaning, stretches=True),
        Column("observed", 10, lambda part: part.observed, is_number=True),
        Column("reconstructed", 13, lambda part: part.reconstructed, is_number=True),
        Column("error", 5, lambda part: f"{part.share:.0%}", is_number=True),
        Column("", 5, lambda part: "■" * round(5 * part.share), tone=lambda part: "accent"),
    )
    opens = False

    def on_table_moved(self) -> None:
        self.border_subtitle = Text(f"{self.selected.column.name}: {self.selected.column.meaning}")


class ClassifiedRecordTable(RecordTable):
    """A classifier reconstructs nothing."""

    COLUMNS = tuple(
        replace(column, heading={"reconstructed": "usually", "error": "share"}.get(column.heading, column.heading))
        for column in RecordTable.COLUMNS
    )


class RecordScreen(Detail):
    def __init__(self, session: Session, flow: dict[str, Any], row: Array) -> None:
        super().__init__()
        self._flow, self._parts = flow, break_down(session.model, session.extractor.table(row))
        self._table_type = ClassifiedRecordTable if session.model.is_classifier else RecordTable

    def compose(self) -> ComposeResult:
        flow = self._flow
        state = "open" if flow["is_open"] else flow["state"]
        verdict = f"{multiple(flow['ratio'])} the threshold: {'anomalous' if flow['ratio'] > 1 else 'ordinary'}"
        yield Static(
            Text.assemble(
                (f"{endpoint(flow, 'src')} → {endpoint(flow, 'dst')}  {flow['protocol']} {state}\n", "bold"),
                f"{local_time(flow['start']):%Y-%m-%d %H:%M:%S}, {flow['duration']:,.3f} s, ",
                f"{counted(flow['src_packets'] + flow['dst_packets'], 'packet')}, ",
                f"{size(flow['src_bytes'])} sent, {size(flow['dst_bytes'])} received\n",
                (verdict, style(self, "alarm" if flow["ratio"] > 1 else "good")),
            ),
            classes="summary",
        )
        yield self._table_type("Its strongest record")
        yield footer()

    def on_mount(self) -> None:
        table = self.query_one(RecordTable)
        table.show_list(self._parts)
        table.move_to(0)
