"""Reconstruction error over time, against the threshold."""

import math
from collections.abc import Sequence

import numpy as np
from textual_plot import AxisFormatter, HiResMode, PlotWidget

from nidsmon.ui import palette
from nidsmon.ui.history import History
from nidsmon.wording import local_time

_LEGEND = {
    "highest": palette.HIGHEST,
    "typical": palette.ACCENT,
    "threshold": palette.THRESHOLD,
    "▼": palette.ANOMALOUS,
}
_SHORTEST_SPAN = 30
_TIME_STEPS = (10, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
_DAY = 86400
_LABEL_CELLS = 12


class _Multiples(AxisFormatter):
    most_ticks = 4

    def get_ticks(self, min_: float, max_: float, max_ticks: int = 8) -> list[float]:
        step = math.ceil((max_ - min_) / self.most_ticks)
        return [tick for tick in range(math.ceil(min_), math.floor(max_) + 1) if tick % step == 0]

    def get_labels_for_ticks(self, ticks: Sequence[float]) -> list[str]:
        return [f"{10**tick:g}×" if tick < 3 else f"{10 ** (tick - 3):g}k×" for tick in ticks]


class _Clock(AxisFormatter):
    most_ticks = 4
    step = _TIME_STEPS[0]

    def get_ticks(self, min_: float, max_: float, max_ticks: int = 8) -> list[float]:
        least = (max_ - min_) / self.most_ticks
        self.step = next((step for step in _TIME_STEPS if step >= least), math.ceil(least / _DAY) * _DAY)
        return list(range(math.ceil(min_ / self.step) * self.step, math.floor(max_) + 1, self.step))

    def get_labels_for_ticks(self, ticks: Sequence[float]) -> list[str]:
        form = "%H:%M:%S" if self.step < 60 else "%H:%M" if self.step < _DAY else "%Y-%m-%d"
        return [local_time(tick).strftime(form) for tick in ticks]


class ErrorPlot(PlotWidget, can_focus=False):
    def __init__(self, history: History) -> None:
        super().__init__(allow_pan_and_zoom=False)
        self.border_title = "Reconstruction error"
        self.border_subtitle = " ".join(f"[ansi_{colour}]{name}[/]" for name, colour in _LEGEND.items())
        self._history = history
        self._clock, self._multiples = _Clock(), _Multiples()
        self._shown: object = None

    def on_mount(self) -> None:
        self.margin_left, self.margin_top, self.margin_bottom = 7, 0, 1
        self.set_x_formatter(self._clock)
        self.set_y_formatter(self._multiples)

    def follow(self) -> None:
        with self._history.lock:
            wanted = self._history.flow_changes, len(self._history.alerts), int(self._history.time), self.size
            if wanted == self._shown:
                return
            curve = self._history.timeline.curve(self.size.width - self.margin_left)
            alert_times = np.array([alert.time for alert in self._history.alerts.values()])
            first, last = curve.span if len(curve.times) else (self._history.time,) * 2
        self._shown, self._clock.most_ticks = wanted, max(self.size.width // _LABEL_CELLS, 1)
        self._multiples.most_ticks = max(self.size.height - 4, 1)
        last = max(last, first + _SHORTEST_SPAN)
        bottom, top = min(curve.typical.min(initial=0) - 0.1, -1.1), max(curve.highest.max(initial=0) + 0.4, 1.1)
        self.clear()
        self.set_xlimits(first, last)
        self.set_ylimits(bottom, top)
        self.plot([first, last], [0, 0], palette.THRESHOLD, HiResMode.BRAILLE)
        if len(curve.times):
            self.plot(curve.times, curve.typical, palette.ACCENT, HiResMode.BRAILLE)
            self.plot(curve.times, curve.highest, palette.HIGHEST, HiResMode.BRAILLE)
        alert_times = alert_times[alert_times >= first].clip(max=last - (last - first) / 1000)
        self.scatter(alert_times, np.full(len(alert_times), top - 0.01), "▼", f"bold {palette.ANOMALOUS}")
