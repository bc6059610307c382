"""Charts of columns, drawn with block characters."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from rich.segment import Segment
from textual.strip import Strip
from textual.widget import Widget

from nidsmon.compiled import Array
from nidsmon.flows.series import Series
from nidsmon.review.session import Session
from nidsmon.ui.base import Follower, style
from nidsmon.wording import compact, local_time

_BLOCKS = np.array(list(" ▁▂▃▄▅▆▇█"))
_MARGIN = 7
_SHORTEST_SPAN = 60
_LABEL_GAP = 8
_DECADES_BELOW = 1.5
_HISTOGRAM_RANGE = -2.0, 3.0  # In powers of ten.
_HISTOGRAM_SAMPLE = 1 << 16


@dataclass(frozen=True)
class Picture:
    heights: Array  # For each column of cells, in rows.
    y_labels: Mapping[int, str] = field(default_factory=dict)  # By row, from the bottom.
    x_labels: Mapping[int, str] = field(default_factory=dict)  # By the column that each is centred on.
    alarm_row: int | None = None  # The threshold lies under this row,
    alarm_column: int | None = None  # or left of this column.
    marks: Sequence[int] = ()


class Chart(Widget, Follower):
    empty_text = "Nothing yet."

    def __init__(self, session: Session, title: str) -> None:
        super().__init__()
        self.session, self.border_title = session, title
        self._lines: list[list[Segment]] = []

    def state(self) -> object:
        """What the picture depends on."""
        raise NotImplementedError

    def picture(self, columns: int, rows: int) -> Picture | None:
        raise NotImplementedError

    def follow(self) -> None:
        columns, rows = self.size.width - _MARGIN, self.size.height - 1
        if columns > 0 and rows > 0 and self.is_news(self.state(), self.size, self.app.theme):
            picture = self.picture(columns, rows)
            lines = self._draw(picture, rows) if picture else [[Segment(self.empty_text, style(self, "faint"))]]
            if lines != self._lines:
                self._lines = lines
                self.refresh()

    def render_line(self, y: int) -> Strip:
        strip = Strip(self._lines[y] if y < len(self._lines) else [])
        return strip.adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def _draw(self, picture: Picture, rows: int) -> list[list[Segment]]:
        lines, columns = [], len(picture.heights)
        for row in reversed(range(rows)):
            cells = _BLOCKS[np.ceil(8 * (picture.heights - row)).clip(0, 8).astype(int)]
            is_alarm = picture.alarm_row is not None and row >= picture.alarm_row
            tones = np.full(columns, "alarm" if is_alarm else "accent", object)
            if picture.alarm_column is not None:
                tones[picture.alarm_column :] = "alarm"
                if picture.alarm_column < columns and cells[picture.alarm_column] == " ":
                    tones[picture.alarm_column], cells[picture.alarm_column] = "warning", "▏"
            if row == picture.alarm_row:
                tones[cells == " "], cells[cells == " "] = "warning", "_"
            if row == rows - 1:
                tones[list(picture.marks)], cells[list(picture.marks)] = "warning", "▼"
            label = Segment(f"{picture.y_labels.get(row, ''):>{_MARGIN - 1}} ", style(self, "faint"))
            lines.append([label, *self._runs("".join(cells), tones)])
        axis = ""
        for column, text in sorted(picture.x_labels.items()):
            start = min(_MARGIN + column - len(text) // 2, _MARGIN + columns - len(text))
            axis = axis.ljust(start) + text if start > len(axis) else axis
        return [*lines, [Segment(axis, style(self, "faint"))]]

    def _runs(self, text: str, tones: Array) -> list[Segment]:
        edges = [0, *(np.flatnonzero(tones[1:] != tones[:-1]) + 1).tolist(), len(text)]
        styles = {tone: style(self, tone) for tone in set(tones)}
        return [Segment(text[start:stop], styles[tones[start]]) for start, stop in pairwise(edges)]


class _TimeAxis:
    """Spreads a series over the columns."""

    def __init__(self, session: Session, series: Series, columns: int) -> None:
        self._session, self._columns, self.curve = session, columns, series.curve(columns)
        self.first, last = map(session.time_of, series.span)
        self.seconds = max(last - self.first, _SHORTEST_SPAN)

    def spread(self, values: Array, beyond: float) -> Array:
        points = ((np.arange(self._columns) + 0.5) * (self.seconds / self._columns) / self.curve.width).astype(int)
        spread = np.append(values, beyond)[points.clip(max=len(values))]
        own_columns = [self.column_of(self._session.time_of(clock)) for clock in self.curve.clocks.tolist()]
        np.maximum.at(spread, own_columns, values)  # No spike falls between two columns.
        return spread

    def column_of(self, time: float) -> int:
        return min(max(int((time - self.first) / self.seconds * self._columns), 0), self._columns - 1)

    def labels(self) -> dict[int, str]:
        form = "%H:%M:%S" if self.seconds < 1800 else "%H:%M" if self.seconds < 86400 else "%m-%d %H:%M"
        count = max(self._columns // (len(form) + _LABEL_GAP), 1)
        times = [self.first + self.seconds * number / count for number in range(count + 1)]
        return {self.column_of(time): local_time(time).strftime(form) for time in times}


def _multiple(level: float) -> str:
    return f"{compact(10**level) if level >= 0 else format(10**level, 'g')}×".replace(".0k", "k")


class ScoreChart(Chart):
    """The highest score at each moment, on a log scale. `series` holds logarithms of multiples of the threshold."""

    empty_text = "No scores yet: a flow takes 5 to 10 s."

    def __init__(self, session: Session, title: str, series: Callable[[], Series | None], marks_alerts: bool) -> None:
        super().__init__(session, title)
        self._series, self._marks_alerts = series, marks_alerts

    def state(self) -> object:
        return self._series(), self.session.flows.changes, self.session.dossiers.changes

    def picture(self, columns: int, rows: int) -> Picture | None:
        if not (series := self._series()) or not series.span[0]:
            return None
        axis = _TimeAxis(self.session, series, columns)
        levels, usable = axis.spread(axis.curve.highest, -np.inf), max(rows - self._marks_alerts, 1)
        top = max(math.ceil(levels.max(initial=0)), 1)
        below = (
            min(max(round(usable * _DECADES_BELOW / (top + _DECADES_BELOW)), 1), usable - 1)
            if self._marks_alerts
            else 0
        )
        rows_per_decade = (usable - below) / top
        heights = np.where(np.isfinite(levels), (below + levels * rows_per_decade).clip(1 / 8), 0)
        decades = [*range(-3, 0), *range(1, top + 1), 0]
        y_labels = {min(math.floor(below + level * rows_per_decade), usable - 1): _multiple(level) for level in decades}
        times = [dossier.alert.time for dossier in self.session.dossiers.all() if not dossier.is_muted]
        marks = [axis.column_of(time) for time in times if time >= axis.first and self._marks_alerts]
        return Picture(heights, y_labels, axis.labels(), alarm_row=below, marks=marks)


class TrafficChart(Chart):
    empty_text = "No packets yet."

    def state(self) -> object:
        return self.session.monitor.pipeline.summary()["packets"], self.session.flows.changes

    def picture(self, columns: int, rows: int) -> Picture | None:
        if not self.session.traffic.span[0]:
            return None
        axis = _TimeAxis(self.session, self.session.traffic, columns)
        rates = axis.spread(8 * axis.curve.sums / axis.curve.width, 0)
        peak = max(rates.max(), 1)
        return Picture(rates / peak * rows, {0: "0", rows - 1: compact(peak)}, axis.labels())


class Histogram(Chart):
    """Of the flows that are held. Heights are on a log scale, or the anomalous ones would not show."""

    empty_text = "No flows yet."
    factor = 1.0  # Where the threshold is drawn.

    def state(self) -> object:
        return self.session.flows.changes, self.factor

    def picture(self, columns: int, rows: int) -> Picture | None:
        ratios = self.session.flows.used["ratio"]
        stride = len(ratios) // _HISTOGRAM_SAMPLE + 1
        if not (ratios := ratios[::stride][ratios[::stride] > 0]).size:
            return None
        low, high = _HISTOGRAM_RANGE
        per_decade = max(int(columns / (high - low)), 1)
        places = np.floor((np.log10(ratios) - low) * per_decade).clip(0, columns - 1).astype(int)
        counts = np.bincount(places, minlength=columns) * stride
        x_labels = {int((level - low) * per_decade): _multiple(level) for level in (-2, 0, 2)}
        edge = max(round((math.log10(self.factor) - low) * per_decade), 0)
        heights = np.log1p(counts) / np.log1p(counts.max()) * rows
        return Picture(heights, {0: "1", rows - 1: compact(int(counts.max()))}, x_labels, alarm_column=edge)
