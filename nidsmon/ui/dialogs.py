"""Small screens, and the parts that they share. Nothing here needs a session."""

from collections.abc import Sequence
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen, Screen
from textual.widgets import Footer, OptionList, Static

BACK = Binding("escape,backspace", "dismiss", "Back", key_display="esc")


def footer() -> Footer:
    return Footer(compact=True, show_command_palette=False)


class Page(VerticalScroll):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "scroll_down", show=False),
        Binding("k", "scroll_up", show=False),
        Binding("g", "scroll_home", show=False),
        Binding("G", "scroll_end", show=False),
    ]


class Options(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
    ]


class Detail(Screen[None]):
    """A screen that lies over the tabs."""

    BINDINGS: ClassVar[list[BindingType]] = [BACK]

    def on_screen_resume(self) -> None:
        self.app.call_after_refresh(self.app.run_action, "follow")


class Waiting(Screen[None]):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.note = Static(Text(text))

    def compose(self) -> ComposeResult:
        yield self.note
        yield footer()


class Choice(ModalScreen[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [BACK]

    def __init__(self, question: str, answers: Sequence[str]) -> None:
        super().__init__()
        self._question, self._answers = question, [*answers, "Cancel"]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(Text(self._question, "bold"))
            yield Options(*self._answers, markup=False, compact=True)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._answers[event.option_index] if event.option_index < len(self._answers) - 1 else None)


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,q", "dismiss", "Close")]

    def __init__(self, groups: dict[str, list[tuple[str, str]]]) -> None:
        super().__init__()
        self._groups = groups

    def compose(self) -> ComposeResult:
        table = Table.grid(padding=(0, 2))
        for group, keys in self._groups.items():
            table.add_row(Text(group, "bold"))
            for key, meaning in keys:
                table.add_row(Text(f"  {key}"), Text(meaning))
        page = Page(Static(table), classes="dialog")
        page.border_title, page.border_subtitle = "Keys", "↓ for more, esc closes"
        yield page
