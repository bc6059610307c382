"""What one model did on one test set: its figures, and enough of its scores to draw them."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from nidsmon.comparison.entrant import Detector, Scores
from nidsmon.errors import InputError
from nidsmon.training.kinds import families
from nidsmon.training.metrics import Figures, Flags, Tally
from nidsmon.training.rows import Rows

Curve = list[list[float]]  # The points' x, and their y.

_CURVE_POINTS, _BINS = 300, 60
_TAIL = 0.002  # Of the rows, at each end. The outer bins take them, so that no outlier squeezes the rest.
_LOG_SPAN = 30  # Scores that span a greater ratio get a log scale.


@dataclass(frozen=True)
class Histogram:
    edges: list[float]
    normal: list[int]
    attacks: list[int]
    is_log: bool


@dataclass(frozen=True)
class Outcome:
    model: str
    is_supervised: bool
    figures: Figures
    threshold: float
    flagged: dict[str, list[int]]  # For each family: the rows flagged, and all its rows.
    roc: Curve
    precision_recall: Curve
    histogram: Histogram
    losses: list[float] = field(default_factory=list)
    training_rows: int = 0
    training_seconds: float | None = None  # Of processor time, which other work on the machine hardly changes.
    seed: int = 0


class Trial:
    """Scores a stream of labelled rows, in bounded memory."""

    def __init__(self, model: str, is_supervised: bool, detector: Detector, schema: str) -> None:
        self._model, self._is_supervised, self._detector, self._schema = model, is_supervised, detector, schema
        self._tally = Tally()
        self._rows: Counter[str] = Counter()
        self._flagged: Counter[str] = Counter()

    def add(self, rows: Rows) -> None:
        if not len(rows.table):
            return
        scores = self._detector.scores(rows.table)
        is_flagged, names = scores > self._detector.threshold, families(rows.kinds, self._schema)
        self._tally.add(rows.is_attack, scores, is_flagged)
        self._rows.update(names)
        self._flagged.update(names[is_flagged])

    def outcome(self, seed: int = 0, training_seconds: float | None = None) -> Outcome:
        if not self._rows:
            raise InputError("no row is complete, so there is nothing to measure")
        is_attack, scores, _, counts = self._tally.groups()
        detector = self._detector
        return Outcome(
            self._model,
            self._is_supervised,
            self._tally.figures(),
            detector.threshold,
            {family: [self._flagged[family], count] for family, count in sorted(self._rows.items())},
            *_curves(is_attack, scores, counts),
            _histogram(is_attack, scores, counts, detector.threshold, self._is_supervised),
            list(detector.losses),
            detector.training_rows,
            training_seconds,
            seed,
        )


def _curves(is_attack: Flags, scores: Scores, counts: NDArray[np.int64]) -> tuple[Curve, Curve]:
    if is_attack.all() or not is_attack.any():
        return [], []
    false_alarms, caught, _ = metrics.roc_curve(is_attack, scores, sample_weight=counts)
    precision, recall, _ = metrics.precision_recall_curve(is_attack, scores, sample_weight=counts)
    precision[-1] = precision[-2]  # The last point flags nothing, and scikit-learn calls that precision 1.
    return _thinned(false_alarms, caught), _thinned(recall, precision)


def _thinned(x: Scores, y: Scores) -> Curve:
    """Points at even distances along the curve, and both ends of any longer step."""
    distance = np.hypot(np.diff(x, prepend=x[0]), np.diff(y, prepend=y[0])).cumsum()
    after = np.searchsorted(distance, np.linspace(0, distance[-1], _CURVE_POINTS // 2))
    kept = np.unique([0, *after, *np.maximum(after - 1, 0), len(x) - 1])
    return np.round([x[kept], y[kept]], 4).tolist()


def _histogram(
    is_attack: Flags, scores: Scores, counts: NDArray[np.int64], threshold: float, is_probability: bool
) -> Histogram:
    low, high = np.quantile(scores, [_TAIL, 1 - _TAIL], weights=counts, method="inverted_cdf")
    low, high = (0, 1) if is_probability else (min(low, 0.9 * threshold), max(high, 1.1 * threshold))
    is_log = not is_probability and threshold > 0 and high > _LOG_SPAN * low
    edges = np.geomspace(max(low, threshold / 1e4), high, _BINS + 1) if is_log else np.linspace(low, high, _BINS + 1)
    held = scores.clip(edges[0], edges[-1])
    normal, attacks = (np.histogram(held[of], edges, weights=counts[of])[0].tolist() for of in (~is_attack, is_attack))
    return Histogram(edges.tolist(), normal, attacks, bool(is_log))
