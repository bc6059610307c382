"""The records of ordinary traffic, provisional ones included, with the flows that they belong to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nidsmon.compiled import Array, concatenate, record_type
from nidsmon.compiled.links import scrambled
from nidsmon.schemas.extractor import Extractor, Records

MAX_RECORDS = 400_000

_OWNER = record_type(id="i8", opened="i8", start="i8", last="i8", high="2i8", low="2i8", port="2u2")


@dataclass(frozen=True)
class Traffic:
    table: pa.Table
    flows: Array  # For each record, what tells its flow: id, times and endpoints.

    def __getitem__(self, is_kept: Array) -> "Traffic":
        return Traffic(self.table.filter(is_kept), self.flows[is_kept])

    @property
    def flow_count(self) -> int:
        return len(np.unique(self.flows["id"]))

    def flow_scores(self, score: Callable[[pa.Table], Array]) -> Array:
        """The highest of each flow's records."""
        ids, places = np.unique(self.flows["id"], return_inverse=True)
        scores = np.zeros(len(ids))
        np.maximum.at(scores, places, score(self.table))
        return scores

    def is_later(self, earlier_share: float) -> Array:
        """Whether each record's flow started after that share of the flows."""
        ids = np.unique(self.flows["id"])
        return self.flows["id"] >= ids[int(earlier_share * len(ids))]


class Sample:
    """Collects a run's records in bounded memory: when they are too many, every other flow is let go."""

    def __init__(self, extractor: Extractor, most: int = MAX_RECORDS) -> None:
        self.one_in = 1
        self._extractor, self._most = extractor, most
        self._parts = [(np.empty(0, _OWNER), np.empty(0, extractor.row_type))]
        self._count = 0

    def add(self, records: Records) -> None:
        owners = np.empty(len(records.reports), _OWNER)
        owners[:] = records.reports[list(_OWNER.names or ())]
        is_scored = self._extractor.is_scored(records.reports)
        self._keep(owners.compress(is_scored), records.rows.compress(is_scored))
        while self._count > self._most:
            self.one_in *= 2
            parts, self._parts, self._count = self._parts, [], 0
            self._keep(*_joined(parts))

    def traffic(self) -> Traffic:
        owners, rows = _joined(self._parts)
        return Traffic(self._extractor.table(rows), owners)

    def _keep(self, owners: Array, rows: Array) -> None:
        is_kept = scrambled(owners["id"]) % self.one_in == 0
        if is_kept.any() or not self._parts:
            self._parts.append((owners.compress(is_kept), rows.compress(is_kept)))
            self._count += int(is_kept.sum())


def _joined(parts: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    owners, rows = zip(*parts, strict=True)
    return concatenate(owners), concatenate(rows)
