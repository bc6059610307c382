"""What the dashboard remembers of a run. It has no UI code, and everything in it is bounded.

The monitor's thread writes. The screen reads copies, and holds the lock only while it takes them.
"""

import threading
import time
from dataclasses import dataclass

import numpy as np

from nidsmon.alerts.alert import Alert
from nidsmon.alerts.detector import Detector, Findings
from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array
from nidsmon.flows.flow import FLOW

MAX_FLOWS_HELD = 1 << 17
MAX_ALERTS_HELD = 500
_BUCKETS = 2048
_FIRST_BUCKET_WIDTH = SECOND // 2
_WIDEST_LIVE_BUCKET = 2 * SECOND  # So a live plot shows the last hour or so.
_TOTALS_SECONDS = 0.5
_SMALLEST_RATIO = 1e-3
_FLOW_BYTES = np.dtype((np.void, FLOW.itemsize))  # Copied whole, not field by field.


class FlowStore:
    """The latest report of each of the newest flows."""

    def __init__(self, capacity: int = MAX_FLOWS_HELD) -> None:
        self.flows = np.zeros(capacity, FLOW)
        self.ratios = np.zeros(capacity)
        self._ids = np.full(capacity, -1)

    def add(self, reports: Array, ratios: Array) -> None:
        ids = reports["id"]
        places = ids % len(self._ids)
        np.maximum.at(self._ids, places, ids)
        is_held = (self._ids[places] == ids) & ~reports["is_message"]
        self.flows.view(_FLOW_BYTES)[places[is_held]] = reports.view(_FLOW_BYTES)[is_held]
        self.ratios[places[is_held]] = ratios[is_held]

    def newest_first(self, only_anomalous: bool) -> Array:
        """Places in `flows`."""
        places = np.roll(np.arange(len(self._ids)), -(self._ids.argmax() + 1))[::-1]
        is_shown = (self._ids >= 0) & (self.flows["ip_version"] > 0) & (self.ratios > (1 if only_anomalous else -1))
        return places[is_shown[places]]


@dataclass(frozen=True)
class Curve:
    times: Array  # Seconds since 1970.
    highest: Array  # Logarithms of multiples of the threshold.
    typical: Array
    span: tuple[float, float]


class Timeline:
    """Scores in buckets of time, which widen as the run goes on."""

    def __init__(self, slides: bool) -> None:
        self._slides = slides
        self._start = self._clock = self._clock_offset = 0
        self._width = _FIRST_BUCKET_WIDTH
        self._highest = np.full(_BUCKETS, -np.inf)
        self._sums, self._counts = np.zeros(_BUCKETS), np.zeros(_BUCKETS)

    def add(self, clocks: Array, ratios: Array, clock: int, now: int) -> None:
        if not self._start and not len(clocks):
            return
        self._start = self._start or int(clocks[0])
        self._clock, self._clock_offset = clock, clock - now
        while (beyond := (clock - self._start) // self._width - _BUCKETS + 1) > 0:
            self._make_room(beyond)
        buckets, levels = ((clocks - self._start) // self._width).clip(0), np.log10(ratios.clip(_SMALLEST_RATIO))
        np.maximum.at(self._highest, buckets, levels)
        self._sums += np.bincount(buckets, levels, _BUCKETS)
        self._counts += np.bincount(buckets, minlength=_BUCKETS)

    def _make_room(self, buckets: int) -> None:
        slides = self._slides and self._width >= _WIDEST_LIVE_BUCKET
        for values, merge, empty in (
            (self._highest, np.max, -np.inf),
            (self._sums, np.sum, 0),
            (self._counts, np.sum, 0),
        ):
            kept = values[buckets:].copy() if slides else merge(values.reshape(-1, 2), 1)
            values[: len(kept)], values[len(kept) :] = kept, empty
        if slides:
            self._start += buckets * self._width
        else:
            self._width *= 2

    def curve(self, points: int) -> Curve:
        used = max(self._clock - self._start, 0) // self._width + 1
        starts = np.arange(0, used, -(-used // max(points, 1)))
        counts, sums = (np.add.reduceat(values[:used], starts) for values in (self._counts, self._sums))
        highest, has_scores = np.maximum.reduceat(self._highest[:used], starts), counts > 0
        first = (self._start - self._clock_offset) / SECOND
        times = first + starts[has_scores] * (self._width / SECOND)
        span = first, (self._clock - self._clock_offset) / SECOND
        return Curve(times, highest[has_scores], sums[has_scores] / counts[has_scores], span)


class History:
    def __init__(self, detector: Detector, is_live: bool) -> None:
        self.lock = threading.Lock()
        self.flows = FlowStore()
        self.timeline = Timeline(slides=is_live)
        self.alerts: dict[str, Alert] = {}
        self.time = 0.0
        self.flow_changes = 0
        self._detector = detector
        self._totals_due = 0.0

    def add(self, findings: Findings) -> None:
        records, threshold, ongoing = findings.records, self._detector.model.threshold, []
        if time.monotonic() >= self._totals_due:
            ongoing, self._totals_due = self._detector.open_alerts(MAX_ALERTS_HELD), time.monotonic() + _TOTALS_SECONDS
        has_score = findings.scores > 0
        with self.lock:
            self.time = records.time / SECOND
            self.flow_changes += len(records.reports)
            self.flows.add(records.reports, findings.flow_scores / threshold)
            clocks = records.reports["clock"][has_score]
            self.timeline.add(clocks, findings.scores[has_score] / threshold, records.clock, records.time)
            self.alerts |= {alert.id: alert for alert in findings.opened}
            self.alerts |= {alert.id: alert for alert in (*ongoing, *findings.closed) if alert.id in self.alerts}
            for oldest in list(self.alerts)[:-MAX_ALERTS_HELD]:
                del self.alerts[oldest]
