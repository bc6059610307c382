"""Bare `nidsmon`: a choice of what to look at. It may run as root, so it imports nothing compiled."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import psutil
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.suggester import Suggester
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from nidsmon.ui.dialogs import Options, footer
from nidsmon.wording import compact, printable

_DEMO, _CAPTURE = "/demo", "/capture"  # No interface has a slash in its name.


@dataclass(frozen=True)
class Launch:
    """With neither field, the demo."""

    interface: str | None = None
    capture: Path | None = None


class _Paths(Suggester):
    async def get_suggestion(self, value: str) -> str | None:
        folder, slash, start = value.rpartition("/")
        try:
            names = sorted(path.name + "/" * path.is_dir() for path in Path(folder + slash).expanduser().iterdir())
        except OSError, RuntimeError, ValueError:
            return None
        return next((folder + slash + name for name in names if name.startswith(start) and name.isprintable()), None)


class Launcher(App[Launch]):
    CSS_PATH = "dashboard.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,ctrl+c", "quit", "Quit"),
        Binding("escape", "choose", show=False),
    ]

    def __init__(self, problem: str = "") -> None:
        super().__init__()
        self._problem = problem
        self._counted = time.monotonic(), psutil.net_io_counters(pernic=True)
        totals = {name: each.packets_recv + each.packets_sent for name, each in self._counted[1].items()}
        self._interfaces = sorted(totals, key=lambda name: (name == "lo", -totals[name]))

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(Text.assemble(("nidsmon", "bold"), "  from packets to explained alerts\n"))
            yield Options(
                Option("Try the demo: a quiet office, then three attacks", _DEMO),
                Option("Replay a capture file or folder…", _CAPTURE),
                None,
                *(Option("", name) for name in self._interfaces),
                compact=True,
            )
            suggester = _Paths(use_cache=False, case_sensitive=True)
            yield Input(placeholder="Its path; → completes", suggester=suggester, compact=True, id="path")
            yield Static(Text(printable(self._problem)), id="problem")
        yield footer()

    def on_mount(self) -> None:
        self._count()
        self.set_interval(1, self._count)

    def _count(self) -> None:
        (then, before), self._counted = self._counted, (time.monotonic(), psutil.net_io_counters(pernic=True))
        (now, after), states = self._counted, psutil.net_if_stats()
        for name in self._interfaces:
            activity = "down"
            if name in before and name in after and name in states and states[name].isup:
                packets, size = (
                    sum(getattr(after[name], field) - getattr(before[name], field) for field in fields) / (now - then)
                    for fields in (("packets_sent", "packets_recv"), ("bytes_sent", "bytes_recv"))
                )
                activity = f"{compact(packets):>5} packets/s {compact(8 * size):>6} bit/s"
            self.query_one(Options).replace_option_prompt(name, Text(f"Watch {printable(name):16} {activity}"))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_id == _CAPTURE:
            self.query_one(Input).display = True
            self.query_one(Input).focus()
        else:
            self.exit(Launch(interface=None if event.option_id == _DEMO else event.option_id))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip():
            self.exit(Launch(capture=Path(os.path.expanduser(event.value.strip()))))  # noqa: PTH111 (it never raises)

    def action_choose(self) -> None:
        self.query_one(Input).display = False
        self.query_one(Options).focus()
