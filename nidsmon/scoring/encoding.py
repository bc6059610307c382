"""Columns to the network's inputs. Table rows and live records both pass through here.

`gather` packs a table into two small arrays on the host. `Encoder` spreads them out on the device: numbers are
scaled to 0..1, and categories become one-hot.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nidsmon.schemas.columns import Schema

MAX_LEARNT_WORDS = 128  # For each category, beyond its schema's vocabulary. Each is an input of the network.
OTHER_WORDS = "(Other)"  # Stands for the rest, where there were more. No table has it: unknown words are lower-case.
LEAST_KNEE = 1e-6
_COUNTED_WORDS = 1 << 12
_UNKNOWN = -1
_LEAST_SPAN = 10  # In tolerances.
_LARGEST_EXCESS = 100.0  # In ranges. It keeps the score of an infinite value finite.


@dataclass(frozen=True)
class Scaling:
    """How a number maps to 0..1: the range seen in training, on a log scale or a linear one."""

    log: bool
    low: float
    high: float
    tolerance: float | None = None  # As in `features/`. Then the scale is linear, and nothing is below `low`.
    knee: float = 1  # The log scale is that of 1 + value / knee.


@dataclass(frozen=True)
class Encoding:
    columns: list[str]
    scaling: dict[str, Scaling]
    vocabulary: dict[str, list[str]]
    usual: dict[str, float | str]  # For explanations: the commonest value, the median, or an upper bound.

    def widths(self) -> list[int]:
        return [len(self.vocabulary[name]) if name in self.vocabulary else 1 for name in self.columns]

    def variance_floors(self, default: float) -> Tensor:
        """For each column, the variance of its scaled error that is put down to chance."""
        floors = dict.fromkeys(self.columns, default)
        for name, scale in self.scaling.items():
            if scale.tolerance:
                floors[name] = max((scale.high - scale.low) / scale.tolerance, _LEAST_SPAN) ** -2
        return torch.tensor(list(floors.values()), dtype=torch.float64)

    def gather(self, table: pa.Table) -> tuple[Tensor, Tensor]:
        """The numbers, NaN where missing, and each category's place in its vocabulary. One row per column."""
        numbers = np.empty((len(self.scaling), len(table)), np.float32)
        with np.errstate(over="ignore"):
            for row, name in zip(numbers, self.scaling, strict=True):
                row[:] = table[name].to_numpy()
        codes = np.empty((len(self.vocabulary), len(table)), np.int64)
        for places, (name, words) in zip(codes, self.vocabulary.items(), strict=True):
            places[:] = _codes(table[name], words)
        return torch.from_numpy(numbers), torch.from_numpy(codes)


def _codes(values: pa.ChunkedArray, words: Sequence[str]) -> NDArray[Any]:
    codes = pc.index_in(values, pa.array(words, pa.string()))
    if words[-1] == OTHER_WORDS:
        codes = pc.if_else(values.is_valid(), codes.fill_null(len(words) - 1), None)
    return codes.fill_null(_UNKNOWN).to_numpy()


class Survey:
    """The range of each number, and the commonest words of each category, in a stream of rows."""

    def __init__(self, schema: Schema) -> None:
        categories = [name for name, column in schema.columns.items() if column.type == "category"]
        self.words: dict[str, Counter[str]] = {name: Counter() for name in categories}
        self.ranges = {name: (math.inf, -math.inf) for name in schema.columns if name not in categories}

    def add(self, table: pa.Table) -> None:
        for name, (low, high) in self.ranges.items():
            values = table[name].to_numpy().astype(np.float64, copy=False)
            self.ranges[name] = float(values.min(initial=low)), float(values.max(initial=high))
        for name, counts in self.words.items():
            seen = table[name].cast(pa.string()).value_counts()
            counts.update(dict(zip(seen.field("values").to_pylist(), seen.field("counts").to_pylist(), strict=True)))
            if len(counts) > _COUNTED_WORDS:
                self.words[name] = Counter(dict(counts.most_common(_COUNTED_WORDS)))


def fit_encoding(table: pa.Table, schema: Schema, survey: Survey | None = None) -> Encoding:
    """If `table` is a sample, `survey` is that of all the rows."""
    if survey is None:
        survey = Survey(schema)
        survey.add(table)
    scaling, vocabulary = {}, {}
    usual: dict[str, float | str] = {}
    for name, column in schema.columns.items():
        if column.type == "category":
            commonest = [word for word, _ in survey.words[name].most_common()]
            learnt = [word for word in commonest if word not in column.vocabulary]
            rest = [OTHER_WORDS] * (len(learnt) > MAX_LEARNT_WORDS)
            vocabulary[name] = [*column.vocabulary, *sorted(learnt[:MAX_LEARNT_WORDS]), *rest]
            usual[name] = commonest[0]
        else:
            low, high = survey.ranges[name]
            low = column.allowance if column.tolerance else low
            is_log = column.type in ("count", "real") and not column.tolerance
            scaling[name] = Scaling(is_log, low, max(high, low), column.tolerance)
            quantile = np.quantile(table[name].to_numpy(), 0.99 if column.tolerance else 0.5, method="lower")
            usual[name] = max(float(quantile), low)
    return Encoding(list(schema.columns), scaling, vocabulary, usual)


class Encoder(nn.Module):
    is_log: Tensor
    knee: Tensor
    low: Tensor
    span: Tensor
    top: Tensor
    bottom: Tensor
    ceilings: Tensor  # Above these, numbers are encoded alike.
    number_inputs: Tensor
    category_inputs: Tensor
    column_order: Tensor

    def __init__(self, encoding: Encoding) -> None:
        super().__init__()
        self.width = sum(encoding.widths())
        first_input = dict(zip(encoding.columns, np.cumsum([0, *encoding.widths()]).tolist(), strict=False))
        gathered = [*encoding.scaling, *encoding.vocabulary]
        self._keep("is_log", torch.tensor([scale.log for scale in encoding.scaling.values()]))
        self._keep("knee", torch.tensor([float(scale.knee) for scale in encoding.scaling.values()]))
        low, high = self._warp(torch.tensor([[scale.low, scale.high] for scale in encoding.scaling.values()]).T)
        self._keep("low", low)
        least = torch.tensor([_LEAST_SPAN * (scale.tolerance or 0.0) for scale in encoding.scaling.values()])
        span = (high - low).maximum(least)
        self._keep("span", torch.where(span > 0, span, 1))
        self._keep("bottom", torch.where(least > 0, 0, -torch.inf))
        self._keep("top", (high - low) / self.span)
        self._keep("ceilings", torch.where(self.is_log, torch.inf, high + (_LARGEST_EXCESS + 1) * self.span))
        self._keep("number_inputs", torch.tensor([first_input[name] for name in encoding.scaling]))
        self._keep("category_inputs", torch.tensor([first_input[name] for name in encoding.vocabulary]).long())
        self._keep("column_order", torch.tensor([gathered.index(name) for name in encoding.columns]))

    def _keep(self, name: str, values: Tensor) -> None:
        self.register_buffer(name, values, persistent=False)  # model.json holds these.

    def _warp(self, numbers: Tensor) -> Tensor:
        return torch.where(self.is_log, (numbers.abs() / self.knee).log1p().copysign(numbers), numbers)

    def forward(self, numbers: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs, held to the range of training, and for each column how far outside it the value lay.

        A missing number and an unknown category lie one whole range outside.
        """
        scaled = ((self._warp(numbers.T) - self.low) / self.span).maximum(self.bottom)
        inside = scaled.nan_to_num(0).clamp(min=0).minimum(self.top)
        outside = (scaled - inside).abs().nan_to_num(1).clamp(max=_LARGEST_EXCESS)
        is_known = (codes != _UNKNOWN).to(inside.dtype)
        inputs = inside.new_zeros(self.width, len(inside))  # Feature by feature, as the fast layers take them.
        inputs.index_copy_(0, self.number_inputs, inside.T)
        inputs.scatter_(0, self.category_inputs[:, None] + codes.clamp(min=0), is_known)
        return inputs.T, torch.cat([outside.T, 1 - is_known]).index_select(0, self.column_order).T
