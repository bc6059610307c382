"""A table of any length. Only the visible rows are ever fetched and formatted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from nidsmon.ui.base import Follower, Tone, style

_NARROWEST = 8
_CURSOR = Style(reverse=True)


@dataclass(frozen=True)
class Column:
    heading: str
    width: int  # The most that it takes, if it `stretches`.
    text: Callable[[Any], str]
    key: str | None = None  # What to sort by.
    is_number: bool = False
    stretches: bool = False
    needs: int = 0  # The width of table from which it is shown.
    tone: Callable[[Any], Tone] | None = None


class Table(ScrollView, Follower, can_focus=True):
    """A subclass gives COLUMNS, `fetch` and `follow`, and calls `show_rows` when its rows have changed."""

    COLUMNS: ClassVar[Sequence[Column]]
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "Open", tooltip="Open the row"),
        Binding("down,j", "move(1)", "Next row", show=False),
        Binding("up,k", "move(-1)", "Previous row", show=False),
        Binding("pagedown,ctrl+d,ctrl+f", "page(1)", "Next page", show=False),
        Binding("pageup,ctrl+u,ctrl+b", "page(-1)", "Previous page", show=False),
        Binding("home,g", "move(-1000000000)", "First row", show=False),
        Binding("end,G", "move(1000000000)", "Last row", show=False),
        Binding("s,greater_than_sign", "sort(1)", "Sort by the next column", show=False),
        Binding("less_than_sign", "sort(-1)", "Sort by the previous column", show=False),
        Binding("r", "reverse", "Reverse the order", show=False),
    ]

    class Moved(Message):
        """The cursor is on another row."""

    sort_key: str | None = None
    descending = True
    empty_text = ""
    opens = True

    def __init__(self, title: str = "") -> None:
        super().__init__()
        self.border_title = title
        self.cursor = self.count = 0
        self._page: tuple[object, list[list[Segment]]] | None = None

    def fetch(self, start: int, stop: int) -> Sequence[Any]:
        raise NotImplementedError

    def open(self, row: Any) -> None:
        pass

    def tone_of(self, row: Any) -> Tone:
        return "plain"

    @property
    def selected(self) -> Any:
        return self.fetch(self.cursor, self.cursor + 1)[0] if self.count else None

    def show_rows(self, count: int, cursor: int | None = None) -> None:
        self.count, self._page = count, None
        self.virtual_size = Size(0, count + 1)
        if cursor not in (None, self.cursor) or self.cursor >= max(count, 1):
            self.move_to(self.cursor if cursor is None else cursor)
        self.refresh()

    def move_to(self, row: int) -> None:
        self.cursor = max(min(row, self.count - 1), 0)
        top = min(max(self.scroll_offset.y, self.cursor - self._rows_shown + 1), self.cursor)
        self.scroll_to(y=top, animate=False, immediate=True, force=True)
        self.post_message(self.Moved())
        self.refresh()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.opens if action == "open" else self.sort_key is not None or action not in ("sort", "reverse")

    def action_move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def action_page(self, pages: int) -> None:
        self.move_to(self.cursor + pages * self._rows_shown)

    def action_open(self) -> None:
        if self.count:
            self.open(self.selected)

    def action_sort(self, step: int) -> None:
        columns = [column for column in self.COLUMNS if column.key]
        position = [column.key for column in columns].index(self.sort_key)
        self._sort_by(columns[(position + step) % len(columns)])

    def action_reverse(self) -> None:
        self.descending = not self.descending
        self.reorder()

    def reorder(self) -> None:
        self.move_to(0)
        self.follow()

    def _sort_by(self, column: Column) -> None:
        self.sort_key, self.descending = column.key, column.is_number
        self.reorder()

    def on_click(self, event: events.Click) -> None:
        if (place := event.get_content_offset(self)) is None:
            return
        if place.y > 0:
            if (row := self.scroll_offset.y + place.y - 1) < self.count:
                self.move_to(row)
                if event.chain == 2:
                    self.action_open()
            return
        for column, width in self._layout_columns():
            if 0 <= place.x <= width and column.key and self.sort_key:
                return self.action_reverse() if column.key == self.sort_key else self._sort_by(column)
            place = place._replace(x=place.x - width - 1)

    def on_focus(self) -> None:
        self.refresh()

    on_blur = on_focus

    @property
    def _rows_shown(self) -> int:
        return max(self.scrollable_content_region.height - 1, 1)

    def _layout_columns(self) -> list[tuple[Column, int]]:
        room = self.scrollable_content_region.width
        columns = [each for each in self.COLUMNS if each.needs <= room or (each.key and each.key == self.sort_key)]
        spare = room + 1 - sum(1 if column.stretches else column.width + 1 for column in columns)
        share = max(spare // max(sum(column.stretches for column in columns), 1), _NARROWEST)
        return [(column, min(column.width, share) if column.stretches else column.width) for column in columns]

    def render_line(self, y: int) -> Strip:
        state = self.scroll_offset.y, self.size, self.app.theme, self.sort_key, self.descending
        if self._page is None or self._page[0] != state:
            self._page = state, self._format_page()
        strip = Strip(self._page[1][y] if y < len(self._page[1]) else [])
        strip = strip.adjust_cell_length(self.scrollable_content_region.width)
        is_cursor = self.has_focus and self.count and y and self.scroll_offset.y + y - 1 == self.cursor
        if is_cursor:
            strip = Strip([Segment(strip.text, style(self, "accent") + _CURSOR)])
        return strip.apply_style(self.rich_style)

    def _format_page(self) -> list[list[Segment]]:
        layout, top = self._layout_columns(), self.scroll_offset.y
        tones: tuple[Tone, ...] = ("plain", "faint", "strong", "accent", "good", "warning", "alarm")
        styles, arrow = {tone: style(self, tone) for tone in tones}, "▾" if self.descending else "▴"
        heading = [
            Segment(
                _fitted(column.heading + arrow * is_sorted, width, column), styles["accent" if is_sorted else "strong"]
            )
            for column, width in layout
            for is_sorted in [column.key is not None and column.key == self.sort_key]
        ]
        lines = [
            [
                Segment(_fitted(column.text(row), width, column), styles[(column.tone or self.tone_of)(row)])
                for column, width in layout
            ]
            for row in self.fetch(top, min(top + self._rows_shown, self.count))
        ]
        return [heading, *(lines or [[Segment(self.empty_text, styles["faint"])]])]


def _fitted(text: str, width: int, column: Column) -> str:
    excess = cell_len(text) - width
    if excess > 0:
        return set_cell_size(text, width - 1) + "… "
    return " " * -excess + text + " " if column.is_number else text + " " * (1 - excess)


class ListTable(Table):
    """For rows that are few enough to be a list."""

    rows: Sequence[Any] = ()

    def fetch(self, start: int, stop: int) -> Sequence[Any]:
        return self.rows[start:stop]

    def show_list(self, rows: Sequence[Any]) -> None:
        """The cursor stays on its row, unless it is at the top."""
        chosen, self.rows = self.selected if self.cursor else None, rows
        self.show_rows(len(rows), rows.index(chosen) if chosen in rows else None)

    def follow(self) -> None:
        pass
