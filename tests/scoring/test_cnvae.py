import pytest
import torch
from torch.nn import functional

from nidsmon.networks.cnvae import Cnvae


def plain_layers(network, rows):
    """The thesis's layers, one after another."""
    maps = functional.leaky_relu(network.convolution(rows.unsqueeze(1)))
    pooled, winners = functional.max_pool1d(maps, 4, ceil_mode=True, return_indices=True)
    latent = network.mean(pooled.mT.flatten(1))
    expanded = network.expansion(latent).unflatten(1, pooled.mT.shape[1:]).mT.contiguous()
    unpooled = functional.max_unpool1d(expanded, winners, 4, output_size=maps.shape[2:])
    return network.output(functional.leaky_relu(network.transposed_convolution(unpooled)).squeeze(1))


@pytest.mark.parametrize("inputs", [122, 125])
def test_it_computes_what_the_plain_layers_do_ties_included(inputs):
    torch.manual_seed(0)
    network = Cnvae(inputs).double()
    rows = torch.rand(50, inputs).double() * (torch.rand(50, inputs) < 0.2)
    assert network.convolution.weight.shape == (40, 1, 7)
    assert torch.allclose(network(rows), plain_layers(network, rows), atol=1e-12)
