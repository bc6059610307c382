"""Labelled rows for training and evaluation."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nidsmon.errors import InputError
from nidsmon.schemas.columns import Schema
from nidsmon.schemas.table_files import reading
from nidsmon.schemas.table_labels import LabelColumn, find_labels
from nidsmon.schemas.tables import read_table
from nidsmon.training.kinds import Names, row_kinds
from nidsmon.wording import counted, listed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rows:
    table: pa.Table  # The schema's columns alone: no label can reach a model.
    is_attack: NDArray[np.bool_]
    kinds: Names

    def take(self, places: NDArray[np.intp]) -> "Rows":
        return Rows(self.table.take(places), self.is_attack[places], self.kinds[places])

    def normal(self) -> "Rows":
        return self.take(np.flatnonzero(~self.is_attack))


def joined(parts: Sequence[Rows]) -> Rows:
    table = pa.concat_tables(part.table for part in parts)
    return Rows(
        table, np.concatenate([part.is_attack for part in parts]), np.concatenate([part.kinds for part in parts])
    )


def read_rows(paths: Sequence[Path], schema: Schema, needs_labels: bool) -> Rows:
    """All of `stream_rows` at once."""
    return joined([part for path in paths for part in stream_rows(path, schema, needs_labels)])


def stream_rows(path: Path, schema: Schema, needs_labels: bool) -> Iterator[Rows]:
    """The rows that have no missing value. If labels are not needed, a table without them counts as normal."""
    labels, tables = _labels_and_tables(path, schema)
    if labels is None:
        if needs_labels:
            raise InputError(f"{path} has no label column")
        log.warning("%s has no label column; taking all its rows as normal", path)
    left_out = unsure = 0
    gaps: Counter[str] = Counter()
    for table in tables:
        with reading(path):
            is_attack = labels.attacks(table) if labels else pa.repeat(False, len(table))
        unsure_here = labels.unsure_rows(table) if labels else 0
        rows, missing = _complete_rows(table, is_attack, row_kinds(table, schema, labels, is_attack), schema)
        gaps += Counter(missing | {"the label": is_attack.null_count - unsure_here})
        left_out, unsure = left_out + len(table) - len(rows.table), unsure + unsure_here
        yield rows
    if left_out > unsure:
        where = listed([name for name, _ in gaps.most_common()], 3)
        log.warning("%s: left out %s with missing values, in %s", path, counted(left_out - unsure, "row"), where)
    if unsure:
        log.warning("%s: left out %s labelled unsure", path, counted(unsure, "row"))


def _labels_and_tables(path: Path, schema: Schema) -> tuple[LabelColumn | None, Iterator[pa.Table]]:
    """One column labels the whole file. If the first chunk does not show which, the file is read again."""
    tables = read_table(path, schema)
    first = next(tables)
    is_past_first = False
    for table in chain([first], tables):
        is_past_first = table is not first
        with reading(path):
            labels = find_labels(table, schema)
        if labels or table.num_columns == len(schema.columns):
            break
    return labels, read_table(path, schema) if is_past_first else chain([first], tables)


def _complete_rows(table: pa.Table, is_attack: pa.Array, kinds: Names, schema: Schema) -> tuple[Rows, dict[str, int]]:
    """Also how many values each column lacks."""
    complete, columns, missing = is_attack.is_valid(), {}, {}
    for name, column in schema.columns.items():
        is_category = column.type == "category"
        columns[name] = table[name] if is_category else table[name].cast(pa.float64(), safe=False)
        is_usable = columns[name].is_valid() if is_category else pc.is_finite(columns[name].cast(pa.float32(), False))
        is_usable = is_usable.fill_null(False).combine_chunks()
        complete, missing[name] = pc.and_(complete, is_usable), is_usable.false_count
    attacks = np.asarray(is_attack.filter(complete), bool)
    return Rows(pa.table(columns).filter(complete), attacks, kinds[np.asarray(complete, bool)]), missing
