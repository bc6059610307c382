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
        places = np.flatnonzero(self._extractor.is_scored(records.reports) & self._is_kept(records.reports))
        if len(places):
            owners = records.reports.take(places)[list(_OWNER.names or ())].astype(_OWNER)
            self._parts.append((owners, records.rows.take(places)))
            self._count += len(places)
        while self._count > self._most:
            self.one_in *= 2
            for number, (owners, rows) in enumerate(self._parts):  # One at a time, so that it is never held twice.
                self._parts[number] = owners.compress(is_kept := self._is_kept(owners)), rows.compress(is_kept)
            self._parts[1:] = [part for part in self._parts[1:] if len(part[0])]
            self._count = sum(len(owners) for owners, _ in self._parts)

    def traffic(self) -> Traffic:
        owners, rows = _joined(self._parts)
        return Traffic(self._extractor.table(rows), owners)

    def _is_kept(self, flows: Array) -> Array:
        return scrambled(flows["id"]) & np.uint64(self.one_in - 1) == 0


def _joined(parts: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    owners, rows = zip(*parts, strict=True)
    return concatenate(owners), concatenate(rows)
