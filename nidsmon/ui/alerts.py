"""The list of alerts, and what can be done with one."""

from collections.abc import Callable
from typing import Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widget import Widget
from textual.widgets import Static

from nidsmon.alerts.alert import SEVERITIES
from nidsmon.review.dossiers import Dossier
from nidsmon.review.evidence import save_packets
from nidsmon.review.session import Session
from nidsmon.ui.base import SEVERITY_TONES, Follower, Tone, in_background, style, tell
from nidsmon.ui.charts import ScoreChart
from nidsmon.ui.dialogs import Choice
from nidsmon.ui.table import Column, ListTable
from nidsmon.wording import clock_time, counted, local_time, multiple

NO_PACKETS = "Its packets are no longer held: newer traffic took their place before the alert opened."
ALERT_BINDINGS: list[BindingType] = [
    Binding("a", "acknowledge", "Ack", tooltip="Acknowledge the alert"),
    Binding("m", "mute", "Mute", tooltip="Mute alerts like this one"),
    Binding("N", "normal", "Normal", tooltip="Mark the alert as normal"),
    Binding("c", "copy", "Copy", tooltip="Copy a Wireshark filter"),
    Binding("w", "write", "Save", tooltip="Save the alert's packets"),
]
_MUTE_SECONDS = {"For an hour": 3600, "For a day": 86400, "For a week": 7 * 86400, "For good": 0}
_SORT_KEYS: dict[str, Callable[[Dossier], Any]] = {
    "severity": lambda each: (each.needs_attention, -each.alert.severity, each.alert.time),
    "time": lambda each: each.alert.time,
    "host": lambda each: (len(each.alert.host), each.alert.host, each.alert.time),
    "kind": lambda each: (each.alert.kind, each.alert.time),
    "score": lambda each: each.alert.ratio,
    "status": lambda each: (each.status, each.alert.time),
}


class AlertActions(Widget):
    """For a widget or screen with ALERT_BINDINGS."""

    session: Session

    @property
    def dossier(self) -> Dossier | None:
        raise NotImplementedError

    def action_acknowledge(self) -> None:
        if dossier := self.dossier:
            dossier.is_acknowledged = not dossier.is_acknowledged
            self.session.dossiers.changes += 1

    def action_mute(self) -> None:
        if dossier := self.dossier:
            choice = Choice(f"Mute {_scope(dossier)}", list(_MUTE_SECONDS))
            self.app.push_screen(
                choice, lambda chosen: self._mute(dossier, _MUTE_SECONDS[chosen], False) if chosen else None
            )

    def action_normal(self) -> None:
        if dossier := self.dossier:
            choice = Choice(
                f"Is {_scope(dossier)} normal?", ["Yes: mute it for good, and let the next baseline learn it"]
            )
            self.app.push_screen(choice, lambda chosen: self._mute(dossier, 0, True) if chosen else None)

    def _mute(self, dossier: Dossier, seconds: int, is_normal: bool) -> None:
        in_background(
            self,
            lambda: self.session.mute(dossier, seconds, is_normal),
            lambda path: tell(self, f"Muted, in {path}. `nidsmon mute` lists and removes mutes."),
        )

    def action_copy(self) -> None:
        if dossier := self.dossier:
            self.app.copy_to_clipboard(text := dossier.alert.wireshark_filter(dossier.is_open))
            tell(self, f"Copied, if the terminal allows it: {text}")

    def action_write(self) -> None:
        if (dossier := self.dossier) and not dossier.packets:
            tell(self, NO_PACKETS, is_problem=True)
        elif dossier:
            in_background(
                self,
                lambda: save_packets(dossier.packets, f"nidsmon-{dossier.alert.id}"),
                lambda paths: tell(
                    self, f"Saved {counted(len(dossier.packets), 'packet')} in {', '.join(map(str, paths))}"
                ),
            )


def _scope(dossier: Dossier) -> str:
    alert = dossier.alert
    parts = {"from": alert.source, "to": alert.target, "on port": alert.port}
    return " ".join([alert.kind, *(f"{word} {value}" for word, value in parts.items() if value is not None)])


def _tone(dossier: Dossier) -> Tone:
    return SEVERITY_TONES[dossier.alert.severity] if dossier.needs_attention else "faint"


class AlertTable(ListTable, AlertActions):
    COLUMNS = (
        Column("level", 6, lambda each: SEVERITIES[each.alert.severity], "severity", is_number=True, tone=_tone),
        Column("time", 8, lambda each: clock_time(each.alert.time), "time", is_number=True),
        Column("host", 15, lambda each: each.alert.host, "host"),
        Column(
            "what it looks like", 200, lambda each: each.alert.title.removeprefix("looks like "), "kind", stretches=True
        ),
        Column("score", 8, lambda each: multiple(each.alert.ratio), "score", is_number=True, needs=110),
        Column("status", 7, lambda each: each.status, "status", needs=70),
    )
    BINDINGS: ClassVar[list[BindingType]] = ALERT_BINDINGS
    sort_key = "severity"

    def __init__(self, session: Session, title: str, is_wanted: Callable[[Dossier], bool] = lambda _: True) -> None:
        super().__init__(title)
        self.session, self._is_wanted = session, is_wanted

    @property
    def dossier(self) -> Dossier | None:
        return self.selected

    def tone_of(self, row: Any) -> Tone:
        return "plain" if row.needs_attention else "faint"

    def open(self, row: Any) -> None:
        from nidsmon.ui.alert_screen import AlertScreen  # It builds on this module.

        self.app.push_screen(AlertScreen(self.session, row))

    def follow(self) -> None:
        if self.is_news(self.session.dossiers.changes, self.sort_key, self.descending, self.session.is_finished):
            dossiers = filter(self._is_wanted, self.session.dossiers.all())
            self.empty_text = "No alerts." if self.session.is_finished else "No alerts so far."
            self.show_list(sorted(dossiers, key=_SORT_KEYS[self.sort_key or ""], reverse=self.descending))


class AlertSummary(Static, Follower):
    def __init__(self, dossier: Callable[[], Dossier | None]) -> None:
        super().__init__(classes="summary")
        self._dossier = dossier

    def follow(self) -> None:
        if not (dossier := self._dossier()):
            if self.is_news():
                self.update("")
            return
        alert = dossier.alert
        if self.is_news(alert, dossier.status, dossier.application, self.app.theme):
            facts = (
                f"{local_time(alert.time):%Y-%m-%d %H:%M:%S}, {counted(alert.totals.flows, 'flow')}, {dossier.status}"
            )
            lines = [
                Text.assemble((alert.host, "bold"), f" {alert.title}"),
                Text.assemble(
                    (
                        f"{SEVERITIES[alert.severity]}, {multiple(alert.ratio)} the threshold",
                        style(self, _tone(dossier)),
                    ),
                    f"  {facts}",
                ),
                *(Text(f"• {reason}") for reason in alert.reasons),
                *([Text(f"Application: {dossier.application}")] if dossier.application else []),
            ]
            self.update(Text("\n").join(lines))


def timeline(session: Session, dossier: Callable[[], Dossier | None]) -> ScoreChart:
    chart = ScoreChart(
        session, "Timeline of its scores", lambda: each.timeline if (each := dossier()) else None, marks_alerts=False
    )
    chart.empty_text = ""
    return chart


class AlertsTab(Vertical):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._table = AlertTable(session, "Alerts")
        self._details = AlertSummary(lambda: self._table.dossier), timeline(session, lambda: self._table.dossier)

    def compose(self) -> ComposeResult:
        yield self._table
        yield from self._details

    def on_table_moved(self) -> None:
        for widget in self._details:
            widget.follow()
