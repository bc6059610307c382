"""Anomaly-CNVAE (Mai, 2021): a variational autoencoder with one convolution each way.

The layers are the thesis's 1-D ones. They run on maps laid out channels-last, as images one pixel high, because
only that layout has vectorised pooling on the CPU.
"""

from torch import Tensor, nn
from torch.nn import functional

from nidsmon.networks.base import Network, divergence_from_prior, drawn


class Cnvae(Network):
    def __init__(self, inputs: int, maps: int = 40, kernel: int = 7, pool: int = 4, latent: int = 26) -> None:
        super().__init__()
        kernel = min(kernel, inputs)
        self.settings = {"maps": maps, "kernel": kernel, "pool": pool, "latent": latent}
        self.pool = (1, pool)
        self.positions = inputs - kernel + 1
        flattened = maps * -(-self.positions // pool)
        self.convolution = nn.Conv1d(1, maps, kernel)
        self.mean = nn.Linear(flattened, latent)
        self.log_variance = nn.Linear(flattened, latent)
        self.expansion = nn.Linear(latent, flattened)
        self.transposed_convolution = nn.ConvTranspose1d(maps, 1, kernel)
        self.output = nn.Linear(inputs, inputs)

    def forward(self, rows: Tensor) -> Tensor:
        """The reconstruction from the latent mean. Nothing is sampled, so scoring is deterministic."""
        features, winners = self._encode(rows)
        return self._decode(self.mean(features), winners)

    def loss(self, rows: Tensor, targets: Tensor, kl_weight: float) -> Tensor:
        features, winners = self._encode(rows)
        mean, log_variance = self.mean(features), self.log_variance(features)
        squared_error = (self._decode(drawn(mean, log_variance), winners) - targets).square().sum(1)
        return squared_error + kl_weight * divergence_from_prior(mean, log_variance)

    def divergence(self, rows: Tensor) -> Tensor:
        features, _ = self._encode(rows)
        return divergence_from_prior(self.mean(features), self.log_variance(features))

    def _encode(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The pooled maps, flattened position by position, and which position won each pool."""
        image = _as_image(rows.unsqueeze(2))
        maps = functional.conv2d(image, _as_image(self.convolution.weight.mT), self.convolution.bias)
        pooled, winners = functional.max_pool2d(maps, self.pool, ceil_mode=True, return_indices=True)
        # The activation keeps order, so it can follow the pooling and do a quarter of the work.
        return functional.leaky_relu(_as_rows(pooled).flatten(1)), winners

    def _decode(self, latent: Tensor, winners: Tensor) -> Tensor:
        pooled = _as_image(self.expansion(latent).unflatten(1, (winners.shape[3], -1)))
        maps = _as_rows(functional.max_unpool2d(pooled, winners, self.pool, output_size=(1, self.positions)))
        return self.output(functional.leaky_relu(self._transpose_convolve(maps)))

    def _transpose_convolve(self, maps: Tensor) -> Tensor:
        """What each position adds through each tap of the kernel, shifted and summed. Torch's own is 3x slower."""
        layer = self.transposed_convolution
        taps = (layer.weight[:, 0].T @ maps.flatten(0, 1).T).unflatten(1, maps.shape[:2])
        assert layer.bias is not None
        result = layer.bias.repeat(len(maps), self.output.in_features)
        for shift, tap in enumerate(taps):
            result[:, shift : shift + self.positions] += tap
        return result


def _as_image(rows: Tensor) -> Tensor:
    """(batch, positions, maps) as (batch, maps, 1, positions), without moving it."""
    return rows.contiguous().view(len(rows), 1, *rows.shape[1:]).permute(0, 3, 1, 2)


def _as_rows(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1)
