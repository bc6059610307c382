"""The table of flows. Only the visible lines are ever formatted."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from nidsmon.flows.flow import Event
from nidsmon.schemas.flow import flow_table
from nidsmon.ui import palette
from nidsmon.ui.history import History
from nidsmon.wording import local_time, multiple, size

_BAR_CELLS = 8  # Half lie below the threshold, and each is a factor of 4.
_WIDEST_ENDPOINT = 47  # IPv6, with a port.


def _endpoint(flow: dict[str, Any], end: str) -> str:
    address = flow[f"{end}_ip"]
    if flow["protocol"] not in ("tcp", "udp"):
        return address
    return f"[{address}]:{flow[f'{end}_port']}" if ":" in address else f"{address}:{flow[f'{end}_port']}"


def _bar(ratio: float) -> str:
    filled = math.ceil(math.log(ratio, 4)) + _BAR_CELLS // 2 if ratio > 0 else 0
    cells = ("■" * max(filled, 1)).ljust(_BAR_CELLS)[:_BAR_CELLS]
    return f"{cells[: _BAR_CELLS // 2]}│{cells[_BAR_CELLS // 2 :]}"


@dataclass(frozen=True)
class _Column:
    heading: str
    width: int  # 0 for an endpoint, which takes what is left.
    align: Literal["left", "right"]
    needs: int  # The width of screen from which it is shown.
    text: Callable[[dict[str, Any]], str]


_COLUMNS = (
    _Column("start", 8, "left", 0, lambda flow: f"{local_time(flow['start']):%H:%M:%S}"),
    _Column("source", 0, "left", 0, lambda flow: _endpoint(flow, "src")),
    _Column("destination", 0, "left", 0, lambda flow: _endpoint(flow, "dst")),
    _Column("proto", 5, "left", 0, lambda flow: flow["protocol"]),
    _Column("state", 6, "left", 0, lambda flow: "open" if flow["is_open"] else flow["state"]),
    _Column("seconds", 8, "right", 120, lambda flow: f"{flow['duration']:,.1f}"),
    _Column("packets", 9, "right", 110, lambda flow: f"{flow['src_packets'] + flow['dst_packets']:,}"),
    _Column("sent", 7, "right", 88, lambda flow: size(flow["src_bytes"])),
    _Column("received", 8, "right", 100, lambda flow: size(flow["dst_bytes"])),
    _Column("score", 7, "right", 0, lambda flow: multiple(flow["ratio"])),
    _Column("", _BAR_CELLS + 1, "left", 130, lambda flow: _bar(flow["ratio"])),
)


class FlowList(ScrollView, can_focus=True):
    """It follows the newest flows while it is scrolled to the top, and otherwise holds still."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "scroll_down", show=False),
        Binding("k", "scroll_up", show=False),
        Binding("g", "scroll_home", show=False),
        Binding("G", "scroll_end", show=False),
    ]

    def __init__(self, history: History) -> None:
        super().__init__()
        self.only_anomalous = False
        self._history = history
        self._places = np.empty(0, np.int64)
        self._shown: object = None

    def follow(self) -> None:
        wanted = self._history.flow_changes, self.only_anomalous
        if self.scroll_y == 0 and wanted != self._shown:
            self._shown = wanted
            with self._history.lock:
                self._places = self._history.flows.newest_first(self.only_anomalous)
            self.virtual_size = Size(0, len(self._places) + 1)
            self.refresh()
        self.border_title = "Anomalous flows" if self.only_anomalous else "Flows"
        self.border_subtitle = f"{len(self._places):,} held" + (", paused: Home follows" if self.scroll_y else "")

    def render_line(self, y: int) -> Strip:
        position = self.scroll_offset.y + y - 1
        if y == 0:
            text = self._line(lambda column: column.heading, "bold")
        elif position < len(self._places):
            flow = self._flow(self._places[position])
            text = self._line(lambda column: column.text(flow), palette.ANOMALOUS if flow["ratio"] > 1 else "")
        else:
            text = Text(self._empty_message() if position == 0 else "", palette.FAINT, end="")
        strip = Strip(self.app.console.render(text, self.app.console.options.update(width=1000, no_wrap=True)))
        return strip.apply_style(self.rich_style).adjust_cell_length(
            self.scrollable_content_region.width, self.rich_style
        )

    def _empty_message(self) -> str:
        return (
            "No flow is anomalous." if self.only_anomalous else "No flows yet. Each appears 5 to 10 s after its start."
        )

    def _flow(self, place: int) -> dict[str, Any]:
        with self._history.lock:
            report, ratio = self._history.flows.flows[place : place + 1].copy(), self._history.flows.ratios[place]
        return flow_table(report).to_pylist()[0] | {"ratio": ratio, "is_open": report["event"][0] != Event.ENDED}

    def _line(self, text_of: Callable[[_Column], str], style: str) -> Text:
        columns = [column for column in _COLUMNS if column.needs <= self.outer_size.width]
        spare = self.scrollable_content_region.width - sum(column.width + 1 for column in columns) + 1
        cells = [Text(text_of(column), justify=column.align) for column in columns]
        for column, cell in zip(columns, cells, strict=True):
            width = column.width or min(max(spare // 2, 8), _WIDEST_ENDPOINT)
            cell.truncate(width, overflow="ellipsis")
            cell.align(column.align, width)
        line = Text(" ", end="").join(cells)
        line.stylize(style)
        return line
