"""What the trainer and the scorers ask of a network."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional


class Network(nn.Module, ABC):
    """An autoencoder, unless it is a `Classifier`: its `forward` reconstructs encoded rows, and draws nothing."""

    # Its constructor's keywords. None may count layers: a stranger's settings must be quick to build without weights.
    settings: dict[str, Any]
    choices: ClassVar[Mapping[str, Collection[str]]] = {}  # The settings that are options of `train`.
    runs_on_one_core: ClassVar[bool] = False  # Torch's own layers spread their work; Numba's kernels do not.

    @classmethod
    def for_columns(cls, widths: Sequence[int], **settings: Any) -> Self:
        """`widths` says how many inputs each column has."""
        return cls(sum(widths), **settings)

    @abstractmethod
    def loss(self, rows: Tensor, targets: Tensor, kl_weight: float) -> Tensor:
        """For each row. `targets` are the rows to reconstruct, or for a classifier 1 for an attack and else 0."""

    def forward(self, rows: Tensor) -> Tensor:
        return self.latent_and_reconstruction(rows)[1]

    def latent_and_reconstruction(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """An autoencoder's. The latent vector is the mean: nothing is sampled, so scoring is deterministic."""
        raise NotImplementedError

    def divergence(self, rows: Tensor) -> Tensor:
        """For each row, of its latent distribution from the prior."""
        return rows.new_zeros(len(rows))


class Classifier(Network):
    """Its `forward` gives each row's log odds of being an attack."""

    def loss(self, rows: Tensor, targets: Tensor, kl_weight: float) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self(rows), targets, reduction="none")


def drawn(mean: Tensor, log_variance: Tensor) -> Tensor:
    return mean + torch.exp(log_variance / 2) * torch.randn_like(mean)


def divergence_from_prior(mean: Tensor, log_variance: Tensor) -> Tensor:
    return (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
