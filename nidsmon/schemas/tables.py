"""Reads a schema's tables, a chunk at a time.

Whatever the file, the schema's columns come out under their own names, as numbers or as categories spelt the
schema's way, with null for a missing value. Other columns pass through. The schema may be a model's, with only some
of the table's columns.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from nidsmon.errors import InputError
from nidsmon.schemas.columns import Schema, load_schema
from nidsmon.schemas.table_files import file_chunks, reading
from nidsmon.schemas.table_values import column_values
from nidsmon.schemas.text_layout import column_names
from nidsmon.wording import listed

# UNSW-NB15's raw form leaves these blank, where its partitions have 0, for a flow that is not HTTP or FTP.
_BLANK_FOR_ZERO = ("ct_flw_http_mthd", "is_ftp_login", "ct_ftp_cmd")
_RATE_INPUTS = ("spkts", "dpkts", "dur")


@dataclass(frozen=True)
class Chunk:
    table: pa.Table
    own: pa.Table  # The same rows under the file's headings. Only the schema's numbers are not as it spelt them.


def read_table(path: Path, schema: Schema) -> Iterator[pa.Table]:
    return (chunk.table for chunk in read_chunks(path, schema))


def read_chunks(path: Path, schema: Schema) -> Iterator[Chunk]:
    rows = 0
    with reading(path):
        for own in file_chunks(path, load_schema(schema.name)):
            table = conform(own, schema, rows)
            for place, name in enumerate(table.column_names[: own.num_columns]):
                if name in schema.columns and schema.columns[name].type != "category":
                    own = own.set_column(place, own.column_names[place], table[name])
            if len(table):
                yield Chunk(table, own)
            rows += len(table)
    if not rows:
        raise InputError(f"{path} has no rows")


def absent_columns(names: Collection[str], schema: Schema) -> list[str]:
    derived = ["rate"] if _is_raw_unsw(names, schema) else []
    return [name for name in schema.columns if name not in names and name not in derived]


def lacks(absent: list[str], schema: Schema) -> InputError:
    return InputError(f"the table lacks {schema.name}'s columns {listed(absent, 3)}")


def conform(table: pa.Table, schema: Schema, rows_before: int = 0) -> pa.Table:
    names = column_names(table.column_names, schema)
    if absent := absent_columns(names, schema):
        raise lacks(absent, schema)
    if repeated := [name for place, name in enumerate(names) if names.index(name) < place]:
        raise InputError(f"the table has two columns named {repeated[0]}")
    columns = {}
    for heading, name, values in zip(table.column_names, names, table.columns, strict=True):
        if column := schema.columns.get(name):
            columns[name] = column_values(values, column, rows_before)
        else:
            columns[heading] = values
    if _is_raw_unsw(names, schema):
        columns |= {name: columns[name].fill_null(0) for name in _BLANK_FOR_ZERO if name in schema.columns}
        if "rate" in schema.columns:
            columns["rate"] = _packet_rate(table.rename_columns(names), load_schema(schema.name), rows_before)
    return pa.table(columns)


def _is_raw_unsw(names: Collection[str], schema: Schema) -> bool:
    return schema.name == "unsw-nb15" and "rate" not in names and all(name in names for name in _RATE_INPUTS)


def _packet_rate(table: pa.Table, schema: Schema, rows_before: int) -> pa.Array:
    """As the partitions have it. A missing input leaves it missing."""
    inputs = (column_values(table[name], schema.columns[name], rows_before) for name in _RATE_INPUTS)
    sent, received, seconds = (np.asarray(values, np.float64) for values in inputs)
    with np.errstate(all="ignore"):
        return pa.array(np.where(seconds == 0, 0, (sent + received - 1) / seconds), from_pandas=True)
