"""A linear layer for narrow matrices, on which it is several times as fast as the BLAS that torch ships."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nidsmon.compiled import Array, inline, kernel
from nidsmon.layers import lanes
from nidsmon.layers.lanes import LANES, as_array

_TILE = 9 if lanes.HAS_WIDE_REGISTERS else 6  # Outputs whose sums stay in registers together.


class Linear(nn.Linear):
    def forward(self, rows: Tensor) -> Tensor:
        return linear(rows, self.weight, self.bias)


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `torch.nn.functional.linear`."""
    if rows.is_cuda and rows.dim() == 2 and bias is not None:
        return torch.addmm(bias[:, None], weight, rows.T).T  # Feature by feature, as the pooling's kernels take it.
    if not lanes.suits_kernels(rows, weight) or rows.shape[1:] != weight.shape[1:]:
        return functional.linear(rows, weight, bias)
    return lanes.from_lanes(_Product.apply(lanes.to_lanes(rows), weight, bias), rows.shape[0])


def squared_norms(rows: Tensor, weights: Tensor, biases: Tensor) -> Tensor:
    """For each row and each of a stack of linear layers, the sum of its squared outputs. It has no gradient."""
    if (
        not lanes.suits_kernels(rows, weights)
        or rows.shape[1:] != weights.shape[2:]
        or weights.shape[:2] != biases.shape
    ):
        outputs = functional.linear(rows, weights.flatten(0, 1), biases.flatten())
        return torch.linalg.vector_norm(outputs.unflatten(1, biases.shape), dim=2).square()
    columns = lanes.to_lanes(rows)
    result = columns.new_empty(len(weights), columns.shape[1])
    _sum_squares(as_array(columns), as_array(weights.flatten(0, 1)), as_array(biases.flatten()), result.numpy())
    return lanes.from_lanes(result, rows.shape[0])


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(saved: Any, columns: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        saved.save_for_backward(columns, weight)
        return _product(columns, weight, bias)

    @staticmethod
    def backward(saved: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        columns, weight = saved.saved_tensors
        for_columns, for_weight, for_bias = saved.needs_input_grad
        return (
            _product(gradient, weight.T, None) if for_columns else None,
            gradient @ columns.T if for_weight else None,
            gradient.sum(1) if for_bias else None,
        )


def _product(columns: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    result = columns.new_empty(weight.shape[0], columns.shape[1])
    bias = weight.new_zeros(weight.shape[0]) if bias is None else bias.expand(weight.shape[0])
    _multiply(as_array(columns), as_array(weight), as_array(bias), result.numpy())
    return result


@inline
def _compute_tile(sums: Any, columns: Array, first: int, weight: Array, bias: Array, tile: int, last: int) -> None:
    """A tile that overhangs repeats the last output."""
    for place in range(_TILE):
        sums[place] = lanes.filled(bias[min(tile + place, last)])
    for feature in range(len(columns)):
        values = lanes.load(columns, feature, first)
        for place in range(_TILE):
            sums[place] = lanes.plus_product(sums[place], values, weight[min(tile + place, last), feature])


@kernel
def _multiply(columns: Array, weight: Array, bias: Array, result: Array) -> None:
    sums, last = lanes.registers(_TILE), len(weight) - 1
    for first in range(0, columns.shape[1], LANES):
        for tile in range(0, len(weight), _TILE):
            _compute_tile(sums, columns, first, weight, bias, tile, last)
            for place in range(_TILE):
                lanes.store(result, min(tile + place, last), first, sums[place])


@kernel
def _sum_squares(columns: Array, weight: Array, bias: Array, result: Array) -> None:
    sums, outputs = lanes.registers(_TILE), len(weight) // len(result)
    for layer in range(len(result)):
        last = (layer + 1) * outputs - 1
        for first in range(0, columns.shape[1], LANES):
            total = lanes.filled(0)
            for tile in range(layer * outputs, last + 1, _TILE):
                _compute_tile(sums, columns, first, weight, bias, tile, last)
                for place in range(_TILE):
                    if tile + place <= last:
                        total = lanes.plus_product(total, sums[place], sums[place])
            lanes.store(result, layer, first, total)
