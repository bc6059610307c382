"""The help and the command palette, both made from the widgets' own bindings."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.keys import format_key
from textual.screen import Screen

from nidsmon.ui.alerts import AlertTable
from nidsmon.ui.dialogs import Detail
from nidsmon.ui.flow_table import FlowTable
from nidsmon.ui.flows import FlowsTab
from nidsmon.ui.hosts import HostTable
from nidsmon.ui.main_screen import MainScreen
from nidsmon.ui.model import ModelTab
from nidsmon.ui.table import Table

# Whose bindings each group lists, and the tab on which they work if they do not work where the user is.
_GROUPS: dict[str, tuple[tuple[Any, ...], str | None]] = {
    "Tabs and replay": ((MainScreen, Detail), None),
    "Tables": ((Table,), "flows"),
    "Flows": ((FlowsTab, FlowTable), "flows"),
    "Alerts": ((AlertTable,), "alerts"),
    "Hosts": ((HostTable,), "hosts"),
    "Model": ((ModelTab,), "model"),
}


def _row(binding: Binding) -> tuple[str, str]:
    return " ".join(map(format_key, binding.key.split(","))), binding.tooltip or binding.description


def help_groups(app: App[Any]) -> dict[str, list[tuple[str, str]]]:
    groups = {"Everywhere": (type(app),), **{group: owners for group, (owners, _) in _GROUPS.items()}}
    rows = {group: [_row(each) for owner in owners for each in owner.BINDINGS] for group, owners in groups.items()}
    rows["Everywhere"] += [("tab", "Next pane"), ("^p", "All commands")]
    return rows


def commands(main: MainScreen, screen: Screen[Any]) -> Iterator[SystemCommand]:
    """`screen` is the one that the palette was opened over."""
    for group, (owners, tab) in _GROUPS.items():
        for owner in owners:
            here = [screen, *(screen.focused.ancestors_with_self if screen.focused else [])]
            for binding in owner.BINDINGS:
                target = next((node for node in here if binding in node.BINDINGS or isinstance(node, owner)), None)
                if target or owner is not Detail:
                    keys, meaning = _row(binding)
                    yield SystemCommand(
                        f"{group}: {meaning}", f"Key: {keys}", partial(_run, main, target, owner, tab, binding)
                    )


async def _run(main: MainScreen, target: Any, owner: Any, tab: str | None, binding: Binding) -> None:
    if target is None:
        while main.app.screen is not main:
            await main.app.pop_screen()
        if tab:
            main.action_tab(tab)
        target = main.query_one(f"#{tab} {owner.__name__}") if tab else main
    await target.run_action(binding.action)
