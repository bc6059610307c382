"""The simple methods that a network has to beat, from scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.covariance import empirical_covariance
from sklearn.ensemble import AdaBoostClassifier, IsolationForest, RandomForestClassifier
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

from nidsmon.comparison.entrant import ALWAYS_ATTACK, Detector, Entrant, Scores
from nidsmon.errors import InputError
from nidsmon.schemas.columns import Schema
from nidsmon.scoring.encoding import Encoder, Encoding, fit_encoding
from nidsmon.training.descent import Progress
from nidsmon.training.fit import MIN_ROWS, linear, threshold_at
from nidsmon.training.rows import Rows

Matrix = NDArray[np.float32]
Scoring = Callable[[Matrix], Scores]

_EVEN_ODDS, _QUANTILE = 0.5, 0.95
_BLOCK_ROWS = 1 << 16

ALWAYS = Detector(lambda table: np.ones(len(table)), _EVEN_ODDS, 0)


def encoded(table: pa.Table, encoding: Encoding, with_excess: bool = False) -> Matrix:
    """A network's inputs; with the excess, also how far each column lay outside the range of training."""
    inputs, excess = Encoder(encoding)(*encoding.gather(table))
    return np.hstack([inputs.numpy(), excess.numpy()]) if with_excess else inputs.numpy()


def _in_blocks(scoring: Scoring, encoding: Encoding, with_excess: bool) -> Callable[[pa.Table], Scores]:
    def scores(table: pa.Table) -> Scores:
        blocks = (table.slice(start, _BLOCK_ROWS) for start in range(0, len(table), _BLOCK_ROWS))
        return np.concatenate([scoring(encoded(block, encoding, with_excess)) for block in blocks], dtype=np.float64)

    return scores


@dataclass(frozen=True)
class AlwaysAttack:
    """What a figure is worth when nothing has been learnt."""

    name: str = ALWAYS_ATTACK
    is_supervised: bool = False
    is_seeded: bool = False

    def identity(self, schema: str) -> dict[str, Any]:
        return {}

    def fit(self, rows: Rows, schema: Schema, seed: int, progress: Progress | None) -> Detector:
        return ALWAYS


@dataclass(frozen=True)
class OneClass:
    """Learns from normal rows, log-scaled, and takes its threshold from their scores."""

    name: str
    method: Callable[..., tuple[Scoring, Scores]]  # Returns the training rows' scores too.
    settings: dict[str, Any]
    is_seeded: bool = False
    is_supervised: bool = False

    def identity(self, schema: str) -> dict[str, Any]:
        return {**self.settings, "quantile": _QUANTILE}

    def fit(self, rows: Rows, schema: Schema, seed: int, progress: Progress | None) -> Detector:
        normal = rows.normal().table
        if len(normal) < MIN_ROWS:
            raise InputError(f"training needs at least {MIN_ROWS} normal rows, and there are {len(normal)}")
        encoding = fit_encoding(normal, schema)
        seeding = {"seed": seed} if self.is_seeded else {}
        scoring, own_scores = self.method(encoded(normal, encoding, with_excess=True), **self.settings, **seeding)
        threshold = threshold_at(own_scores, _QUANTILE)
        return Detector(_in_blocks(scoring, encoding, with_excess=True), threshold, len(normal))


def _isolation_forest(inputs: Matrix, trees: int, rows_per_tree: int, seed: int) -> tuple[Scoring, Scores]:
    forest = IsolationForest(n_estimators=trees, max_samples=min(rows_per_tree, len(inputs)), random_state=seed)
    forest.fit(inputs)
    return lambda rows: -forest.score_samples(rows), -forest.score_samples(inputs)


def _mahalanobis(inputs: Matrix, variance_floor: float) -> tuple[Scoring, Scores]:
    mean = inputs.mean(0, dtype=np.float64)
    variances, directions = np.linalg.eigh(empirical_covariance(inputs - mean))
    whitening = directions / np.sqrt(variances + variance_floor)

    def distances(rows: Matrix) -> Scores:
        return np.linalg.norm((rows - mean) @ whitening, axis=1)

    return distances, distances(inputs)


def _nearest_neighbours(inputs: Matrix, neighbours: int) -> tuple[Scoring, Scores]:
    """The mean distance to them. A training row is not its own neighbour."""
    index = NearestNeighbors(n_neighbors=neighbours, algorithm="brute").fit(inputs)
    return lambda rows: index.kneighbors(rows)[0].mean(1), index.kneighbors()[0].mean(1)


@dataclass(frozen=True)
class Classifier:
    """The study gives no settings, so these are scikit-learn's defaults, on one-hot and min-max inputs."""

    name: str
    method: Callable[..., Any]
    most_rows: int | None = None  # Of more, it learns from a sample.
    is_seeded: bool = True
    is_supervised: bool = True

    def identity(self, schema: str) -> dict[str, Any]:
        return {**self.method().get_params(), "most_rows": self.most_rows}

    def fit(self, rows: Rows, schema: Schema, seed: int, progress: Progress | None) -> Detector:
        if self.most_rows and len(rows.table) > self.most_rows:
            rows = rows.take(np.random.default_rng(seed).choice(len(rows.table), self.most_rows, replace=False))
        if rows.is_attack.all() or not rows.is_attack.any():
            raise InputError("a classifier needs both normal rows and attacks")
        encoding = linear(fit_encoding(rows.table, schema))
        fitted = self.method(random_state=seed).fit(encoded(rows.table, encoding), rows.is_attack)

        def belief(inputs: Matrix) -> Scores:
            if self.method is SVC:  # It gives a signed distance, and no probability.
                return 1 / (1 + np.exp(-fitted.decision_function(inputs)))
            return fitted.predict_proba(inputs)[:, 1]

        return Detector(_in_blocks(belief, encoding, with_excess=False), _EVEN_ODDS, len(rows.table))


# The forest's and Mahalanobis's settings are the best of a grid on validation rows.
BASELINES: tuple[Entrant, ...] = (
    OneClass("isolation-forest", _isolation_forest, {"trees": 100, "rows_per_tree": 16_384}, is_seeded=True),
    OneClass("mahalanobis", _mahalanobis, {"variance_floor": 1e-6}),
    OneClass("neighbours", _nearest_neighbours, {"neighbours": 5}),
    Classifier("svm", SVC, most_rows=30_000),  # Its time grows with the square of the rows.
    Classifier("random-forest", RandomForestClassifier),
    Classifier("adaboost", AdaBoostClassifier),
)
