"""The Flows tab: the table, and the box that filters it."""

from typing import ClassVar

from rich.highlighter import Highlighter
from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widgets import Input, Static

from nidsmon.review.query import MAX_CHARACTERS, QueryError, parse_query
from nidsmon.review.session import Session
from nidsmon.ui.base import style
from nidsmon.ui.flow_table import FlowTable
from nidsmon.wording import printable

_EXAMPLE = "/ to filter, as in  host:10.0.0.0/8 port:443 proto:udp score>2 !anomalous"


class _Mistakes(Highlighter):
    def __init__(self, box: Input) -> None:
        self._box = box

    def highlight(self, text: Text) -> None:
        text.highlight_regex(r"[a-zA-Z]+[:<>=]+", style(self._box, "accent"))
        try:
            parse_query(text.plain)
        except QueryError as error:
            text.stylize(style(self._box, "alarm") + Style(underline=True), *error.span)


class FilterBox(Input):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter,down", "done", "Done", priority=True)]

    def __init__(self) -> None:
        super().__init__(placeholder=_EXAMPLE, max_length=MAX_CHARACTERS, compact=True, select_on_focus=False)
        self.highlighter = _Mistakes(self)

    def action_done(self) -> None:
        self.screen.set_focus(self.screen.query_one(FlowTable))

    def validate_value(self, value: str) -> str:
        return printable(value)


class FlowsTab(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "anomalous", "Anomalous only", show=False),
        Binding("escape", "clear", "Clear the filter", show=False),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._table, self._box, self._mistake = FlowTable(session, session.flows), FilterBox(), Static(id="mistake")

    def compose(self) -> ComposeResult:
        yield self._table
        yield self._box
        yield self._mistake

    def action_anomalous(self) -> None:
        words = self._box.value.split()
        self._box.value = " ".join(
            [word for word in words if word != "anomalous"] + ["anomalous"] * ("anomalous" not in words)
        )

    def action_clear(self) -> None:
        self._box.value = ""
        self._table.focus()

    def on_input_changed(self, event: Input.Changed) -> None:
        """While a word is wrong or half typed, the last filter that was right stays."""
        try:
            query = parse_query(event.value)
        except QueryError as error:
            self._mistake.update(Text(f"{event.value[slice(*error.span)]}: {error}"))
            self._mistake.display = True
            return
        self._mistake.display = False
        if query.text != self._table.query_.text:
            self._table.query_ = query
            self._table.reorder()
