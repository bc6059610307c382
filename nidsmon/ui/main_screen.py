"""The tabs, the line above them, and the controls of a replay."""

import math
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import Screen
from textual.widgets import Static, TabbedContent, TabPane

from nidsmon.review.session import Session
from nidsmon.ui.alerts import AlertsTab
from nidsmon.ui.base import Follower, style
from nidsmon.ui.dialogs import footer
from nidsmon.ui.flows import FilterBox, FlowsTab
from nidsmon.ui.hosts import HostTable
from nidsmon.ui.model import ModelTab
from nidsmon.ui.overview import OverviewTab
from nidsmon.wording import local_time, printable

TABS = ("overview", "flows", "alerts", "hosts", "model")
_FIRST_FOCUS = ("AlertTable", "FlowTable", "AlertTable", "HostTable", "Page")
_SPEEDS = (0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, math.inf)
_PROGRESS_CELLS = 10
_REPLAY_ACTIONS = ("pause", "speed", "next_alert")


class Heading(Static, Follower):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    def follow(self) -> None:
        session = self._session
        when = f"{local_time(session.time_of(session.clock)):%Y-%m-%d %H:%M:%S}" if session.clock else ""
        if self.is_news(state := self._state(), when, self.size, self.app.theme):
            name = printable(session.source.name)
            room = max(self.size.width - len(f"nidsmon  {state}  {when}") - 2, 8)
            name = name.ljust(room) if len(name) <= room else "…" + name[1 - room :]
            title = "nidsmon  ", style(self, "accent") + style(self, "strong")
            self.update(Text.assemble(title, name, "  ", (state, "bold"), f"  {when}"), layout=False)

    def _state(self) -> str:
        replay, progress = self._session.replay, self._session.source.progress
        if self._session.is_finished:
            return "finished"
        if progress is None:
            return "live"
        filled = round(progress * _PROGRESS_CELLS)
        pace = "full speed" if replay is None or math.isinf(replay.speed) else f"{replay.speed:g}×"
        pace = "to the next alert" if replay and replay.in_step else "paused" if replay and replay.is_paused else pace
        return f"{pace} {'━' * filled}{'┄' * (_PROGRESS_CELLS - filled)} {progress:.0%}"


class MainScreen(Screen[None], Follower):
    # Keys that move the focus have priority: they take effect before the next key is routed.
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding(str(n), f"tab('{name}')", f"Go to {name.title()}", show=False, priority=True)
            for n, name in enumerate(TABS, 1)
        ),
        Binding("right,l", "turn(1)", "Next tab", show=False),
        Binding("left,h", "turn(-1)", "Previous tab", show=False),
        Binding("slash", "filter", "Filter the flows", show=False, priority=True),
        Binding("space", "pause", "Pause", tooltip="Pause or resume the replay"),
        Binding("right_square_bracket", "speed(1)", "Replay faster", show=False),
        Binding("left_square_bracket", "speed(-1)", "Replay slower", show=False),
        Binding("n", "next_alert", "Next", tooltip="Skip to the next alert"),
    ]
    AUTO_FOCUS = "AlertTable"

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._tabs = TabbedContent()

    def compose(self) -> ComposeResult:
        session = self.session
        yield Heading(session)
        hosts = Vertical(HostTable(session, "Hosts"))
        with self._tabs:
            contents = OverviewTab(session), FlowsTab(session), AlertsTab(session), hosts, ModelTab(session)
            for number, (name, content) in enumerate(zip(TABS, contents, strict=True), 1):
                yield TabPane(f"{number} {name.title()}", content, id=name)
        yield footer()

    def on_mount(self) -> None:
        self.query_one("ContentTabs").can_focus = False

    def follow(self) -> None:
        waiting = sum(dossier.needs_attention for dossier in self.session.dossiers.all())
        if self.is_news(waiting, self.session.is_finished):
            self._tabs.get_tab("alerts").label = f"3 Alerts ({waiting})" if waiting else "3 Alerts"
            self.refresh_bindings()

    def on_tabbed_content_tab_activated(self, event: TabbedContent.TabActivated) -> None:
        if not event.pane.has_focus_within:
            self._focus_tab()

    def _focus_tab(self) -> None:
        name = self._tabs.active
        self.set_focus(self.query_one(f"#{name} {_FIRST_FOCUS[TABS.index(name)]}"))
        self.app.call_after_refresh(self.app.run_action, "follow")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "filter":  # In the box, a slash belongs to a network.
            return not isinstance(self.focused, FilterBox)
        return action not in _REPLAY_ACTIONS or not (self.session.replay is None or self.session.is_finished)

    def action_tab(self, name: str) -> None:
        self._tabs.active = name
        self._focus_tab()

    def action_turn(self, step: int) -> None:
        self.action_tab(TABS[(TABS.index(self._tabs.active) + step) % len(TABS)])

    def action_filter(self) -> None:
        self.action_tab("flows")
        self.set_focus(self.query_one(FilterBox))

    def action_pause(self) -> None:
        if replay := self.session.replay:
            replay.is_paused, replay.in_step = replay.in_step or not replay.is_paused, False
            self.query_one(Heading).follow()

    def action_speed(self, step: int) -> None:
        if replay := self.session.replay:
            others = [speed for speed in _SPEEDS[::step] if step * speed > step * replay.speed]
            replay.speed = others[0] if others else replay.speed
            self.query_one(Heading).follow()

    def action_next_alert(self) -> None:
        if replay := self.session.replay:
            replay.in_step = True
            self.query_one(Heading).follow()
