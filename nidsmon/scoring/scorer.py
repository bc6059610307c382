"""How a network's output becomes a row's score. The recipe chooses the kind, and `model.json` names it.

The network never sees a value outside the range of training. An autoencoder's scorer charges the excess as error.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

import pyarrow as pa
import torch
from torch import Tensor, nn

from nidsmon.layers.dense import linear
from nidsmon.networks.base import Network
from nidsmon.scoring.encoding import Encoder, Encoding

_VARIANTS_AT_ONCE = 256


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
        self._widths = encoding.widths()

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @abstractmethod
    def contributions(self, numbers: Tensor, codes: Tensor) -> Tensor:
        """Each column's part in the score. None is negative."""

    def reconstruction(self, inputs: Tensor) -> Tensor | None:
        return self.network(inputs)

    def adapt(self, blocks: Iterable[Tensor], floors: Tensor) -> None:
        """Learn from the inputs of the normal rows, once the network is trained. `floors` are variances, by column."""
        return

    def _store(self, name: str, *shape: int) -> None:
        """Saved with the weights. It starts on the network's device, which has no memory while a folder is checked."""
        self.register_buffer(name, torch.zeros(shape, device=self.device))

    def _by_column(self, by_input: Tensor) -> Tensor:
        return torch.stack([part.sum(1) for part in by_input.split(self._widths, 1)], 1)


class WhitenedResiduals(Scorer):
    """Whitening divides out the errors that normal rows have too, and their correlations.

    An excess counts as an error in a direction in which normal rows have none.
    """

    kind, meaning = "whitened", "the mean square of the whitened reconstruction error"

    residual_mean: Tensor
    whitening: Tensor
    excess_weight: Tensor

    def __init__(self, encoding: Encoding, network: Network) -> None:
        super().__init__(encoding, network)
        self._store("residual_mean", self.encoder.width)
        self._store("whitening", self.encoder.width, self.encoder.width)
        self._store("excess_weight", len(self._widths))

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        by_input, by_column = self._errors(numbers, codes)
        return by_input.sum(1) + by_column.sum(1)

    def contributions(self, numbers: Tensor, codes: Tensor) -> Tensor:
        by_input, by_column = self._errors(numbers, codes)
        return self._by_column(by_input) + by_column

    def reconstruction(self, inputs: Tensor) -> Tensor:
        return self.network(inputs) + self.residual_mean

    def adapt(self, blocks: Iterable[Tensor], floors: Tensor) -> None:
        """Symmetric whitening, which keeps each whitened error closest to its own input."""
        total, count = torch.zeros_like(self.residual_mean, dtype=torch.float64), 0
        products = torch.zeros_like(self.whitening, dtype=torch.float64)
        for inputs in blocks:
            residuals = (inputs - self.network(inputs)).double()
            total += residuals.sum(0)
            products += residuals.T @ residuals
            count += len(inputs)
        mean = total / count
        covariance = (products / count - mean.outer(mean)).cpu()
        variances, directions = torch.linalg.eigh(
            covariance + floors.repeat_interleave(torch.tensor(self._widths)).diag()
        )
        self.residual_mean.copy_(mean)
        self.whitening.copy_(directions * variances.rsqrt() @ directions.T)
        self.excess_weight.copy_(1 / floors)

    def _errors(self, numbers: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        inputs, outside = self.encoder(numbers, codes)
        whitened = linear(inputs - self.network(inputs) - self.residual_mean, self.whitening)
        return whitened.square() / self.encoder.width, outside.square() * (self.excess_weight / self.encoder.width)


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
