"""`pooled_kernels` for a GPU, with the same arrays. A program takes one pool, for a tile of maps and rows."""

from functools import cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from nidsmon.layers.pooled_kernels import Kernels

_MAPS, _ROWS = tl.constexpr(8), tl.constexpr(64)  # A tile.
_OPTIONS = {"enable_fp_fusion": True}  # Triton warns unless it is told.


@triton.jit
def _group() -> tl.tensor:
    """The program's pool. As a tile, because Triton's interpreter mistypes a mask that is made from a scalar."""
    return tl.full((1, 1), tl.program_id(1), tl.int32)


@triton.jit
def _tile(
    group: tl.tensor, first_map: tl.tensor, maps: tl.tensor, rows: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Its maps and rows, their places among the pooled values, and which of those exist."""
    map_ = first_map + tl.arange(0, _MAPS)[:, None]
    row = tl.program_id(0) * _ROWS + tl.arange(0, _ROWS)[None, :]
    return map_, row, (group * maps + map_).to(tl.int64) * rows + row, (map_ < maps) & (row < rows)


@triton.jit
def _input(signal: tl.tensor, place: tl.tensor, row: tl.tensor, inputs: tl.tensor, rows: tl.tensor) -> tl.tensor:
    return tl.load(signal + place.to(tl.int64) * rows + row, (place < inputs) & (row < rows), 0.0)


@triton.jit
def _convolved(
    signal: tl.tensor,
    weight: tl.tensor,
    start: tl.tensor,
    map_: tl.tensor,
    row: tl.tensor,
    inputs: tl.tensor,
    maps: tl.tensor,
    rows: tl.tensor,
    taps: tl.constexpr,
) -> tl.tensor:
    """Equal windows round alike, so that they tie."""
    total = tl.zeros((_MAPS, _ROWS), tl.float32)
    for tap in tl.static_range(taps):
        factor = tl.load(weight + map_ * taps + tap, map_ < maps, 0.0)
        value = _input(signal, start + tap, row, inputs, rows)
        total = tl.fma(tl.broadcast_to(value, total.shape), tl.broadcast_to(factor, total.shape), total)
    return total


@triton.jit
def _pick(
    signal: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    slope: tl.tensor,
    pooled: tl.tensor,
    winners: tl.tensor,
    inputs: tl.tensor,
    maps: tl.tensor,
    rows: tl.tensor,
    taps: tl.constexpr,
    pool: tl.constexpr,
) -> None:
    map_, row, places, exist = _tile(tl.program_id(1), tl.program_id(2) * _MAPS, maps, rows)
    start = _group() * pool
    best = _convolved(signal, weight, start, map_, row, inputs, maps, rows, taps)
    winner = tl.zeros((_MAPS, _ROWS), tl.int32)
    for place in tl.static_range(1, pool):
        rival = _convolved(signal, weight, start + place, map_, row, inputs, maps, rows, taps)
        wins = (rival > best) & (start + place + taps <= inputs)
        best, winner = tl.where(wins, rival, best), tl.where(wins, place, winner)
    best += tl.load(bias + map_, map_ < maps, 0.0)
    tl.store(pooled + places, tl.where(best > 0, best, best * slope), exist)
    tl.store(winners + places, winner.to(tl.uint8), exist)


@triton.jit
def _read(
    signal: tl.tensor,
    weight: tl.tensor,
    winners: tl.tensor,
    pooled: tl.tensor,
    inputs: tl.tensor,
    maps: tl.tensor,
    rows: tl.tensor,
    taps: tl.constexpr,
    pool: tl.constexpr,
) -> None:
    map_, row, places, exist = _tile(tl.program_id(1), tl.program_id(2) * _MAPS, maps, rows)
    start = tl.program_id(1) * pool + tl.load(winners + places, exist, 0).to(tl.int32)
    tl.store(pooled + places, _convolved(signal, weight, start, map_, row, inputs, maps, rows, taps), exist)


@triton.jit
def _spread(
    pooled: tl.tensor,
    weight: tl.tensor,
    winners: tl.tensor,
    signal: tl.tensor,
    pools: tl.tensor,
    inputs: tl.tensor,
    maps: tl.constexpr,
    rows: tl.tensor,
    taps: tl.constexpr,
    pool: tl.constexpr,
    padded_pool: tl.constexpr,
) -> None:
    """A program gathers all that reaches one pool's stretch of the signal. Atomic adds would vary in order."""
    offset = tl.arange(0, padded_pool)[:, None, None]
    total = tl.zeros((padded_pool, _MAPS, _ROWS), tl.float32)
    for first_map in range(0, maps, _MAPS):
        for back in tl.static_range((taps + 2 * pool - 2) // pool):
            group = _group() - back
            map_, _, places, exist = _tile(group, first_map, maps, rows)
            exist &= (group >= 0) & (group < pools)
            tap = back * pool + offset - tl.load(winners + places, exist, 0).to(tl.int32)[None]
            factor = tl.load(weight + map_[None] * taps + tap, exist[None] & (tap >= 0) & (tap < taps), 0.0)
            total += factor * tl.load(pooled + places, exist, 0.0)[None]
    within = tl.arange(0, padded_pool)[:, None]
    place, row = tl.program_id(1) * pool + within, tl.program_id(0) * _ROWS + tl.arange(0, _ROWS)[None, :]
    sums = _input(signal, place, row, tl.minimum(inputs, (tl.program_id(1) + 1) * pool), rows) + tl.sum(total, 1)
    tl.store(signal + place.to(tl.int64) * rows + row, sums, (within < pool) & (place < inputs) & (row < rows))


@triton.jit
def _correlate(
    signal: tl.tensor,
    pooled: tl.tensor,
    winners: tl.tensor,
    sums: tl.tensor,
    inputs: tl.tensor,
    maps: tl.tensor,
    rows: tl.tensor,
    taps: tl.constexpr,
    pool: tl.constexpr,
) -> None:
    map_, row, places, exist = _tile(tl.program_id(1), tl.program_id(2) * _MAPS, maps, rows)
    start = tl.program_id(1) * pool + tl.load(winners + places, exist, 0).to(tl.int32)
    value = tl.load(pooled + places, exist, 0.0)
    part, parts = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1), tl.num_programs(0) * tl.num_programs(1)
    for tap in tl.static_range(taps):
        total = tl.sum(value * _input(signal, start + tap, row, inputs, rows), 1, keep_dims=True)
        tl.store(sums + (map_ * taps + tap).to(tl.int64) * parts + part, total, map_ < maps)


@cache
def kernels_for(taps: int, pool: int) -> Kernels:
    def grid(pooled: Tensor, maps: int) -> tuple[int, int, int]:
        return triton.cdiv(pooled.shape[1], _ROWS.value), len(pooled) // maps, triton.cdiv(maps, _MAPS.value)

    def sizes(signal: Tensor, maps: int) -> tuple[int, ...]:
        return len(signal), maps, signal.shape[1], taps, pool

    def pick(signal: Tensor, weight: Tensor, bias: Tensor, slope: float, pooled: Tensor, winners: Tensor) -> None:
        launch = _pick[grid(pooled, len(weight))]
        launch(signal, weight, bias, slope, pooled, winners, *sizes(signal, len(weight)), **_OPTIONS)

    def read(signal: Tensor, weight: Tensor, winners: Tensor, pooled: Tensor) -> None:
        _read[grid(pooled, len(weight))](signal, weight, winners, pooled, *sizes(signal, len(weight)), **_OPTIONS)

    def spread(pooled: Tensor, weight: Tensor, winners: Tensor, signal: Tensor) -> None:
        tiles, pools, _ = grid(pooled, len(weight))
        launch, padded_pool = _spread[tiles, triton.cdiv(len(signal), pool)], triton.next_power_of_2(pool)
        launch(pooled, weight, winners, signal, pools, *sizes(signal, len(weight)), padded_pool, **_OPTIONS)

    def correlate(signal: Tensor, pooled: Tensor, winners: Tensor, maps: int) -> Tensor:
        tiles, pools, _ = programs = grid(pooled, maps)
        sums = torch.empty(maps * taps, tiles * pools, device=signal.device)
        _correlate[programs](signal, pooled, winners, sums, *sizes(signal, maps), **_OPTIONS)
        return sums

    return Kernels(pick, read, spread, correlate)
