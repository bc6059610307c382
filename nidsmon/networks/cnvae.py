"""Anomaly-CNVAE (Mai, 2021): a variational autoencoder with one convolution each way."""

from torch import Tensor
from torch.nn import functional

from nidsmon.layers.dense import Linear
from nidsmon.layers.pooled import ConvolvePool, UnpoolConvolve
from nidsmon.networks.base import Network, divergence_from_prior, drawn


class Cnvae(Network):
    runs_on_one_core = True

    def __init__(self, inputs: int, maps: int = 40, kernel: int = 7, pool: int = 4, latent: int = 26) -> None:
        super().__init__()
        kernel = min(kernel, inputs)
        self.settings = {"maps": maps, "kernel": kernel, "pool": pool, "latent": latent}
        self.convolution = ConvolvePool(inputs, maps, kernel, pool)
        self.mean = Linear(self.convolution.outputs, latent)
        self.log_variance = Linear(self.convolution.outputs, latent)
        self.expansion = Linear(latent, self.convolution.outputs)
        self.transposed_convolution = UnpoolConvolve(inputs, maps, kernel, pool)
        self.output = Linear(inputs, inputs)

    def latent_and_reconstruction(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        features, winners = self.convolution(rows)
        return (latent := self.mean(features)), self._decode(latent, winners)

    def loss(self, rows: Tensor, targets: Tensor, kl_weight: float) -> Tensor:
        features, winners = self.convolution(rows)
        mean, log_variance = self.mean(features), self.log_variance(features)
        squared_error = (self._decode(drawn(mean, log_variance), winners) - targets).square().sum(1)
        return squared_error + kl_weight * divergence_from_prior(mean, log_variance)

    def divergence(self, rows: Tensor) -> Tensor:
        features, _ = self.convolution(rows)
        return divergence_from_prior(self.mean(features), self.log_variance(features))

    def _decode(self, latent: Tensor, winners: Tensor) -> Tensor:
        return self.output(functional.leaky_relu(self.transposed_convolution(self.expansion(latent), winners)))
