"""The fast layers against torch's own in float64. float32 takes the CPU's kernels, and float64 the GPU's operations."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.plain import PlainCnvae
from nidsmon.layers.dense import linear
from nidsmon.layers.pooled import ConvolvePool, UnpoolConvolve
from nidsmon.networks.cnvae import Cnvae

both_paths = pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
shapes = st.fixed_dictionaries(
    {"inputs": st.integers(7, 130), "maps": st.integers(1, 41), "latent": st.integers(1, 28)}
)
windows = st.sampled_from([{"kernel": 7, "pool": 4}, {"kernel": 2, "pool": 3}])  # Each one is compiled.


def with_exact_sums(network):
    """With few digits, the convolution is exact in float32 too, so that every tie is a tie on both sides."""
    for weights in network.convolution.parameters():
        weights.data = (weights.data * 16).round() / 16
    return network


def sparse_rows(count, inputs):
    """Like one-hot columns, they give many equal windows."""
    return torch.randint(9, (count, inputs)).double() / 8 * (torch.rand(count, inputs) < 0.3)


def assert_close(actual, expected, tolerance):
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= tolerance * max(expected.abs().max(), 1)


@both_paths
@settings(max_examples=25)
@given(shape=shapes, window=windows, count=st.integers(1, 70), seed=st.integers(0, 1000))
def test_outputs_and_gradients_are_those_of_the_plain_layers(dtype, tolerance, shape, window, count, seed):
    torch.manual_seed(seed)
    network = with_exact_sums(Cnvae(**shape, **window)).to(dtype)
    plain, exact_rows = PlainCnvae(network).double(), sparse_rows(count, shape["inputs"]).requires_grad_()
    rows = exact_rows.detach().to(dtype).requires_grad_()
    assert_close(network(rows), plain(exact_rows), tolerance)

    with torch.random.fork_rng():
        noise = torch.randn_like(network.mean(network.convolution(rows)[0]))
    loss, plain_loss = network.loss(rows, rows, 0.5).mean(), plain.loss(exact_rows, 0.5, noise)
    assert_close(loss, plain_loss, tolerance)
    (loss + plain_loss).backward()
    gradients = plain.in_own_order({name: weights.grad for name, weights in network.named_parameters()})
    for name, weights in plain.named_parameters():
        assert_close(gradients[name], weights.grad, tolerance)
    assert_close(rows.grad, exact_rows.grad, tolerance)


@both_paths
def test_equal_windows_tie_whatever_the_weights_and_the_first_wins(dtype, tolerance):
    torch.manual_seed(0)
    rows = torch.rand(40, 1, dtype=dtype).repeat(1, 125)
    pooled, winners = ConvolvePool(125, 40, 7, 4).to(dtype)(rows)
    assert winners.shape == pooled.shape == (40, 30 * 40)
    assert not winners.any()


@given(start=st.integers(0, 99), count=st.integers(0, 100))
def test_a_rows_result_is_the_same_to_the_bit_in_any_batch(start, count):
    torch.manual_seed(0)
    network, rows = Cnvae(122), torch.rand(100, 122)
    assert torch.equal(network(rows[start : start + count]), network(rows)[start : start + count])


def test_shapes_that_would_overrun_an_array_are_refused():
    with pytest.raises(ValueError, match="shape"):
        ConvolvePool(122, 40, 7, 4)(torch.zeros(3, 121))
    with pytest.raises(ValueError, match="shape"):
        UnpoolConvolve(122, 40, 7, 4)(torch.zeros(3, 1160), torch.zeros(2, 1160))
    with pytest.raises(RuntimeError, match="shapes"):
        linear(torch.zeros(3, 5), torch.zeros(2, 4))
    with pytest.raises(RuntimeError, match="size"):
        linear(torch.zeros(3, 4), torch.zeros(2, 4), torch.zeros(3))
    for sizes in ({"kernel": 123}, {"pool": 0}, {"pool": 10**6}):
        with pytest.raises(ValueError, match="do not fit"):
            Cnvae(122, **sizes)
