"""The VAE, and what stands in its place. Each learns from the same rows, and scores in multiples of its threshold."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from sklearn.ensemble import IsolationForest

from nidsmon.compiled import Array
from nidsmon.scoring.model import Model
from nidsmon.training.fit import adapt_scorer, calibrate
from nidsmon.training.recipes import Recipe

Scores = Callable[[pa.Table], Array]


@dataclass(frozen=True)
class Lesson:
    model: Model
    recipe: Recipe
    rows: pa.Table
    held_out: Callable[[Scores], Array]  # The scores of the flows that set the threshold.


def vae(lesson: Lesson) -> Scores:
    return lambda table: lesson.model.scores(table) / lesson.model.threshold


def mahalanobis(lesson: Lesson) -> Scores:
    """The model with its network taken out: the encoding, the tolerances and the threshold's rule stay."""
    model = deepcopy(lesson.model)
    with torch.no_grad():
        for weights in model.scorer.network.get_submodule("output").parameters():
            weights.zero_()
    adapt_scorer(model, lesson.rows, lesson.recipe)
    calibrate(model, lesson.held_out(model.scores), lesson.recipe)
    return lambda table: model.scores(table) / model.threshold


def isolation_forest(lesson: Lesson) -> Scores:
    """On plain logarithms: a forest cannot split on a column that an allowance has made constant."""

    def inputs(table: pa.Table) -> Array:
        numbers, codes = lesson.model.encoding.gather(table)
        sizes = map(len, lesson.model.encoding.vocabulary.values())
        one_hot = [row.numpy()[:, None] == np.arange(size) for row, size in zip(codes, sizes, strict=True)]
        return np.hstack([numbers.log1p().numpy().T, *one_hot])

    forest = IsolationForest(max_samples=min(len(lesson.rows), 4096), random_state=0).fit(inputs(lesson.rows))
    return _spread_like_vae(lambda table: -forest.score_samples(inputs(table)), lesson)


def random_scores(lesson: Lesson) -> Scores:
    chance = np.random.default_rng(0)
    return _spread_like_vae(lambda table: chance.normal(10, 1, len(table)), lesson)


def _spread_like_vae(scores: Scores, lesson: Lesson) -> Scores:
    """Incidents weigh multiples of the threshold, so a bounded score is stretched to the VAE's range first."""
    quantiles: Sequence[float] = (0.5, 1 - lesson.recipe.false_alarm_rate)
    median, threshold = np.quantile(lesson.held_out(scores), quantiles)
    steepness = np.ptp(np.log(np.quantile(lesson.held_out(lesson.model.scores), quantiles))) / (threshold - median)
    return lambda table: np.exp(steepness * (scores(table) - threshold))


SCORERS = {"VAE": vae, "Mahalanobis": mahalanobis, "Isolation Forest": isolation_forest, "random": random_scores}
