"""A mixture of Gaussians over normal rows, each row belonging to one component.

Normal traffic is many kinds of flow, each narrow. One covariance for all of them hides an attack that lies between two.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from nidsmon.layers.dense import squared_norms

_MEANS_ROUNDS, _ROUNDS = 10, 2
_POOLED_ROWS = 3  # Each covariance starts from this many rows' worth of the pooled one.
_BLOCK_ROWS = 256


@dataclass(frozen=True)
class Mixture:
    means: Tensor  # (components, features)
    whitening: Tensor  # (components, features, features). Symmetric, which keeps each error closest to its own input.
    penalties: Tensor  # For being wide or rare: -2 log of the peak density, counted from the densest component's.

    @property
    def shifts(self) -> Tensor:
        """The whitened means, negated."""
        return -(self.whitening @ self.means.unsqueeze(2)).squeeze(2)


def fit_mixture(points: Tensor, floors: Tensor, components: int) -> Mixture:
    """k-means, then a few rounds that give each row to its likeliest component. `floors` are added to the variances."""
    owners = _k_means(points, components)
    mixture = _estimate(points, owners, floors, components)
    for _ in range(_ROUNDS if components > 1 else 0):
        whitening, shifts = mixture.whitening.float(), mixture.shifts.float()
        distances = [squared_norms(block, whitening, shifts) for block in points.split(_BLOCK_ROWS)]
        mixture = _estimate(points, (torch.cat(distances) + mixture.penalties).argmin(1), floors, components)
    return mixture


def _k_means(points: Tensor, components: int) -> Tensor:
    """Seeded as in k-means++. Returns each row's cluster."""
    centres, gaps = points.new_empty(components, points.shape[1]), torch.full((len(points),), math.inf)
    for centre in centres:
        centre.copy_(points[torch.multinomial(gaps.clamp(1e-30, 1e30), 1)[0]])
        gaps = gaps.minimum(torch.cdist(points, centre[None])[:, 0].square())
    for _ in range(_MEANS_ROUNDS if components > 1 else 1):
        owners = torch.cdist(points, centres).argmin(1)
        counts = owners.bincount(minlength=components)[:, None]
        centres = torch.where(counts > 0, torch.zeros_like(centres).index_add_(0, owners, points) / counts, centres)
    return owners


def _estimate(points: Tensor, owners: Tensor, floors: Tensor, components: int) -> Mixture:
    """A component without rows repeats the largest."""
    counts = owners.bincount(minlength=components)
    groups = [points[owners == owner].double() for owner in counts.nonzero().flatten()]
    means = torch.stack([group.mean(0) for group in groups])
    scatters = torch.stack([(group - mean).T @ (group - mean) for group, mean in zip(groups, means, strict=True)])
    counts = counts[counts > 0]
    covariances = (scatters + _POOLED_ROWS * scatters.sum(0) / len(points)) / (counts + _POOLED_ROWS)[:, None, None]
    variances, directions = torch.linalg.eigh(covariances + floors.diag())
    penalties = variances.log().sum(1) - 2 * counts.log()
    kept = torch.cat([torch.arange(len(counts)), counts.argmax().repeat(components - len(counts))])
    whitening = directions * variances.rsqrt().unsqueeze(1) @ directions.mT
    return Mixture(means[kept], whitening[kept], (penalties - penalties.min())[kept])
