"""A trained model on its device."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidsmon.errors import InputError
from nidsmon.networks.base import Classifier
from nidsmon.schemas.columns import Column, Schema
from nidsmon.schemas.tables import conform
from nidsmon.scoring.encoding import Encoding
from nidsmon.scoring.engine import Engine, run_in_blocks
from nidsmon.scoring.families import FamilyNamer
from nidsmon.scoring.repeats import distinct_rows
from nidsmon.scoring.scorer import Scorer

if TYPE_CHECKING:
    import pandas as pd

SENSITIVITIES = {"low": 0.25, "normal": 1.0, "high": 2.0}  # Multiples of the usual false-alarm rate.
_MOST_REASONS, _LEAST_SHARE = 3, 0.05


@dataclass(frozen=True)
class Reason:
    """A column that drove a row's score."""

    column: str
    observed: float | str | None
    usual: float | str
    share: float
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Level:
    """A threshold, and the share of ordinary records or flows that are expected to pass it."""

    threshold: float
    false_alarm_rate: float


@dataclass(eq=False, repr=False)
class Model:
    name: str
    schema: Schema
    architecture: str
    encoding: Encoding
    engine: Engine
    levels: dict[str, Level]  # By sensitivity.
    provenance: dict[str, Any] = field(default_factory=dict)  # What it was trained on, and how.
    sensitivity: str = "normal"
    families: FamilyNamer | None = None

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.architecture} for {self.schema.name}, on {self.device}>"

    @property
    def threshold(self) -> float:
        return self.levels[self.sensitivity].threshold

    @property
    def false_alarm_rate(self) -> float:
        return self.levels[self.sensitivity].false_alarm_rate

    @property
    def is_classifier(self) -> bool:
        return isinstance(self.scorer.network, Classifier)

    @property
    def scorer(self) -> Scorer:
        return self.engine.scorer

    @property
    def device(self) -> str:
        return self.engine.device

    def score(self, rows: "pd.DataFrame") -> "pd.DataFrame":
        """`rows` plus `results`."""
        results = self.results(self._conformed(rows))
        return rows.drop(columns=self.earlier_results(list(rows.columns))).assign(**results)

    def results(self, table: pa.Table) -> dict[str, NDArray[Any]]:
        """`score`, `anomalous`, and `family` if the model names families."""
        scores = self.scores(table)
        results = {"score": scores, "anomalous": (is_flagged := self.is_anomalous(scores))}
        return results | ({"family": self.families_of(table, is_flagged)} if self.families else {})

    def families_of(self, table: pa.Table, is_flagged: NDArray[np.bool_]) -> NDArray[np.object_]:
        """None for a row that is not flagged."""
        named = np.full(len(table), None, object)
        if self.families and is_flagged.any():
            named[is_flagged] = self.families.name(self.encoding, table.filter(is_flagged))
        return named

    def earlier_results(self, columns: Sequence[str]) -> list[str]:
        """The columns that a scoring left. A `family` that does not follow `anomalous` is the table's own."""
        has_named = ("anomalous", "family") in pairwise(columns)
        if self.families and "family" in columns and not has_named:
            raise InputError("the table has a column family of its own, and this model adds one; rename it")
        return [name for name in ("score", "anomalous", *["family"] * has_named) if name in columns]

    def explain(self, rows: "pd.DataFrame") -> list[list[Reason]]:
        """For each row, the columns that drove its score, strongest first."""
        return self.reasons(self._conformed(rows))

    def scores(self, table: pa.Table) -> NDArray[np.float64]:
        """For a table that is already in the schema's form. Not negative; higher is worse."""
        return self.engine.scores(*self.encoding.gather(table)).double().numpy()

    def scores_of_traffic(self, table: pa.Table) -> NDArray[np.float64]:
        """The same, but rows that are alike are scored once."""
        numbers, codes = self.encoding.gather(table)
        chosen, places = distinct_rows(numbers, codes, self.scorer.encoder.ceilings)
        return self.engine.scores(numbers[:, chosen], codes[:, chosen])[places].double().numpy()

    def is_anomalous(self, scores: NDArray[np.float64]) -> NDArray[np.bool_]:
        return scores > self.threshold

    def reasons(self, table: pa.Table) -> list[list[Reason]]:
        parts = run_in_blocks(self.scorer.contributions, *self.encoding.gather(table))
        shares = (parts / parts.sum(1, keepdim=True)).nan_to_num(0).tolist()
        rows = table.select(self.encoding.columns).to_pylist()
        return [self._strongest(row, row_shares) for row, row_shares in zip(rows, shares, strict=True)]

    def _strongest(self, row: dict[str, Any], shares: list[float]) -> list[Reason]:
        # A column at its usual value can carry error too, but it tells a reader nothing.
        ranked = sorted(
            zip(row, shares, strict=True), key=lambda part: (self._is_usual(part[0], row[part[0]]), -part[1])
        )
        chosen = ranked[:1] + [part for part in ranked[1:_MOST_REASONS] if part[1] >= _LEAST_SHARE]
        return [self._reason(self.schema.columns[name], row[name], share) for name, share in chosen]

    def _is_usual(self, name: str, value: Any) -> bool:
        usual = self.encoding.usual[name]
        return value is not None and (value <= usual if self.schema.columns[name].tolerance else value == usual)

    def _reason(self, column: Column, observed: float | str | None, share: float) -> Reason:
        usual, bound = self.encoding.usual[column.name], "up to " if column.tolerance else ""
        text = f"{column.meaning}: {column.in_words(observed)} (usually {bound}{column.in_words(usual)})"
        return Reason(column.name, observed, usual, round(share, 3), text)

    def _conformed(self, rows: "pd.DataFrame") -> pa.Table:
        return conform(pa.Table.from_pandas(rows, preserve_index=False), self.schema)
