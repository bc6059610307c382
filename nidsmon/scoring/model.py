"""A trained model on its device."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from nidsmon.schemas.columns import Schema
from nidsmon.schemas.tables import conform
from nidsmon.scoring.encoding import Encoding
from nidsmon.scoring.engine import run_in_blocks
from nidsmon.scoring.scorer import Scorer
from nidsmon.wording import size

if TYPE_CHECKING:
    import pandas as pd

SENSITIVITIES = {"low": 0.25, "normal": 1.0, "high": 2.0}  # Multiples of the usual false-alarm rate.
_MOST_REASONS = 3


@dataclass(frozen=True)
class Reason:
    """A column that drove a row's score."""

    column: str
    meaning: str
    observed: float | str | None
    usual: float | str
    share: float
    type: str
    unit: str

    def __str__(self) -> str:
        return f"{self.meaning}: {self._in_words(self.observed)} (usually {self._in_words(self.usual)})"

    def _in_words(self, value: float | str | None) -> str:
        if value is None or isinstance(value, str):
            return value or "missing"
        if self.type == "flag":
            return "yes" if value else "no"
        if self.type == "rate":
            return f"{value:.0%}"
        number = f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"
        return {"bytes": size(value), "s": f"{number} s"}.get(self.unit, number)


@dataclass(frozen=True)
class Level:
    """A threshold, and the share of ordinary records or flows that passed it when it was set."""

    threshold: float
    false_alarm_rate: float


@dataclass(eq=False, repr=False)
class Model:
    name: str
    schema: Schema
    architecture: str
    encoding: Encoding
    scorer: Scorer
    levels: dict[str, Level]  # By sensitivity.
    provenance: dict[str, Any] = field(default_factory=dict)  # What it was trained on, and how.
    sensitivity: str = "normal"

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.architecture} for {self.schema.name}, on {self.device}>"

    @property
    def threshold(self) -> float:
        return self.levels[self.sensitivity].threshold

    @property
    def false_alarm_rate(self) -> float:
        return self.levels[self.sensitivity].false_alarm_rate

    @property
    def device(self) -> torch.device:
        return self.scorer.whitening.device

    def score(self, rows: "pd.DataFrame") -> "pd.DataFrame":
        """`rows` plus `score` and `anomalous`."""
        scores = self.scores(self._conformed(rows))
        return rows.assign(score=scores, anomalous=self.is_anomalous(scores))

    def explain(self, rows: "pd.DataFrame") -> list[list[Reason]]:
        """For each row, the columns that drove its score, strongest first."""
        return self.reasons(self._conformed(rows))

    def scores(self, table: pa.Table) -> NDArray[np.float64]:
        """For a table that is already in the schema's form. Not negative; higher is worse."""
        return run_in_blocks(self.scorer, *self.encoding.gather(table), self.device).double().numpy()

    def is_anomalous(self, scores: NDArray[np.float64]) -> NDArray[np.bool_]:
        return scores > self.threshold

    def reasons(self, table: pa.Table) -> list[list[Reason]]:
        parts = run_in_blocks(self.scorer.contributions, *self.encoding.gather(table), self.device)
        shares = (parts / parts.sum(1, keepdim=True)).nan_to_num(0).tolist()
        rows = table.select(self.encoding.columns).to_pylist()
        return [self._strongest(row, row_shares) for row, row_shares in zip(rows, shares, strict=True)]

    def _strongest(self, row: dict[str, Any], shares: list[float]) -> list[Reason]:
        reasons = []
        for (name, value), share in zip(row.items(), shares, strict=True):
            column, usual = self.schema.columns[name], self.encoding.usual[name]
            reasons.append(Reason(name, column.meaning, value, usual, round(share, 3), column.type, column.unit))
        # A column at its usual value can carry error too, but it tells a reader nothing.
        return sorted(reasons, key=lambda reason: (reason.observed == reason.usual, -reason.share))[:_MOST_REASONS]

    def _conformed(self, rows: "pd.DataFrame") -> pa.Table:
        return conform(pa.Table.from_pandas(rows, preserve_index=False), self.schema)
