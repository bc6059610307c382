"""The table of hosts, and the screen of one host."""

import socket
import time
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array
from nidsmon.review.query import parse_query
from nidsmon.review.session import Session
from nidsmon.ui.alerts import AlertTable
from nidsmon.ui.base import in_background, tell
from nidsmon.ui.dialogs import Detail, footer
from nidsmon.ui.flow_table import FlowTable, score_tone
from nidsmon.ui.table import Column, Table
from nidsmon.wording import clock_time, counted, local_time, multiple, size

_REORDER_SECONDS = 1


def _worst(host: dict[str, Any]) -> str:
    return multiple(host["worst"]) if host["worst"] else "-"


def _names(host: dict[str, Any]) -> str:
    return ", ".join(filter(None, dict.fromkeys([host["names"].dhcp, host["names"].dns])))


class HostTable(Table):
    COLUMNS = (
        Column("host", 39, lambda host: host["address"], "address", stretches=True),
        Column("name", 60, _names, stretches=True, needs=56),
        Column("MAC", 17, lambda host: host["names"].mac, needs=112),
        Column("first seen", 11, lambda host: clock_time(host["first_seen"] / SECOND), "first_seen", True, needs=90),
        Column("flows", 7, lambda host: f"{host['flows']:,}", "flows", is_number=True, needs=70),
        Column("peers", 6, lambda host: f"{host['peers']:,}", "peers", is_number=True, needs=70),
        Column("sent", 7, lambda host: size(host["sent"]), "sent", is_number=True, needs=70),
        Column("received", 9, lambda host: size(host["received"]), "received", is_number=True, needs=70),
        Column("worst", 8, _worst, "worst", is_number=True, tone=lambda host: score_tone(host["worst"])),
    )
    BINDINGS: ClassVar[list[BindingType]] = [Binding("d", "look_up", "Ask DNS", tooltip="Ask DNS for the host's name")]
    sort_key = "worst"
    empty_text = "No hosts yet."

    def __init__(self, session: Session, title: str) -> None:
        super().__init__(title)
        self.session = session
        self._places: Array = np.empty(0, np.int64)
        self._order: object = None
        self._due = 0.0

    def fetch(self, start: int, stop: int) -> Sequence[Any]:
        hosts = self.session.hosts.described(self._places[start:stop])
        return [host | {"names": self.session.names.of(int(host["high"][0]), int(host["low"][0]))} for host in hosts]

    def open(self, row: Any) -> None:
        self.app.push_screen(HostScreen(self.session, row))

    def follow(self) -> None:
        """Rows keep their order while the cursor is among them."""
        order = self.sort_key or "", self.descending
        if (order != self._order or time.monotonic() >= self._due) and self.is_news(order, self.session.flows.changes):
            if order != self._order or not (self.cursor or self.scroll_y):
                self._places = self.session.hosts.ordered(*order)
            self._order, self._due = order, time.monotonic() + _REORDER_SECONDS
            self.border_subtitle = f"{counted(len(self._places), 'host')}; s sorts"
            self.show_rows(len(self._places))

    def action_look_up(self) -> None:
        if host := self.selected:
            address = host["address"]
            in_background(
                self,
                lambda: socket.gethostbyaddr(address)[0],
                lambda name: tell(self, f"{address} is {name}"),
                lambda _: tell(self, f"DNS has no name for {address}"),
            )


class HostScreen(Detail):
    AUTO_FOCUS = "FlowTable"

    def __init__(self, session: Session, host: dict[str, Any]) -> None:
        super().__init__()
        self.session, self._host = session, host

    def compose(self) -> ComposeResult:
        host, address = self._host, self._host["address"]
        yield Static(
            Text.assemble(
                (address, "bold"),
                *(f"  {name}" for name in (_names(host), host["names"].mac) if name),
                f"\nFirst seen {local_time(host['first_seen'] / SECOND):%Y-%m-%d %H:%M:%S}, ",
                f"last {clock_time(host['last_seen'] / SECOND)}; worst score {_worst(host)}\n",
                f"{counted(host['flows'], 'flow')} with {counted(host['peers'], 'peer')}; ",
                f"{size(host['sent'])} sent, {size(host['received'])} received",
            ),
            classes="summary",
        )
        yield AlertTable(self.session, "Its alerts", lambda each: address in (each.alert.source, each.alert.target))
        yield FlowTable(self.session, self.session.flows, "Its flows", parse_query(f"host:{address}"))
        yield footer()
