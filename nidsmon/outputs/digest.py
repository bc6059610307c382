"""What a report needs to remember of a run, in bounded memory."""

import heapq

import numpy as np

from nidsmon.alerts.alert import Alert
from nidsmon.alerts.detector import Findings
from nidsmon.compiled import Array
from nidsmon.flows.series import Series, levels

MAX_INCIDENTS = 200
EDGES = np.linspace(-3, 6, 91)  # Of the histogram, in powers of ten times the threshold.


class Digest:
    def __init__(self) -> None:
        self.scores, self.flows = Series(), Series()  # By the time of each record; by that at which each flow began.
        self.histogram = np.zeros(len(EDGES) - 1, np.int64)
        self.first = self.last = self.clock_offset = 0  # On the tracker's clock.
        self._worst: list[tuple[float, int, Alert]] = []

    @property
    def incidents(self) -> list[Alert]:
        """Those with the highest scores, in order of time."""
        return sorted((alert for *_, alert in self._worst), key=lambda alert: (alert.time, alert.serial))

    def add(self, findings: Findings, is_finished: Array, threshold: float) -> None:
        records, reports, has_score = findings.records, findings.records.reports, findings.scores > 0
        if len(reports):
            earliest = int(reports["opened"].min())
            self.first = min(self.first or earliest, earliest)
            self.scores.begin_at(self.first)
            self.flows.begin_at(self.first)
        self.last, self.clock_offset = records.clock, records.clock - records.time
        self.scores.add(reports["clock"][has_score], levels(findings.scores[has_score] / threshold), records.clock)
        self.flows.add(reports["opened"][is_finished], np.ones(is_finished.sum()), records.clock)
        finished = levels(findings.flow_scores[is_finished] / threshold)
        self.histogram += np.histogram(finished.clip(EDGES[0], EDGES[-1]), EDGES)[0]
        for alert in findings.closed:
            keep = heapq.heappush if len(self._worst) < MAX_INCIDENTS else heapq.heappushpop
            keep(self._worst, (alert.ratio, -alert.serial, alert))
