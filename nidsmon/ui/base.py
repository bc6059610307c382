"""What the widgets share: following the session, colours by meaning, and work in the background."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Literal, cast

from rich.style import Style
from textual import events
from textual.color import Color
from textual.widget import Widget

from nidsmon.errors import NidsmonError
from nidsmon.wording import printable

Tone = Literal["plain", "faint", "strong", "accent", "good", "warning", "alarm"]
SEVERITY_TONES: dict[int, Tone] = {1: "alarm", 2: "warning", 3: "accent"}
_COLOURS = {"accent": "text-primary", "good": "text-success", "warning": "text-warning", "alarm": "text-error"}


class Follower:
    """A widget that shows part of the session. The app asks those on the screen to catch up, a few times a second."""

    _shown: object = None

    def follow(self) -> None:
        raise NotImplementedError

    def is_news(self, *state: object) -> bool:
        """Whether `state` differs from the last call's. Nothing is drawn again unless it does."""
        is_news, self._shown = state != self._shown, state
        return is_news


def style(widget: Widget, tone: Tone) -> Style:
    """Colours come from the theme. Alarms are bold too, which is all that is left of them under NO_COLOR."""
    colour = Color.parse(widget.app.theme_variables[_COLOURS[tone]]).rich_color if tone in _COLOURS else None
    return Style(color=colour, bold=tone in ("strong", "alarm") or None, dim=tone == "faint" or None)


def tell(widget: Widget, message: str, is_problem: bool = False) -> None:
    widget.notify(printable(message), severity="warning" if is_problem else "information", timeout=8, markup=False)


def in_background[T](
    widget: Widget, work: Callable[[], T], then: Callable[[T], object], failed: Callable[[str], object] | None = None
) -> None:
    """Do `work` in a thread, and `then` in the UI's. A failure is told if the user can act on it, or else raised."""

    def run() -> None:
        outcome: Callable[[], object]
        try:
            outcome = partial(then, work())
        except (NidsmonError, OSError) as error:
            outcome = partial(failed or partial(tell, widget, is_problem=True), str(error))
        except Exception as error:
            outcome = partial(_raise, error)
        widget.post_message(events.Callback(cast("Callable[[], None]", outcome)))

    threading.Thread(target=run).start()


def _raise(error: Exception) -> None:
    raise error
