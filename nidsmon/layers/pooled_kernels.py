"""The kernels of the pooled convolutions. They never lay out the maps at full length.

A signal is (inputs, rows). Pooled values and their winners are (pools * maps, rows), pool by pool; a winner is a
place within its pool. A weight is (maps, taps). One pool sees a window of `pool + taps - 1` inputs.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nidsmon.compiled import Array, inline, kernel
from nidsmon.layers import lanes
from nidsmon.layers.lanes import LANES, as_array


class Kernels(NamedTuple):
    """They take contiguous tensors."""

    pick: Callable[..., None]
    read: Callable[..., None]
    spread: Callable[..., None]
    correlate: Callable[..., Tensor]


@inline
def _load_window(window: Any, width: int, signal: Array, start: int, first: int) -> None:
    """Past the signal's end it repeats the last input, which only places that cannot win will see."""
    for place in range(width):
        window[place] = lanes.load(signal, min(start + place, len(signal) - 1), first)


@inline
def _convolved(window: Any, place: int, weight: Array, map_: int, taps: int) -> Any:
    total = lanes.times(window[place], weight[map_, 0])
    for tap in range(1, taps):
        total = lanes.plus_product(total, window[place + tap], weight[map_, tap])
    return total


@cache
def kernels_for(taps: int, pool: int) -> Kernels:
    """The two sizes are compiled in, so that a window stays in registers."""
    width = pool + taps - 1

    @kernel
    def pick(signal: Array, weight: Array, bias: Array, slope: float, pooled: Array, winners: Array) -> None:
        """Convolve, keep the first of each pool's highest, add the bias and apply the leaky ReLU."""
        window, maps = lanes.registers(width), len(weight)
        for group in range(len(pooled) // maps):
            places = len(signal) - taps + 1 - group * pool
            for first in range(0, signal.shape[1], LANES):
                _load_window(window, width, signal, group * pool, first)
                for map_ in range(maps):
                    best, winner = _convolved(window, 0, weight, map_, taps), lanes.filled(0)
                    for place in range(1, pool):
                        if place < places:
                            rival = _convolved(window, place, weight, map_, taps)
                            winner = lanes.if_greater(rival, best, place, winner)
                            best = lanes.if_greater(rival, best, rival, best)
                    best = lanes.plus(best, bias[map_])
                    activated = lanes.if_greater(best, 0, best, lanes.times(best, slope))
                    lanes.store(pooled, group * maps + map_, first, activated)
                    lanes.store(winners, group * maps + map_, first, winner)

    @kernel
    def read(signal: Array, weight: Array, winners: Array, pooled: Array) -> None:
        """Convolve at the given winners."""
        window, maps = lanes.registers(width), len(weight)
        for group in range(len(pooled) // maps):
            for first in range(0, signal.shape[1], LANES):
                _load_window(window, width, signal, group * pool, first)
                for map_ in range(maps):
                    winner, chosen = lanes.load(winners, group * maps + map_, first), lanes.filled(0)
                    for place in range(pool):
                        chosen = lanes.if_equal(winner, place, _convolved(window, place, weight, map_, taps), chosen)
                    lanes.store(pooled, group * maps + map_, first, chosen)

    @kernel
    def spread(pooled: Array, weight: Array, winners: Array, signal: Array) -> None:
        """The adjoint of `read`: add each value to the signal, through the taps, from its winner's place."""
        window, maps = lanes.registers(width), len(weight)
        for group in range(len(pooled) // maps):
            for first in range(0, signal.shape[1], LANES):
                _load_window(window, width, signal, group * pool, first)
                for map_ in range(maps):
                    value = lanes.load(pooled, group * maps + map_, first)
                    winner = lanes.load(winners, group * maps + map_, first)
                    for place in range(pool):
                        won = lanes.if_equal(winner, place, value, 0)
                        for tap in range(taps):
                            window[place + tap] = lanes.plus_product(window[place + tap], won, weight[map_, tap])
                for place in range(width):
                    if group * pool + place < len(signal):
                        lanes.store(signal, group * pool + place, first, window[place])

    @kernel
    def add_products(signal: Array, pooled: Array, winners: Array, sums: Array) -> None:
        window, totals, maps = lanes.registers(width), lanes.registers(taps), len(sums) // taps
        for group in range(len(pooled) // maps):
            for map_ in range(maps):
                for tap in range(taps):
                    totals[tap] = lanes.load(sums, map_ * taps + tap, 0)
                for first in range(0, signal.shape[1], LANES):
                    _load_window(window, width, signal, group * pool, first)
                    value = lanes.load(pooled, group * maps + map_, first)
                    winner = lanes.load(winners, group * maps + map_, first)
                    for place in range(pool):
                        won = lanes.if_equal(winner, place, value, 0)
                        for tap in range(taps):
                            totals[tap] = lanes.plus_product(totals[tap], won, window[place + tap])
                for tap in range(taps):
                    lanes.store(sums, map_ * taps + tap, 0, totals[tap])

    def correlate(signal: Tensor, pooled: Tensor, winners: Tensor, maps: int) -> Tensor:
        """The weight's gradient in `read` and in `spread`, as (maps * taps, parts), still to be summed over parts."""
        _on_tensors(add_products)(signal, pooled, winners, sums := torch.zeros(maps * taps, LANES))
        return sums

    return Kernels(_on_tensors(pick), _on_tensors(read), _on_tensors(spread), correlate)


def _on_tensors(compiled: Callable[..., None]) -> Callable[..., None]:
    return lambda *values: compiled(*(as_array(each) if isinstance(each, Tensor) else each for each in values))
