"""Trains a model on normal rows, and sets its threshold from their scores."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from nidsmon.errors import InputError, NidsmonError
from nidsmon.networks import ARCHITECTURES
from nidsmon.schemas.columns import Schema
from nidsmon.scoring.encoding import Survey, fit_encoding
from nidsmon.scoring.model import SENSITIVITIES, Level, Model
from nidsmon.scoring.scorer import Scorer

MIN_ROWS = 100  # Fewer leave next to nothing above the threshold's percentile.
_WHITENING_BLOCK = 1024

Progress = Callable[[int, int, float], None]  # Steps done, steps in all, the latest step's loss.


@dataclass(frozen=True)
class Recipe:
    name: str = "tuned"
    epochs: int = 10
    batch_size: int = 256
    learning_rate: float = 0.003
    kl_weight: float = 0.001
    variance_floor: float = 1e-5
    false_alarm_rate: float = 0.05
    least_error: float = 0  # A floor under the threshold, as a sum of squared whitened errors.


RECIPES = {"tuned": Recipe()}
# Networks differ far more than a table's rows do, so a wire column's error counts for less.
TRAFFIC_RECIPE = Recipe("traffic", kl_weight=0.02, variance_floor=0.25, false_alarm_rate=0.01, least_error=14)


def check_settings(recipe: Recipe, seed: int) -> None:
    if recipe.epochs < 1 or not 0 <= seed < 2**63:
        raise InputError("the epochs must be at least 1, and the seed a whole number from 0 to 2**63")


def fit(
    rows: pa.Table,
    schema: Schema,
    architecture: str,
    recipe: Recipe,
    seed: int,
    device: torch.device,
    progress: Progress | None = None,
    survey: Survey | None = None,
) -> Model:
    """If `rows` are a sample, `survey` is that of all the rows."""
    check_settings(recipe, seed)
    if len(rows) < MIN_ROWS:
        raise InputError(f"training needs at least {MIN_ROWS} normal rows, and there are {len(rows)}")
    encoding = fit_encoding(rows, schema, survey)
    gathered = [part.to(device) for part in encoding.gather(rows)]
    with torch.random.fork_rng():  # The caller's random numbers are left alone.
        torch.manual_seed(seed)
        scorer = Scorer(encoding, ARCHITECTURES[architecture](sum(encoding.widths()))).to(device)
        losses = _descend(scorer, gathered, recipe, progress)
    provenance = {"seed": seed, "recipe": asdict(recipe), "training_data": [], "losses": losses}
    model = Model(architecture, schema, architecture, encoding, scorer.eval(), {}, provenance)
    whiten(model, rows, recipe)
    calibrate(model, model.scores(rows), recipe)
    return model


def _inputs(scorer: Scorer, gathered: Sequence[Tensor], rows: Tensor) -> Tensor:
    return scorer.encoder(*(part[:, rows.to(part.device)] for part in gathered))[0]


def _descend(scorer: Scorer, gathered: Sequence[Tensor], recipe: Recipe, progress: Progress | None) -> list[float]:
    """Returns each epoch's mean loss."""
    count = gathered[0].shape[1]
    steps_per_epoch = math.ceil(count / recipe.batch_size)
    steps = recipe.epochs * steps_per_epoch
    optimiser = torch.optim.Adam(scorer.parameters(), recipe.learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    losses = []
    for _ in range(recipe.epochs):
        for batch in torch.randperm(count).split(recipe.batch_size):
            loss = scorer.network.loss(_inputs(scorer, gathered, batch), recipe.kl_weight)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            losses.append(loss.item())
            if not math.isfinite(losses[-1]):
                raise NidsmonError("training diverged; try another --seed")
            if progress:
                progress(len(losses), steps, losses[-1])
    return np.reshape(losses, (recipe.epochs, -1)).mean(1).round(6).tolist()


@torch.no_grad()
def whiten(model: Model, rows: pa.Table, recipe: Recipe) -> None:
    scorer, count, floors = model.scorer, len(rows), model.encoding.variance_floors(recipe.variance_floor)
    gathered = [part.to(model.device) for part in model.encoding.gather(rows)]
    total = torch.zeros_like(scorer.residual_mean, dtype=torch.float64)
    products = torch.zeros_like(scorer.whitening, dtype=torch.float64)
    for block in torch.arange(count).split(_WHITENING_BLOCK):
        residuals = scorer.residuals(_inputs(scorer, gathered, block)).double()
        total += residuals.sum(0)
        products += residuals.T @ residuals
    mean = total / count
    scorer.fit_whitening(mean, products / count - mean.outer(mean), floors)


def calibrate(model: Model, scores: NDArray[np.float64], recipe: Recipe) -> None:
    """Set a threshold for each sensitivity from the scores of ordinary rows or flows. No rate is put at 0."""
    for name, factor in SENSITIVITIES.items():
        least = recipe.least_error / model.scorer.encoder.width / math.sqrt(factor)
        threshold = max(_threshold(scores, 1 - factor * recipe.false_alarm_rate), least)
        model.levels[name] = Level(threshold, round(max(int((scores > threshold).sum()), 1) / len(scores), 5))


def _threshold(scores: NDArray[np.float64], quantile: float) -> float:
    """Halfway from the score at the quantile to the next higher one, so that no tie decides a verdict."""
    at = np.quantile(scores, quantile, method="inverted_cdf")
    higher = scores[scores > at]
    return float((at + higher.min()) / 2 if len(higher) else 2 * at + np.finfo(np.float32).eps)


def describe_source(path: Path) -> dict[str, Any]:
    with path.open("rb") as stream:
        return {"file": path.name, "sha256": hashlib.file_digest(stream, "sha256").hexdigest()}
