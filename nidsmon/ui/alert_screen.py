"""One alert in full: its reasons, timeline, flows and packets."""

from typing import Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.widgets import Static

from nidsmon.capture.frames import SECOND
from nidsmon.review.dissection import dissect
from nidsmon.review.dossiers import Dossier
from nidsmon.review.evidence import PACKETS_PER_FLOW, as_pcaps
from nidsmon.review.session import Session
from nidsmon.ui.alerts import ALERT_BINDINGS, NO_PACKETS, AlertActions, AlertSummary, timeline
from nidsmon.ui.base import in_background
from nidsmon.ui.dialogs import Detail, Page, footer
from nidsmon.ui.flow_table import FlowTable
from nidsmon.ui.table import Column, ListTable
from nidsmon.wording import local_time, printable


class _PacketTable(ListTable):
    """Rows are a held packet, its line and its fields."""

    COLUMNS = (
        Column("time", 12, lambda row: f"{local_time(row[0].time / SECOND):%H:%M:%S.%f}"[:-3]),
        Column("bytes", 6, lambda row: f"{row[0].wire_length:,}", is_number=True),
        Column("packet", 200, lambda row: row[1], stretches=True),
    )
    empty_text = "Dissecting…"

    def open(self, row: Any) -> None:
        self.app.push_screen(_PacketScreen(row[2]))


class _PacketScreen(Detail):
    def __init__(self, fields: str) -> None:
        super().__init__()
        self._fields = fields

    def compose(self) -> ComposeResult:
        yield Page(Static(Text(self._fields)))
        yield footer()


class AlertScreen(Detail, AlertActions):
    BINDINGS: ClassVar[list[BindingType]] = ALERT_BINDINGS

    def __init__(self, session: Session, dossier: Dossier) -> None:
        super().__init__()
        self.session, self._dossier = session, dossier
        self._packets = _PacketTable(f"Its first packets, up to {PACKETS_PER_FLOW} a flow")

    @property
    def dossier(self) -> Dossier:
        return self._dossier

    def compose(self) -> ComposeResult:
        yield AlertSummary(lambda: self.dossier)
        yield timeline(self.session, lambda: self.dossier)
        flows = FlowTable(self.session, self.dossier.flows, "Its first flows")
        flows.descending = False
        with Container(id="evidence"):
            yield flows
            yield self._packets
        yield footer()

    def on_mount(self) -> None:
        dossier = self.dossier
        if not dossier.packets:
            self._packets.empty_text = NO_PACKETS
            return
        in_background(self, lambda: [(packet, *dissect(packet)) for packet in dossier.packets], self._packets.show_list)
        if dossier.application is None:
            dossier.application = "looking…"

            def name() -> None:
                dossier.application = printable(self.session.applications.name(as_pcaps(dossier.packets)[0]))

            in_background(self, name, lambda _: None)
