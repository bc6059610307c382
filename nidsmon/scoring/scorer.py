"""How a network's output becomes a row's score. The recipe chooses the kind, and `model.json` names it.

The network never sees a value outside the range of training. An autoencoder's scorer charges the excess as error.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

import pyarrow as pa
import torch
from torch import Tensor, nn

from nidsmon.layers.dense import linear, squared_norms
from nidsmon.networks.base import Network
from nidsmon.scoring.encoding import Encoder, Encoding
from nidsmon.scoring.mixture import fit_mixture

_VARIANTS_AT_ONCE = 256
_LATENT_SPREAD = 0.3


class Scorer(nn.Module, ABC):
    """`forward` gives the scores of gathered rows."""

    kind: ClassVar[str]
    meaning: ClassVar[str]
    # The multiple of the threshold from which a flow counts towards an incident. A narrow score never gets to 2.
    weightless: ClassVar[float] = 2

    def __init__(self, encoding: Encoding, network: Network) -> None:
        super().__init__()
        self.encoder = Encoder(encoding)
        self.network = network
        self.settings: dict[str, Any] = {}  # Its constructor's keywords.
        self._widths = encoding.widths()

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @abstractmethod
    def contributions(self, numbers: Tensor, codes: Tensor) -> Tensor:
        """Each column's part in the score. None is negative."""

    def reconstruction(self, inputs: Tensor) -> Tensor | None:
        return self.network(inputs)

    def adapt(self, blocks: Iterable[Tensor], floors: Tensor, latent_floor: float) -> None:
        """Learn from the inputs of the normal rows, once the network is trained. `floors` are variances, by column."""
        return

    def _store(self, name: str, *shape: int) -> None:
        """Saved with the weights. It starts on the network's device, which has no memory while a folder is checked."""
        self.register_buffer(name, torch.zeros(shape, device=self.device))

    def _by_column(self, by_input: Tensor) -> Tensor:
        return torch.stack([part.sum(1) for part in by_input.split(self._widths, 1)], 1)


class WhitenedResiduals(Scorer):
    """Whitening divides out the errors that normal rows have too, and their correlations.

    With several components, each kind of normal row has its own whitening, of the latent vector as well as the errors,
    and a row is scored by the component that suits it best. An excess counts as an error in a direction in which normal
    rows have none.
    """

    kind, meaning = "whitened", "the mean square of the whitened reconstruction error"

    residual_means: Tensor
    whitening: Tensor
    shifts: Tensor
    penalties: Tensor
    excess_weight: Tensor

    def __init__(
        self, encoding: Encoding, network: Network, components: int = 1, rarity_weight: float = 0, overall: float = 0
    ) -> None:
        """At a `rarity_weight` of 1 the score follows the mixture's density; at 0 a rare kind is as good as any.

        `overall` is the weight, in a geometric mean, of the score under one whitening for all rows. That comes first.
        """
        super().__init__(encoding, network)
        if components < 1 or not 0 <= overall <= 1:
            raise ValueError("the score's settings are out of range")
        self.settings = {"components": components, "rarity_weight": rarity_weight, "overall": overall}
        self._latent = network.settings["latent"] if components > 1 else 0
        self._first = int(overall > 0)
        features, stored = self._latent + self.encoder.width, self._first + components
        self._store("residual_means", stored, self.encoder.width)
        self._store("whitening", stored, features, features)
        self._store("shifts", stored, features)
        self._store("penalties", stored)
        self._store("excess_weight", len(self._widths))

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        inputs, outside = self.encoder(numbers, codes)
        excess = (outside.square() * self.excess_weight).sum(1, keepdim=True)
        scores = (self._distances(self._features(inputs)) + excess) / self.encoder.width
        best, weight = scores[:, self._first :].amin(1), self.settings["overall"]
        return best ** (1 - weight) * scores[:, 0] ** weight if weight else best

    def contributions(self, numbers: Tensor, codes: Tensor) -> Tensor:
        """Under the best component. The latent vector's part belongs to no column."""
        inputs, outside = self.encoder(numbers, codes)
        features = self._features(inputs)
        best, errors = self._best(features), torch.empty_like(features)
        for component in best.unique():
            is_own = best == component
            errors[is_own] = linear(features[is_own], self.whitening[component], self.shifts[component])
        squares = self._by_column(errors[:, self._latent :].square()) + outside.square() * self.excess_weight
        return squares / self.encoder.width

    def reconstruction(self, inputs: Tensor) -> Tensor:
        return self.network(inputs) + self.residual_means[self._best(self._features(inputs))]

    def adapt(self, blocks: Iterable[Tensor], floors: Tensor, latent_floor: float) -> None:
        points = torch.cat([self._features(inputs) for inputs in blocks])
        scales = torch.ones(points.shape[1])
        if self._latent:  # Its unit is arbitrary, and the errors' is the range of a column.
            scales[: self._latent] = _LATENT_SPREAD / points[:, : self._latent].std(0).max().clamp(min=1e-6)
        points *= scales
        by_input = floors.repeat_interleave(torch.tensor(self._widths))
        by_feature = torch.cat([torch.full((self._latent,), latent_floor), by_input])
        mixtures = [fit_mixture(points, by_feature, size) for size in [1] * self._first + [self.settings["components"]]]
        self.residual_means.copy_(torch.cat([each.means[:, self._latent :] for each in mixtures]))
        self.whitening.copy_(torch.cat([each.whitening for each in mixtures]) * scales)
        self.shifts.copy_(torch.cat([each.shifts for each in mixtures]))
        self.penalties.copy_(torch.cat([each.penalties for each in mixtures]) * self.settings["rarity_weight"])
        self.excess_weight.copy_(1 / floors)

    def _best(self, features: Tensor) -> Tensor:
        return self._first + self._distances(features)[:, self._first :].argmin(1)

    def _features(self, inputs: Tensor) -> Tensor:
        latent, reconstruction = self.network.latent_and_reconstruction(inputs)
        return torch.cat([latent.T, (inputs - reconstruction).T]).T if self._latent else inputs - reconstruction

    def _distances(self, features: Tensor) -> Tensor:
        return squared_norms(features, self.whitening, self.shifts) + self.penalties


class ThesisLoss(Scorer):
    kind, meaning = "loss", "the squared reconstruction error plus any KL divergence"
    weightless = 1

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        inputs, outside = self.encoder(numbers, codes)
        errors = (inputs - self.network(inputs)).square().sum(1) + outside.square().sum(1)
        return errors + self.network.divergence(inputs).clamp(min=0)

    def contributions(self, numbers: Tensor, codes: Tensor) -> Tensor:
        """The divergence belongs to no column."""
        inputs, outside = self.encoder(numbers, codes)
        return self._by_column((inputs - self.network(inputs)).square()) + outside.square()


class AttackProbability(Scorer):
    kind, meaning = "probability", "the probability of an attack"
    weightless = 1

    usual: Tensor
    column_of_input: Tensor

    def __init__(self, encoding: Encoding, network: Network) -> None:
        super().__init__(encoding, network)
        usual, _ = self.encoder(*encoding.gather(pa.Table.from_pylist([encoding.usual])))
        self.register_buffer("usual", usual, persistent=False)
        self.register_buffer("column_of_input", torch.repeat_interleave(torch.tensor(self._widths)), persistent=False)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        return self.network(self.encoder(numbers, codes)[0]).sigmoid()

    def contributions(self, numbers: Tensor, codes: Tensor) -> Tensor:
        """How far the log odds fall when a column alone takes its usual value."""
        inputs, places = self.encoder(numbers, codes)[0].unique(dim=0, return_inverse=True)  # Padding costs one row.
        log_odds, falls = self.network(inputs), inputs.new_zeros(len(inputs), len(self._widths))
        for pairs in self._by_column(inputs != self.usual).nonzero().split(_VARIANTS_AT_ONCE):
            if len(pairs):
                rows, columns = pairs.T
                variants = torch.where(self.column_of_input == columns[:, None], self.usual, inputs[rows])
                falls[rows, columns] = log_odds[rows] - self.network(variants)
        return falls.clamp(min=0)[places]

    def reconstruction(self, inputs: Tensor) -> None:
        return None


SCORERS: dict[str, type[Scorer]] = {each.kind: each for each in (WhitenedResiduals, ThesisLoss, AttackProbability)}
