"""A convolution with its max-pooling, and an unpooling with its transposed convolution. Each is the other's adjoint.

Pooled maps are flat, pool by pool: (rows, pools * maps). Their winners have the same shape, and say which place in
its pool each value came from. As in `nn.MaxPool1d`, the first of equals wins. The last pool may be short.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nidsmon.layers import lanes
from nidsmon.layers.pooled_kernels import Kernels, kernels_for

_WIDEST_WINDOW = 64  # A pool and its taps.
_BARRED = -1e30

log = logging.getLogger(__name__)


class ConvolvePool(nn.Conv1d):
    """`Conv1d(1, maps, taps)`, `LeakyReLU(slope)` and `MaxPool1d(pool, ceil_mode=True, return_indices=True)`."""

    bias: nn.Parameter

    def __init__(self, inputs: int, maps: int, taps: int, pool: int, slope: float = 0.01) -> None:
        super().__init__(1, maps, taps)
        self.inputs, self.pool, self.slope = inputs, pool, slope
        self.outputs = maps * _count_pools(inputs, taps, pool)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """The pooled maps and their winners."""
        _check_shape(rows, rows.shape[0], self.inputs)
        weight = self.weight.squeeze(1)
        if kernels := _kernels(rows, weight, self.pool):
            pooled, winners = _Pick.apply(lanes.to_lanes(rows), weight.contiguous(), self.bias, self, kernels)
            return lanes.from_lanes(pooled, rows.shape[0]), lanes.from_lanes(winners, rows.shape[0])
        windows = _windows(rows, weight.shape[1], self.pool)
        pooled, winners = (windows @ functional.pad(weight, (0, 1), value=1).T).max(2)
        # The bias and the activation keep order, so they can follow the pooling.
        return functional.leaky_relu(pooled + self.bias, self.slope).flatten(1), winners.flatten(1).byte()


class UnpoolConvolve(nn.ConvTranspose1d):
    """`MaxUnpool1d(pool)` and `ConvTranspose1d(maps, 1, taps)`."""

    def __init__(self, outputs: int, maps: int, taps: int, pool: int) -> None:
        super().__init__(maps, 1, taps)
        self.outputs, self.pool = outputs, pool
        self.inputs = maps * _count_pools(outputs, taps, pool)

    def forward(self, pooled: Tensor, winners: Tensor) -> Tensor:  # type: ignore[override]
        """`winners` are those of a `ConvolvePool` of the same sizes. All zeros put each value at its pool's start."""
        for tensor in (pooled, winners):
            _check_shape(tensor, pooled.shape[0], self.inputs)
        weight = self.weight.squeeze(1)
        if kernels := _kernels(pooled, weight, self.pool):
            values, winners = lanes.to_lanes(pooled), lanes.to_lanes(winners.byte())
            signal = _Spread.apply(values, weight.contiguous(), self.bias, winners, self.outputs, kernels)
            return lanes.from_lanes(signal, pooled.shape[0])
        maps, taps = weight.shape
        places = torch.arange(self.pool, dtype=torch.uint8, device=pooled.device).unsqueeze(1)
        unpooled = torch.where(winners.unflatten(1, (-1, 1, maps)) == places, pooled.unflatten(1, (-1, 1, maps)), 0)
        by_tap = (unpooled.flatten(1, 2) @ weight).mT[:, :, : self.outputs - taps + 1]
        # Read back in lines one shorter than they were written, each tap lies one further to the right.
        shifted = functional.pad(by_tap, (0, taps)).flatten(1)[:, : taps * self.outputs]
        return shifted.unflatten(1, (taps, self.outputs)).sum(1) + self.bias


def _kernels(values: Tensor, weight: Tensor, pool: int) -> Kernels | None:
    if lanes.suits_kernels(values, weight):
        return kernels_for(weight.shape[1], pool)
    if all(each.is_cuda and each.dtype == torch.float32 for each in (values, weight)) and (for_gpu := gpu_kernels()):
        return for_gpu(weight.shape[1], pool)
    return None


@cache
def gpu_kernels() -> Callable[[int, int], Kernels] | None:
    """Triton comes with torch's CUDA builds for Linux. It needs a recent GPU, a C compiler and Python's headers."""
    try:
        from nidsmon.layers import pooled_triton

        values, winners = torch.zeros(1, 1, device="cuda"), torch.zeros(1, 1, dtype=torch.uint8, device="cuda")
        pooled_triton.kernels_for(1, 1).read(values, values, winners, values.clone())
    except Exception as error:  # Of as many kinds as there are ways for a build to fail.
        log.info("The GPU runs torch's own operations, as Triton does not work: %s", str(error).partition("\n")[0])
        return None
    return pooled_triton.kernels_for


def _windows(rows: Tensor, taps: int, pool: int) -> Tensor:
    """(rows, pools, pool, taps + 1). The extra tap bars a window that lies past the end, or repeats one in its pool.

    A matrix product is free to round equal windows differently, which would break their tie at random.
    """
    places = rows.shape[1] - taps + 1
    windows = functional.pad(rows, (0, -places % pool)).unfold(1, taps, 1).unflatten(1, (-1, pool))
    repeats = (windows.unsqueeze(3) == windows.unsqueeze(2)).all(4).tril(-1).any(3)
    is_past_end = torch.arange(places + -places % pool, device=rows.device).view(-1, pool) >= places
    return torch.cat([windows, (repeats | is_past_end).unsqueeze(3).to(rows.dtype) * _BARRED], 3)


def _count_pools(length: int, taps: int, pool: int) -> int:
    if not (1 <= taps <= length and 1 <= pool <= _WIDEST_WINDOW - taps):
        raise ValueError(f"a kernel of {taps} and a pool of {pool} do not fit {length} inputs")
    return -(-(length - taps + 1) // pool)


def _check_shape(tensor: Tensor, *shape: int) -> None:
    """The kernels check no index."""
    if tensor.shape != shape:
        raise ValueError(f"expected the shape {shape}, not {tuple(tensor.shape)}")


class _Pick(torch.autograd.Function):
    @staticmethod
    def forward(
        saved: Any, signal: Tensor, weight: Tensor, bias: Tensor, layer: ConvolvePool, kernels: Kernels
    ) -> tuple[Tensor, Tensor]:
        saved.kernels, saved.slope = kernels, layer.slope
        pooled = signal.new_empty(layer.outputs, signal.shape[1])
        winners = torch.empty_like(pooled, dtype=torch.uint8)
        kernels.pick(signal, weight, bias, layer.slope, pooled, winners)
        saved.save_for_backward(signal, weight, pooled, winners)
        saved.set_materialize_grads(False)  # The winners have none.
        return pooled, winners

    @staticmethod
    def backward(saved: Any, gradient: Tensor, _: None) -> tuple[Tensor | None, ...]:
        signal, weight, pooled, winners = saved.saved_tensors
        gradient = torch.ops.aten.leaky_relu_backward(gradient, pooled, saved.slope, True).contiguous()
        for_signal = torch.zeros_like(signal) if saved.needs_input_grad[0] else None
        if for_signal is not None:
            saved.kernels.spread(gradient, weight, winners, for_signal)
        for_weight = saved.kernels.correlate(signal, gradient, winners, len(weight)).sum(1).view_as(weight)
        return for_signal, for_weight, gradient.sum(1).view(-1, len(weight)).sum(0), None, None


class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(
        saved: Any, pooled: Tensor, weight: Tensor, bias: Tensor, winners: Tensor, outputs: int, kernels: Kernels
    ) -> Tensor:
        saved.kernels = kernels
        signal = pooled.new_empty(outputs, pooled.shape[1]).fill_(bias[0])
        kernels.spread(pooled, weight, winners, signal)
        saved.save_for_backward(pooled, weight, winners)
        return signal

    @staticmethod
    def backward(saved: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        pooled, weight, winners = saved.saved_tensors
        gradient, for_pooled = gradient.contiguous(), torch.empty_like(pooled)
        saved.kernels.read(gradient, weight, winners, for_pooled)
        for_weight = saved.kernels.correlate(gradient, pooled, winners, len(weight)).sum(1).view_as(weight)
        return for_pooled, for_weight, gradient.sum().view(1), None, None, None
