"""The CNN study's three classifiers (Kwon et al., 2018), which read a row as a 1-D signal.

A row runs as an image one pixel high, laid out channels-last, which is faster on the CPU.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from nidsmon.networks.base import Classifier

_ACTIVATIONS = {"relu": torch.relu_, "tanh": torch.tanh_}
_POOLINGS: dict[str, Callable[..., Tensor]] = {"max": functional.max_pool2d, "average": functional.avg_pool2d}
_DROPOUT = 0.5


class Convolutional(Classifier):
    """Convolutions that keep the image's size, some followed by pooling; then dense layers with batch norm."""

    filters: ClassVar[Sequence[tuple[int, bool]]]  # For each convolution, its maps and whether they are pooled.
    neurons: ClassVar[Sequence[int]]
    choices: ClassVar = {"activation": _ACTIVATIONS, "pooling": _POOLINGS}

    def __init__(self, height: int, width: int, activation: str, pooling: str) -> None:
        super().__init__()
        if activation not in _ACTIVATIONS or pooling not in _POOLINGS:
            raise ValueError(f"unknown activation {activation!r} or pooling {pooling!r}")
        self.settings = {"activation": activation, "pooling": pooling}
        self._activate, self._pool = _ACTIVATIONS[activation], _POOLINGS[pooling]
        maps, self._windows = [1], []
        kernel = (3 if height > 1 else 1, 3)
        for count, is_pooled in self.filters:
            window = (min(height, 2), min(width, 2)) if is_pooled else (1, 1)
            height, width = height // window[0], width // window[1]
            maps.append(count)
            self._windows.append(window)
        self.convolutions = nn.ModuleList(nn.Conv2d(*pair, kernel, padding="same") for pair in pairwise(maps))
        self.flattened = maps[-1] * height * width
        sizes = pairwise([self.flattened, *self.neurons])
        self.dense = nn.ModuleList(nn.Sequential(nn.Linear(*pair), _BatchNorm(pair[1])) for pair in sizes)
        self.output = nn.Linear(self.neurons[-1], 1)

    def classify(self, images: Tensor) -> Tensor:
        """`images` are (batch, height, width)."""
        maps = images.unsqueeze(3).permute(0, 3, 1, 2)
        for convolution, window in zip(self.convolutions, self._windows, strict=True):
            maps = convolution(maps)
            if window == (1, 1):
                maps = self._activate(maps)
            elif self._pool is functional.max_pool2d:  # The activation keeps order, so it can have half the work.
                maps = self._activate(self._pool(maps, window))
            else:
                maps = self._pool(self._activate(maps), window)
        values = maps.permute(0, 2, 3, 1).flatten(1)
        for layer in self.dense:
            values = functional.dropout(self._activate(layer(values)), _DROPOUT, self.training)
        return self.output(values).squeeze(1)


class _BatchNorm(nn.BatchNorm1d):
    def forward(self, values: Tensor) -> Tensor:
        """An epoch may end on a batch of one row, which has no variance of its own."""
        if len(values) > 1:
            return super().forward(values)
        return functional.batch_norm(values, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)


class _Cnn1d(Convolutional):
    def __init__(self, inputs: int, activation: str = "relu", pooling: str = "max") -> None:
        super().__init__(1, inputs, activation, pooling)

    def forward(self, rows: Tensor) -> Tensor:
        return self.classify(rows.contiguous().unsqueeze(1))


class ShallowCnn(_Cnn1d):
    filters = ((64, True),)
    neurons = (64,)


class ModerateCnn(_Cnn1d):
    filters = ((64, False), (128, True))
    neurons = (64, 32)


class DeepCnn(_Cnn1d):
    filters = ((64, False), (128, True), (256, True))
    neurons = (64, 32, 16)
