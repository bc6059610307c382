"""The fast layers. float32 takes the CPU's kernels, and float64 the operations of a GPU that has no Triton."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.engine.layers import assert_like_the_plain_layers, assert_the_first_of_equals_wins
from nidsmon.layers.dense import linear
from nidsmon.layers.pooled import ConvolvePool, UnpoolConvolve
from nidsmon.networks.cnvae import Cnvae

both_paths = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
shapes = st.fixed_dictionaries(
    {"inputs": st.integers(7, 130), "maps": st.integers(1, 41), "latent": st.integers(1, 28)}
)
windows = st.sampled_from([{"kernel": 7, "pool": 4}, {"kernel": 2, "pool": 3}])  # Each one is compiled.

INTERPRETED = """
import torch
from benchmarks.engine.layers import assert_like_the_plain_layers
from nidsmon.layers import pooled, pooled_triton

pooled.kernels_for = pooled_triton.kernels_for
torch.manual_seed(0)
for count, inputs, maps, kernel, pool in (70, 15, 9, 7, 4), (3, 9, 2, 2, 3), (1, 7, 1, 7, 1):
    assert_like_the_plain_layers("cpu", torch.float32, count, inputs=inputs, maps=maps, kernel=kernel, pool=pool)
"""


@both_paths
@settings(max_examples=25)
@given(shape=shapes, window=windows, count=st.integers(1, 70), seed=st.integers(0, 1000))
def test_outputs_and_gradients_are_those_of_the_plain_layers(dtype, shape, window, count, seed):
    torch.manual_seed(seed)
    assert_like_the_plain_layers("cpu", dtype, count, **shape, **window)


def test_so_are_those_of_the_gpus_kernels_in_tritons_interpreter():
    """In a process of its own, because Triton looks at the variable when it is first imported."""
    pytest.importorskip("triton")
    environment, repository = os.environ | {"TRITON_INTERPRET": "1"}, Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", INTERPRETED], env=environment, cwd=repository, check=True)


@both_paths
def test_equal_windows_tie_whatever_the_weights_and_the_first_wins(dtype):
    torch.manual_seed(0)
    assert_the_first_of_equals_wins("cpu", dtype)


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
