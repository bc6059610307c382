"""Labelled rows for training and evaluation."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nidsmon.errors import InputError
from nidsmon.schemas.columns import Schema
from nidsmon.schemas.tables import attack_labels, read_table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rows:
    table: pa.Table  # The schema's columns alone: no label can reach a model.
    is_attack: NDArray[np.bool_]


def read_rows(paths: Sequence[Path], schema: Schema, needs_labels: bool) -> Rows:
    """The rows that have no missing value. If labels are not needed, a table without them counts as normal."""
    parts = [_read_one(path, schema, needs_labels) for path in paths]
    return Rows(pa.concat_tables(part.table for part in parts), np.concatenate([part.is_attack for part in parts]))


def _read_one(path: Path, schema: Schema, needs_labels: bool) -> Rows:
    table = pa.concat_tables(read_table(path, schema), promote_options="permissive")
    try:
        labels = attack_labels(table, schema)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if labels is None:
        if needs_labels:
            raise InputError(f"{path} has no label column")
        log.warning("%s has no label column; taking all its rows as normal", path)
        labels = pa.chunked_array([np.zeros(len(table), bool)])
    complete, columns = labels.is_valid(), {}
    for name, column in schema.columns.items():
        is_category = column.type == "category"
        columns[name] = table[name] if is_category else table[name].cast(pa.float64(), safe=False)
        is_usable = columns[name].is_valid() if is_category else pc.is_finite(columns[name].cast(pa.float32(), False))
        complete = pc.and_(complete, is_usable.fill_null(False))
    kept = pa.table(columns).filter(complete)
    if len(kept) < len(table):
        log.warning("%s: left out %s rows with missing values", path, f"{len(table) - len(kept):,}")
    return Rows(kept, labels.filter(complete).to_numpy().astype(bool))
