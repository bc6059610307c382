"""The Model tab: its card, the threshold, and learning the network."""

from typing import ClassVar

import numpy as np
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Button, Static

from nidsmon.review.session import Session
from nidsmon.scoring.model import Model
from nidsmon.settings import choose_model
from nidsmon.training.baseline import MIN_FLOWS, Baseline
from nidsmon.ui.base import Follower, in_background, style, tell
from nidsmon.ui.charts import Histogram
from nidsmon.ui.dialogs import Page
from nidsmon.wording import counted, printable

_STEPS_PER_DOUBLING, _MOST_STEPS = 4, 32
_MOST_SOURCES = 40


class _Card(Static, Follower):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    def follow(self) -> None:
        if self.is_news(self._session.model, self.app.theme):
            card = Table.grid(padding=(0, 2))
            for name, value in _facts(self._session.model, self._session.threshold_factor):
                card.add_row(Text(name, style(self, "faint")), Text(printable(value)))
            self.update(card)


def _facts(model: Model, factor: float) -> list[tuple[str, str]]:
    weights = sum(tensor.numel() for tensor in model.scorer.network.parameters())
    rates = ", ".join(f"{level.false_alarm_rate:.2%} at {name}" for name, level in model.levels.items())
    sources = [str(each.get("file") or each.get("stream")) for each in model.provenance["training_data"]]
    changed = f"{factor:.3g}× " * (factor != 1)
    return [
        ("Model", f"{model.name}, on {model.device}"),
        ("Network", f"{model.architecture}, {weights:,} weights"),
        ("Score", model.scorer.meaning),
        ("Reads", f"{len(model.encoding.columns)} columns of {model.schema.name} records"),
        ("Threshold", f"{model.threshold:.4g}, {changed}the stored one for {model.sensitivity} sensitivity"),
        ("Flags", f"{rates}, of ordinary traffic at the stored thresholds"),
        ("Learned from", ", ".join(sources[:_MOST_SOURCES]) + ", …" * (len(sources) > _MOST_SOURCES)),
    ]


class ModelTab(Vertical, Follower):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("minus", "nudge(-1)", "Lower", tooltip="Lower the threshold"),
        Binding("plus,equals_sign", "nudge(1)", "Raise", tooltip="Raise the threshold", key_display="+"),
        Binding("u", "use", "Use it", tooltip="Use the tried threshold for this run"),
        Binding("L", "learn", "Learn", tooltip="Learn this network from the traffic so far"),
        Binding("D", "default", "Make default", tooltip="Make the learned model the default", show=False),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._steps, self._is_learning = session, 0, False
        self._news = f"Learning needs {MIN_FLOWS:,} flows, and is best after a full day."
        self._histogram = Histogram(session, "Threshold")
        self._verdict, self._learning = Static(), Static()

    def compose(self) -> ComposeResult:
        card = Page(_Card(self._session))
        card.border_title = "Card"
        yield card
        yield self._histogram
        with Horizontal(classes="controls"):
            for label, action in (("-", "nudge(-1)"), ("+", "nudge(1)"), ("Use it", "use")):
                yield Button(label, name=action, compact=True)
            yield self._verdict
        with Horizontal(classes="controls"):
            yield Button("Learn this network", name="learn", compact=True)
            yield self._learning

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        await self.run_action(event.button.name or "")

    @property
    def _factor(self) -> float:
        return 2 ** (self._steps / _STEPS_PER_DOUBLING)

    def follow(self) -> None:
        store = self._session.flows
        if self.is_news(self._steps, store.changes, self._news):
            flagged, held = int(np.count_nonzero(store.used["ratio"] > self._factor)), len(store)
            where = f"At {self._factor:.3g}× the threshold" if self._steps else "At the threshold in use"
            self._verdict.update(f"{where}, {flagged:,} of {held:,} flows are flagged ({flagged / max(held, 1):.2%}).")
            self._learning.update(Text(printable(self._news)))
            self._histogram.factor = self._factor
            self._histogram.follow()

    def action_nudge(self, steps: int) -> None:
        self._steps = min(max(self._steps + steps, -_MOST_STEPS), _MOST_STEPS)
        self.follow()

    def action_use(self) -> None:
        factor, self._steps = self._factor, 0
        if factor != 1:
            done = f"The threshold is {factor:.3g}× what it was, for the rest of this run."
            in_background(self, lambda: self._session.scale_threshold(factor), lambda _: tell(self, done))

    def action_learn(self) -> None:
        def progress(done: int, steps: int, loss: float) -> None:
            self._news = (
                f"Learning, {done / steps:.0%}. Detection goes on." if done < steps else "Scoring the flows again…"
            )

        if not self._is_learning:
            self._is_learning, self._news = True, "Gathering the traffic…"
            in_background(self, lambda: self._session.learn(progress), self._learned, self._end_learning)

    def _learned(self, result: Baseline) -> None:
        left_out = counted(len(result.traffic.left_out), "incident")
        self._end_learning(f"Now using {result.model.name}; {left_out} left out. D makes it the default.")

    def _end_learning(self, news: str) -> None:
        self._is_learning, self._news, self._steps = False, news[0].upper() + news[1:], 0
        tell(self, self._news)

    def action_default(self) -> None:
        if folder := self._session.learned:
            in_background(
                self, lambda: choose_model(str(folder)), lambda _: tell(self, f"{folder} is now the default.")
            )
        else:
            tell(self, "Learn this network first, with L.", is_problem=True)
