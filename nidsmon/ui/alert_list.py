"""Alerts, grouped by host. The host with the latest comes first."""

from rich.console import Group
from rich.padding import Padding
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from nidsmon.alerts.alert import SEVERITIES, Alert
from nidsmon.ui import palette
from nidsmon.ui.history import History
from nidsmon.wording import counted, local_time, multiple

_MOST_SHOWN = 100


class AlertList(VerticalScroll):
    def __init__(self, history: History) -> None:
        super().__init__()
        self.border_title = "Alerts"
        self.shows_reasons = True
        self._history = history
        self._shown: object = None

    def compose(self) -> ComposeResult:
        yield Static()

    def follow(self) -> None:
        with self._history.lock:
            alerts = list(self._history.alerts.values())[: -_MOST_SHOWN - 1 : -1]
        if (alerts, self.shows_reasons) == self._shown:
            return
        self._shown = alerts, self.shows_reasons
        by_host: dict[str, list[Alert]] = {}
        for alert in alerts:
            by_host.setdefault(alert.host, []).append(alert)
        parts = [part for host, own in by_host.items() for part in self._host(host, own)]
        self.query_one(Static).update(Group(*parts) if parts else Text("No alerts.", palette.FAINT))
        self.border_subtitle = f"the latest {_MOST_SHOWN}" if len(alerts) == _MOST_SHOWN else ""

    def _host(self, host: str, alerts: list[Alert]) -> list[Text | Padding]:
        role = "" if any(alert.source for alert in alerts) else "target, "
        parts: list[Text | Padding] = [
            Text.assemble((host, "bold"), (f"  {role}{counted(len(alerts), 'alert')}", palette.FAINT))
        ]
        for alert in alerts:
            severity = f"{SEVERITIES[alert.severity]} {multiple(alert.ratio)} ", palette.SEVERITY_STYLES[alert.severity]
            when = f"{local_time(alert.time):%H:%M:%S} ", palette.FAINT
            parts.append(Padding(Text.assemble(when, severity, alert.title), (0, 0, 0, 1)))
            if self.shows_reasons:
                parts += [Padding(Text(str(reason), palette.FAINT), (0, 0, 0, 3)) for reason in alert.reasons]
        return parts
