"""The CNN study's future work: a classifier of rows drawn as small grey images.

A number becomes ten bits, of which its bin's is set, and a category keeps its one-hot bits. Eight bits make a pixel.
"""

import math
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

from nidsmon.networks.cnn import Convolutional

_BINS, _PIXEL_BITS, _LEAST_SIDE = 10, 8, 8


class Cnn2d(Convolutional):
    filters = ((32, True), (64, True))
    neurons = (64,)

    is_number: Tensor
    first_bits: Tensor

    @classmethod
    def for_columns(cls, widths: Sequence[int], **settings: Any) -> Self:
        return cls(widths, **settings)

    def __init__(self, widths: Sequence[int], activation: str = "relu", pooling: str = "max") -> None:
        is_number = torch.tensor([width == 1 for width in widths for _ in range(width)], device="cpu")
        bits = is_number * (_BINS - 1) + 1
        side = max(math.ceil(math.sqrt(int(bits.sum()) / _PIXEL_BITS)), _LEAST_SIDE)
        super().__init__(side, side, activation, pooling)
        self.side = side
        self.register_buffer("is_number", is_number, persistent=False)
        self.register_buffer("first_bits", bits.cumsum(0) - bits, persistent=False)

    def forward(self, rows: Tensor) -> Tensor:
        return self.classify(self.images(rows))

    def images(self, rows: Tensor) -> Tensor:
        """From 0 to 1. A pixel's first bit is its highest."""
        places = self.first_bits + (rows * _BINS).long().clamp(max=_BINS - 1) * self.is_number
        bits = rows.new_zeros(len(rows), self.side**2 * _PIXEL_BITS).scatter_(
            1, places, rows.masked_fill(self.is_number, 1)
        )
        worths = 2.0 ** torch.arange(_PIXEL_BITS, device=rows.device).flip(0)
        return bits.view(-1, self.side, self.side, _PIXEL_BITS) @ worths / worths.sum()
