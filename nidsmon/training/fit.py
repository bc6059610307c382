"""Trains a model of any architecture, and sets its thresholds."""

import hashlib
import logging
import math
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nidsmon.errors import InputError
from nidsmon.networks import ARCHITECTURES, is_supervised
from nidsmon.networks.base import Network
from nidsmon.schemas.columns import Schema
from nidsmon.scoring.devices import GPU
from nidsmon.scoring.encoding import LEAST_KNEE, Encoding, Survey, fit_encoding
from nidsmon.scoring.engine import Engine
from nidsmon.scoring.model import SENSITIVITIES, Level, Model
from nidsmon.scoring.scorer import SCORERS, Scorer, ThesisLoss, WhitenedResiduals
from nidsmon.training.descent import Losses, Progress, descend
from nidsmon.training.recipes import Recipe

MIN_ROWS = 100  # Fewer leave next to nothing above the threshold's percentile.
_ADAPTING_ROWS, _ADAPTING_BLOCK = 100_000, 1024
_HELD_OUT_SHARE = 0.1
_KNEE_QUANTILE = 0.5
_LEAST_MIXTURE_ROWS, _ROWS_PER_COMPONENT, _MIXTURE_WEIGHTS = 5000, 100, 2_000_000
_PROBABILITIES = {"low": 0.9, "normal": 0.5, "high": 0.1}  # A classifier's thresholds.
_LEAST_GPU_WORK = 1e10  # Rows times weights. The CPU does less before a GPU has started.

log = logging.getLogger(__name__)


def check_settings(recipe: Recipe, seed: int) -> None:
    if recipe.epochs < 1 or not 0 <= seed < 2**63:
        raise InputError("the epochs must be at least 1, and the seed a whole number from 0 to 2**63")


def fit(
    rows: pa.Table,
    schema: Schema,
    architecture: str,
    recipe: Recipe,
    seed: int,
    device: str,
    progress: Progress | None = None,
    survey: Survey | None = None,
    is_attack: NDArray[np.bool_] | None = None,
) -> Model:
    """Only a classifier learns from the rows that `is_attack` marks. If `rows` are a sample, `survey` is of all."""
    check_settings(recipe, seed)
    normal, labels = rows if is_attack is None else rows.filter(~is_attack), None
    if len(normal) < MIN_ROWS:
        raise InputError(f"training needs at least {MIN_ROWS} normal rows, and there are {len(normal)}")
    if not is_supervised(architecture):
        rows = normal
    elif len(normal) == len(rows):
        raise InputError(f"{architecture} is a classifier and needs attacks to learn from, but all rows are normal")
    else:
        labels = torch.tensor(is_attack, dtype=torch.float32)
    encoding = _encoding(rows, normal, schema, survey, recipe)
    recipe, held_out = replace(recipe, components=_components(recipe, len(normal), sum(encoding.widths()))), normal
    if recipe.components > 1:  # A mixture suits its own rows better than new ones.
        rows, held_out = _hold_out(normal, seed)
        normal = rows
    train = partial(_train, encoding, encoding.gather(rows), labels, architecture, recipe, seed, progress)
    try:
        scorer, losses, trained_on = train(device)
    except RuntimeError as error:  # As torch reports every fault of a device.
        if device == "cpu":
            raise
        log.warning("the GPU failed, so training starts again on the CPU: %s", str(error).partition("\n")[0])
        scorer, losses, trained_on = train(device := "cpu")
    used = {**asdict(recipe), "device": trained_on}
    provenance = {"seed": seed, "recipe": used, "training_data": [], "losses": losses.by_epoch}
    model = Model(architecture, schema, architecture, encoding, Engine(scorer, device), {}, provenance)
    adapt_scorer(model, normal, recipe)
    calibrate(model, model.scores(held_out), recipe, losses.last_epoch if isinstance(scorer, ThesisLoss) else None)
    return model


def _train(
    encoding: Encoding,
    gathered: tuple[Tensor, Tensor],
    labels: Tensor | None,
    architecture: str,
    recipe: Recipe,
    seed: int,
    progress: Progress | None,
    device: str,
) -> tuple[Scorer, Losses, str]:
    """The scorer comes back on the CPU, with the name of the device that trained it."""
    with torch.random.fork_rng([]):  # The caller's random numbers are left alone.
        torch.default_generator.manual_seed(seed)
        network = ARCHITECTURES[architecture].for_columns(encoding.widths(), **recipe.network)
        if recipe.xavier:
            _start_xavier_normal(network)
        if device == "auto":
            work = recipe.epochs * gathered[0].shape[1] * sum(weights.numel() for weights in network.parameters())
            device = "cuda" if work >= _LEAST_GPU_WORK else "cpu"
        with torch.random.fork_rng([GPU] if device == "cuda" else []):
            if device == "cuda":
                torch.cuda.manual_seed(seed)
            scorer = new_scorer(encoding, network, recipe).to(device)
            labels = None if labels is None else labels.to(device)
            losses = descend(scorer, [part.to(device) for part in gathered], labels, recipe, progress)
    scorer.zero_grad()
    return scorer.cpu().eval(), losses, device


def new_scorer(encoding: Encoding, network: Network, recipe: Recipe) -> Scorer:
    if recipe.components > 1:
        return WhitenedResiduals(encoding, network, recipe.components, recipe.rarity_weight, recipe.overall)
    return SCORERS[recipe.score](encoding, network)


def _components(recipe: Recipe, rows: int, width: int) -> int:
    if rows < _LEAST_MIXTURE_ROWS:  # Too few could be held out to set a threshold.
        return 1
    return max(min(recipe.components, rows // _ROWS_PER_COMPONENT, _MIXTURE_WEIGHTS // width**2), 1)


def _hold_out(normal: pa.Table, seed: int) -> tuple[pa.Table, pa.Table]:
    is_held_out = np.random.default_rng(seed).permutation(len(normal)) < _HELD_OUT_SHARE * len(normal)
    return normal.filter(~is_held_out), normal.filter(is_held_out)


def _encoding(rows: pa.Table, normal: pa.Table, schema: Schema, survey: Survey | None, recipe: Recipe) -> Encoding:
    encoding = fit_encoding(rows, _without_words(schema) if recipe.scaling == "fitted" else schema, survey)
    if len(normal) < len(rows):
        encoding = replace(encoding, usual=fit_encoding(normal, schema).usual)
    if recipe.scaling == "fitted":
        knees = {name: replace(scale, knee=_knee(rows[name].to_numpy())) for name, scale in encoding.scaling.items()}
        return replace(encoding, scaling=knees)
    return linear(encoding) if recipe.scaling == "linear" else encoding


def _knee(values: NDArray[np.float64]) -> float:
    """Below 1, log(1 + value) is all but linear, and cannot tell a microsecond from a millisecond."""
    positive = values[values > 0]
    return float(np.quantile(positive, _KNEE_QUANTILE).clip(LEAST_KNEE, 1)) if len(positive) else 1


def _without_words(schema: Schema) -> Schema:
    return replace(schema, columns={name: replace(column, vocabulary=()) for name, column in schema.columns.items()})


def linear(encoding: Encoding) -> Encoding:
    return replace(encoding, scaling={name: replace(scale, log=False) for name, scale in encoding.scaling.items()})


def _start_xavier_normal(network: nn.Module) -> None:
    for name, values in network.named_parameters():
        if values.dim() > 1:
            nn.init.xavier_normal_(values)
        elif "bias" in name:
            nn.init.zeros_(values)


@torch.no_grad()
def adapt_scorer(model: Model, normal: pa.Table, recipe: Recipe) -> None:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(model.provenance["seed"])
        sample = normal.take(torch.randperm(len(normal))[:_ADAPTING_ROWS].sort().values.numpy())
        parts = (part.split(_ADAPTING_BLOCK, 1) for part in model.encoding.gather(sample))
        blocks = (model.scorer.encoder(*block)[0] for block in zip(*parts, strict=True))
        model.scorer.adapt(blocks, model.encoding.variance_floors(recipe.variance_floor), recipe.variance_floor)


def calibrate(
    model: Model, scores: NDArray[np.float64], recipe: Recipe, losses: NDArray[np.float64] | None = None
) -> None:
    """Set a threshold for each sensitivity from the scores of ordinary rows or flows. No rate is put at 0.

    The thesis takes the percentile of training `losses` instead; the rates are still those of the scores.
    """
    for name, factor in SENSITIVITIES.items():
        allowed, least = factor * recipe.false_alarm_rate, 0.0
        if model.is_classifier:
            threshold = _PROBABILITIES[name]
        else:
            least = recipe.least_error / model.scorer.encoder.width / math.sqrt(factor)
            threshold = max(threshold_at(scores if losses is None else losses, 1 - allowed), least)
        # Next to none of these scores pass the floor, which would promise too much of other traffic.
        rate = allowed if threshold == least else max(int((scores > threshold).sum()), 1) / len(scores)
        model.levels[name] = Level(threshold, round(rate, 5))


def threshold_at(scores: NDArray[np.float64], quantile: float) -> float:
    """Halfway from the score at the quantile to the next higher one, so that no tie decides a verdict."""
    at = np.quantile(scores, quantile, method="inverted_cdf")
    higher = scores[scores > at]
    return float((at + higher.min()) / 2 if len(higher) else 2 * at + np.finfo(np.float32).eps)


def describe_source(path: Path) -> dict[str, Any]:
    with path.open("rb") as stream:
        return {"file": path.name, "sha256": hashlib.file_digest(stream, "sha256").hexdigest()}
