"""The dashboard. It is up before the model is loaded, so this module does not import torch."""

import asyncio
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from nidsmon.compiled import COMPILING, compilation
from nidsmon.ui.base import Follower, in_background, tell
from nidsmon.ui.dialogs import Help, Waiting

if TYPE_CHECKING:
    from nidsmon.monitor import Monitor
    from nidsmon.review.session import Session
    from nidsmon.ui.main_screen import MainScreen

_SHORTEST_REST, _LONGEST_REST = 0.25, 1.5
_REST = 20  # The screen rests this many times as long as it worked, which leaves the processor to detection.
_LOADING = "Loading the model…"
_MOST_MESSAGES = 100_000


class Dashboard(App[None]):
    CSS_PATH = "dashboard.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (170, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark", "keys", "Keys", tooltip="List the keys"),
        Binding("q,ctrl+c", "quit", "Quit", tooltip="Quit, and complete every output"),
        Binding("t", "toggle_dark", "Light or dark", show=False),
    ]

    def __init__(self, load: Callable[[], "Monitor"]) -> None:
        super().__init__()
        self.session: Session | None = None
        self.failure: Exception | None = None
        self.messages = BufferingHandler(_MOST_MESSAGES)  # Warnings, held while the screen is in use.
        self.messages.setLevel(logging.WARNING)
        self._load, self._waiting = load, Waiting(_LOADING)
        self._main: MainScreen | None = None
        self._messages_shown, self._worked = 0, time.thread_time()

    def on_mount(self) -> None:
        self.animation_level = "none"
        self.push_screen(self._waiting)
        in_background(self._waiting, self._prepare, self._show)
        self._tick()

    def _prepare(self) -> "Session | None":
        try:
            monitor = self._load()
            from nidsmon.review.session import Session
            from nidsmon.ui import keys  # noqa: F401 (the screens take a moment to import)

            return Session(monitor)
        except Exception as error:
            self.failure = error
            return None

    def _show(self, session: "Session | None") -> None:
        if session:
            from nidsmon.ui.main_screen import MainScreen

            self.session, self._main = session, MainScreen(session)
            self.switch_screen(self._main)
            session.start()

    def _tick(self) -> None:
        worked, self._worked = time.thread_time() - self._worked, time.thread_time()
        self.action_follow()
        self.set_timer(min(max(_REST * worked, _SHORTEST_REST), _LONGEST_REST), self._tick)

    def action_follow(self) -> None:
        session = self.session
        # A replay stays open for exploring. An interface ends only when its time is up.
        if self.failure or (session and (session.error or (session.is_finished and session.source.is_interface))):
            self.exit()
            return
        for record in self.messages.buffer[self._messages_shown :]:
            self._messages_shown += 1
            tell(self.screen, record.getMessage(), is_problem=True)
        if not session:
            self._waiting.note.update(COMPILING if compilation.has_begun else _LOADING)
        if self.screen_stack and self.screen.is_mounted:
            for widget in self.screen.walk_children(with_self=True):
                if isinstance(widget, Follower) and widget.is_on_screen and widget.region:  # type: ignore[attr-defined]
                    widget.follow()

    def watch_theme(self) -> None:
        self.call_after_refresh(self.action_follow)

    def on_resize(self) -> None:
        self.call_after_refresh(self.action_follow)

    def action_keys(self) -> None:
        if self._main:
            from nidsmon.ui.keys import help_groups

            self.push_screen(Help(help_groups(self)))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if self._main:
            from nidsmon.ui.keys import commands

            yield from commands(self._main, screen)
        yield SystemCommand("List the keys", "Key: ?", self.action_keys)
        yield SystemCommand("Light or dark", "Key: t", self.action_toggle_dark)
        yield SystemCommand("Theme", "Choose among all themes", self.search_themes)
        yield SystemCommand("Quit", "Key: q", self.action_quit)

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print a traceback with every local variable, packets included."""
        self.failure = self.failure or error
        self.exit()


def run_dashboard(load: Callable[[], "Monitor"]) -> "Monitor | None":
    """Returns when the user quits and every output is complete. A failure is raised with the terminal restored."""
    dashboard, logger = Dashboard(load), logging.getLogger("nidsmon")
    handlers, logger.handlers = logger.handlers, [dashboard.messages]
    try:
        _take_keys_from_terminal()
        asyncio.run(_show_until_signal(dashboard))
    finally:
        if session := dashboard.session:
            session.close()
        logger.handlers = handlers
        for record in dashboard.messages.buffer:
            logger.handle(record)
    if failure := dashboard.failure or (session and session.error):
        raise failure
    return session.monitor if session else None


async def _show_until_signal(dashboard: Dashboard) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, dashboard.exit)
    await dashboard.run_async()


def _take_keys_from_terminal() -> None:
    """Textual reads descriptor 0. A capture that arrives there is read through a copy."""
    if not sys.stdin.isatty():
        with Path("/dev/tty").open("rb") as terminal:
            os.dup2(terminal.fileno(), 0)
