"""The fast layers against torch's own in float64."""

from typing import Any

import torch
from torch import Tensor

from benchmarks.plain import PlainCnvae
from nidsmon.layers.pooled import ConvolvePool
from nidsmon.networks.cnvae import Cnvae

TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-12}


def assert_like_the_plain_layers(device: str, dtype: torch.dtype, count: int, **sizes: Any) -> None:
    """In outputs and gradients."""
    network = Cnvae(**sizes).to(device, dtype)
    # With few digits, the convolution is exact in float32 too, so that every tie is a tie on both sides.
    for weights in network.convolution.parameters():
        weights.data = (weights.data * 16).round() / 16
    shape = count, sizes["inputs"]
    sparse = torch.randint(9, shape).double() / 8 * (torch.rand(shape) < 0.3)  # As one-hot, with many equal windows.
    plain, exact_rows = PlainCnvae(network).double(), sparse.to(device).requires_grad_()
    rows = exact_rows.detach().to(dtype).requires_grad_()
    _assert_close(network(rows), plain(exact_rows))

    with torch.random.fork_rng():
        noise = torch.randn_like(network.mean(network.convolution(rows)[0]))
    loss, plain_loss = network.loss(rows, rows, 0.5).mean(), plain.loss(exact_rows, 0.5, noise)
    _assert_close(loss, plain_loss)
    (loss + plain_loss).backward()
    gradients = plain.in_own_order({name: _gradient(weights) for name, weights in network.named_parameters()})
    for name, weights in plain.named_parameters():
        _assert_close(gradients[name], _gradient(weights))
    _assert_close(_gradient(rows), _gradient(exact_rows))


def assert_the_first_of_equals_wins(device: str, dtype: torch.dtype) -> None:
    rows = torch.rand(40, 1, dtype=dtype, device=device).repeat(1, 125)
    pooled, winners = ConvolvePool(125, 40, 7, 4).to(device, dtype)(rows)
    assert winners.shape == pooled.shape == (40, 30 * 40)
    assert not winners.any()


def _gradient(values: Tensor) -> Tensor:
    assert values.grad is not None
    return values.grad


def _assert_close(actual: Tensor, expected: Tensor) -> None:
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= TOLERANCES[actual.dtype] * expected.abs().max().clamp(min=1)
