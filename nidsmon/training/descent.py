"""The loop of gradient descent, for every architecture."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nidsmon.errors import NidsmonError
from nidsmon.scoring.devices import Routine
from nidsmon.scoring.scorer import Scorer
from nidsmon.training.recipes import Recipe

Progress = Callable[[int, int, float], None]  # Steps done, steps in all, the latest step's loss.
_STEPS_PER_REPORT = 16


@dataclass(frozen=True)
class Losses:
    by_epoch: list[float]
    last_epoch: NDArray[np.float64]  # Each row's, in the order in which they were drawn.


def descend(
    scorer: Scorer, gathered: Sequence[Tensor], labels: Tensor | None, recipe: Recipe, progress: Progress | None
) -> Losses:
    """Without `labels`, the rows are their own targets. Only a report of progress waits for the device."""
    count, device = gathered[0].shape[1], scorer.device
    steps, done = recipe.epochs * math.ceil(count / recipe.batch_size), 0
    rate = torch.tensor(recipe.learning_rate, device=device)
    optimiser = _optimiser(list(scorer.parameters()), rate, recipe)
    places, by_row = torch.zeros(recipe.batch_size, dtype=torch.int64, device=device), torch.zeros(count, device=device)

    def step(batch: Tensor = places) -> Tensor:
        inputs, _ = scorer.encoder(*(part.index_select(1, batch) for part in gathered))
        row_losses = scorer.network.loss(inputs, inputs if labels is None else labels[batch], recipe.kl_weight)
        optimiser.zero_grad()
        row_losses.mean().backward()
        optimiser.step()
        return row_losses.detach()

    full_step, by_epoch = Routine(step, device), []
    with full_step.queueing():
        for _ in range(recipe.epochs):
            order = torch.randperm(count).to(device)
            for batch, losses in zip(order.split(len(places)), by_row.split(len(places)), strict=True):
                if recipe.anneals:
                    rate.fill_(recipe.learning_rate * (1 + math.cos(math.pi * done / steps)) / 2)
                places[: len(batch)] = batch
                losses.copy_(full_step() if len(batch) == len(places) else step(batch))
                done += 1
                if progress and (done % _STEPS_PER_REPORT == 1 or done == steps):
                    progress(done, steps, _finite_mean(losses))
            by_epoch.append(round(_finite_mean(by_row), 6))
        return Losses(by_epoch, by_row.double().cpu().numpy())


def _finite_mean(losses: Tensor) -> float:
    if not math.isfinite(mean := losses.mean().item()):
        raise NidsmonError("training diverged; try another --seed")
    return mean


def _optimiser(weights: Sequence[Tensor], rate: Tensor, recipe: Recipe) -> torch.optim.Optimizer:
    """Fused, with the rate in a tensor, so that a step can be recorded as a graph."""
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(weights, rate, recipe.momentum, weight_decay=recipe.weight_decay, fused=True)
    return torch.optim.Adam(weights, rate, weight_decay=recipe.weight_decay, fused=True, capturable=rate.is_cuda)
