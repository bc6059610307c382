"""The dashboard. Detection runs in a thread of its own, and the screen looks at its history a few times a second."""

import asyncio
import logging
import os
import signal
import sys
import threading
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Footer

from nidsmon.monitor import Monitor
from nidsmon.ui.alert_list import AlertList
from nidsmon.ui.error_plot import ErrorPlot
from nidsmon.ui.flow_list import FlowList
from nidsmon.ui.history import History
from nidsmon.ui.status import Counters, Heading
from nidsmon.wording import printable

_REFRESH_SECONDS = 0.25
_NOTICE_SECONDS = 15
_MOST_WARNINGS = 100_000


class Run(threading.Thread):
    """A monitor at work. Its warnings are held while the screen is in use."""

    def __init__(self, monitor: Monitor) -> None:
        super().__init__(daemon=True)
        self.monitor = monitor
        self.history = History(monitor.detector, monitor.source.live)
        self.warnings = BufferingHandler(_MOST_WARNINGS)
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            for findings in self.monitor.findings():
                self.history.add(findings)
        except Exception as error:
            self.error = error


class Dashboard(App[None]):
    CSS_PATH = "dashboard.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "FlowList"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,ctrl+c", "quit", "Quit", key_display="q"),
        Binding("a", "toggle_anomalous", "Anomalous only"),
        Binding("r", "toggle_reasons", "Reasons"),
        Binding("tab", "focus_next", "Switch pane", priority=True),
    ]

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._work = run
        self._warnings_shown = 0

    def compose(self) -> ComposeResult:
        yield Heading()
        yield Counters()
        with Horizontal():
            yield ErrorPlot(self._work.history)
            yield AlertList(self._work.history)
        yield FlowList(self._work.history)
        yield Footer()

    def on_mount(self) -> None:
        self._work.start()
        self.call_after_refresh(self._follow)
        self.set_interval(_REFRESH_SECONDS, self._follow)

    def action_toggle_anomalous(self) -> None:
        flows = self.query_one(FlowList)
        flows.only_anomalous = not flows.only_anomalous
        flows.scroll_home(animate=False, immediate=True)
        flows.follow()

    def action_toggle_reasons(self) -> None:
        alerts = self.query_one(AlertList)
        alerts.shows_reasons = not alerts.shows_reasons
        alerts.follow()

    def _follow(self) -> None:
        run = self._work
        is_finished = not run.is_alive()
        # A replay stays open for exploring. An interface ends only when its time is up.
        if run.error or (is_finished and run.monitor.source.is_interface):
            self.exit()
            return
        self.query_one(Heading).show(run.monitor, run.history.time, is_finished)
        self.query_one(Counters).show(run.monitor)
        self.query_one(ErrorPlot).follow()
        self.query_one(AlertList).follow()
        self.query_one(FlowList).follow()
        for record in run.warnings.buffer[self._warnings_shown :]:
            self._warnings_shown += 1
            self.notify(printable(record.getMessage()), severity="warning", timeout=_NOTICE_SECONDS, markup=False)


def run_dashboard(monitor: Monitor) -> None:
    """Returns when the user quits and every output is complete. A failure is raised with the terminal restored."""
    run, logger = Run(monitor), logging.getLogger("nidsmon")
    handlers, logger.handlers = logger.handlers, [run.warnings]
    dashboard = Dashboard(run)
    try:
        _take_keys_from_terminal()
        asyncio.run(_show(dashboard))
    finally:
        monitor.stop()
        if run.is_alive():
            run.join()
        logger.handlers = handlers
        for record in run.warnings.buffer:
            logger.handle(record)
    if run.error:
        raise run.error
    if dashboard.return_code:
        sys.exit(dashboard.return_code)


async def _show(dashboard: Dashboard) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, dashboard.exit)
    await dashboard.run_async()


def _take_keys_from_terminal() -> None:
    """Textual reads descriptor 0. A capture that arrives there is read through a copy."""
    if not sys.stdin.isatty():
        with Path("/dev/tty").open("rb") as terminal:
            os.dup2(terminal.fileno(), 0)
