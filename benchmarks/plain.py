"""The thesis's network from torch's own layers, one after another: the yardstick of the tests and the benchmarks."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from nidsmon.networks.cnvae import Cnvae


class PlainCnvae(nn.Module):
    """A copy of `network`, with its weights."""

    def __init__(self, network: Cnvae) -> None:
        super().__init__()
        maps, kernel, pool, latent = (network.settings[name] for name in ("maps", "kernel", "pool", "latent"))
        inputs, flattened = network.convolution.inputs, network.convolution.outputs
        self.convolution = nn.Conv1d(1, maps, kernel)
        self.activation = nn.LeakyReLU()
        self.pool = nn.MaxPool1d(pool, ceil_mode=True, return_indices=True)
        self.mean = nn.Linear(flattened, latent)
        self.log_variance = nn.Linear(flattened, latent)
        self.expansion = nn.Linear(latent, flattened)
        self.unpool = nn.MaxUnpool1d(pool)
        self.transposed_convolution = nn.ConvTranspose1d(maps, 1, kernel)
        self.output = nn.Linear(inputs, inputs)
        self.to(network.mean.weight).load_state_dict(self.in_own_order(network.state_dict()))

    def in_own_order(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """nidsmon flattens the pooled maps pool by pool, and torch map by map."""
        order = torch.arange(self.mean.in_features).view(-1, self.convolution.out_channels).T.flatten()
        columns = {name: tensors[name][:, order] for name in ("mean.weight", "log_variance.weight")}
        return {**tensors, **columns, **{name: tensors[name][order] for name in ("expansion.weight", "expansion.bias")}}

    def forward(self, rows: Tensor) -> Tensor:
        features, winners = self.encode(rows)
        return self.decode(self.mean(features), winners)

    def loss(self, rows: Tensor, kl_weight: float, noise: Tensor | None = None) -> Tensor:
        features, winners = self.encode(rows)
        mean, log_variance = self.mean(features), self.log_variance(features)
        latent = mean + torch.exp(log_variance / 2) * (torch.randn_like(mean) if noise is None else noise)
        squared_error = (self.decode(latent, winners) - rows).square().sum(1)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
        return (squared_error + kl_weight * divergence).mean()

    def encode(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        pooled, winners = self.pool(self.activation(self.convolution(rows.unsqueeze(1))))
        return pooled.flatten(1), winners

    def decode(self, latent: Tensor, winners: Tensor) -> Tensor:
        length = self.output.in_features - self.convolution.kernel_size[0] + 1
        maps = self.unpool(self.expansion(latent).view_as(winners), winners, (length,))
        return self.output(self.activation(self.transposed_convolution(maps).squeeze(1)))
