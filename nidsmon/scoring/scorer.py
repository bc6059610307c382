"""The score of a row: the mean square of its reconstruction error, after whitening.

Whitening divides out the errors that normal rows have too, and their correlations. The network never sees a value
outside the range of training; the excess is charged as an error in a direction in which normal rows have none.
"""

import torch
from torch import Tensor, nn

from nidsmon.networks.cnvae import Cnvae
from nidsmon.scoring.encoding import Encoder, Encoding


class Scorer(nn.Module):
    residual_mean: Tensor
    whitening: Tensor
    excess_weight: Tensor

    def __init__(self, encoding: Encoding, network: Cnvae) -> None:
        super().__init__()
        self.encoder = Encoder(encoding)
        self.network = network
        self._widths = encoding.widths()
        self.register_buffer("residual_mean", torch.zeros(self.encoder.width))
        self.register_buffer("whitening", torch.eye(self.encoder.width))
        self.register_buffer("excess_weight", torch.ones(len(self._widths)))

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        by_input, by_column = self._errors(numbers, codes)
        return by_input.sum(1) + by_column.sum(1)

    def contributions(self, numbers: Tensor, codes: Tensor) -> Tensor:
        """Each column's part of the score."""
        by_input, by_column = self._errors(numbers, codes)
        return torch.stack([part.sum(1) for part in by_input.split(self._widths, 1)], 1) + by_column

    def residuals(self, inputs: Tensor) -> Tensor:
        return inputs - self.network(inputs)

    def fit_whitening(self, mean: Tensor, covariance: Tensor, floors: Tensor) -> None:
        """Symmetric whitening, which keeps each whitened error closest to its own input."""
        variances, directions = torch.linalg.eigh(
            covariance.cpu() + floors.repeat_interleave(torch.tensor(self._widths)).diag()
        )
        self.residual_mean.copy_(mean)
        self.whitening.copy_(directions * variances.rsqrt() @ directions.T)
        self.excess_weight.copy_(1 / floors)

    def _errors(self, numbers: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        inputs, outside = self.encoder(numbers, codes)
        whitened = (self.residuals(inputs) - self.residual_mean) @ self.whitening
        return whitened.square() / self.encoder.width, outside.square() * (self.excess_weight / self.encoder.width)
