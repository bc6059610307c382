"""The loop of gradient descent, for every architecture."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nidsmon.errors import NidsmonError
from nidsmon.scoring.scorer import Scorer
from nidsmon.training.recipes import Recipe

Progress = Callable[[int, int, float], None]  # Steps done, steps in all, the latest step's loss.


@dataclass(frozen=True)
class Losses:
    by_epoch: list[float]
    last_epoch: NDArray[np.float64]  # Each row's, in the order in which they were drawn.


def descend(
    scorer: Scorer, gathered: Sequence[Tensor], labels: Tensor | None, recipe: Recipe, progress: Progress | None
) -> Losses:
    """Without `labels`, the rows are their own targets."""
    count = gathered[0].shape[1]
    steps = recipe.epochs * math.ceil(count / recipe.batch_size)
    optimiser = _optimiser(list(scorer.parameters()), recipe)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps) if recipe.anneals else None
    losses = []
    for _ in range(recipe.epochs):
        by_row = []
        for batch in torch.randperm(count).to(scorer.device).split(recipe.batch_size):
            inputs, _ = scorer.encoder(*(part[:, batch] for part in gathered))
            row_losses = scorer.network.loss(inputs, inputs if labels is None else labels[batch], recipe.kl_weight)
            loss = row_losses.mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            if schedule:
                schedule.step()
            by_row.append(row_losses.detach())
            losses.append(loss.item())
            if not math.isfinite(losses[-1]):
                raise NidsmonError("training diverged; try another --seed")
            if progress:
                progress(len(losses), steps, losses[-1])
    by_epoch = np.reshape(losses, (recipe.epochs, -1)).mean(1).round(6).tolist()
    return Losses(by_epoch, torch.cat(by_row).double().cpu().numpy())


def _optimiser(weights: Sequence[Tensor], recipe: Recipe) -> torch.optim.Optimizer:
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(weights, recipe.learning_rate, recipe.momentum, weight_decay=recipe.weight_decay)
    return torch.optim.Adam(weights, recipe.learning_rate, weight_decay=recipe.weight_decay)
