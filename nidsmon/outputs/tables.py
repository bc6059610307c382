"""Writes a table a chunk at a time, in the format that its name ends in."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO, Protocol

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from nidsmon.errors import InputError
from nidsmon.storage import STANDARD_OUTPUT, has_content, open_private, replacing

_ROW_GROUP_ROWS = 1 << 16
_FORMULA = r"^(\s*[=@+-].|[\t\r])"
_PLAIN_NUMBER = r"^[+-]?[\d.]+([eE][+-]?\d+)?$"


class _Format(Protocol):
    def __init__(self, stream: BinaryIO) -> None: ...
    def write(self, table: pa.Table) -> None: ...
    def close(self) -> None: ...


class _Csv:
    quoting = "none"  # The product's own words and addresses need none.

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._is_first = True

    def write(self, table: pa.Table) -> None:
        options = pyarrow.csv.WriteOptions(
            include_header=self._is_first, quoting_style=self.quoting, quoting_header=self.quoting
        )
        pyarrow.csv.write_csv(table, self._stream, options)
        self._is_first = False

    def close(self) -> None:
        pass


class _GuardedCsv(_Csv):
    """For text that came from a user's file: it stays text in a spreadsheet."""

    quoting = "needed"

    def write(self, table: pa.Table) -> None:
        names = _defused(pa.array(table.column_names)).to_pylist()
        super().write(pa.table([_defused(values) for values in plain(table).columns], names))


def _defused(values: pa.Array) -> pa.Array:
    if not (pa.types.is_string(values.type) or pa.types.is_large_string(values.type)):
        return values
    is_number = pc.match_substring_regex(values, _PLAIN_NUMBER)
    is_formula = pc.and_not(pc.match_substring_regex(values, _FORMULA), is_number)
    return pc.if_else(is_formula, pc.utf8_replace_slice(values, 0, 0, "'"), values)


class _JsonLines:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def write(self, table: pa.Table) -> None:
        if len(table):
            lines = table.to_pandas().to_json(orient="records", lines=True, double_precision=15, date_format="iso")
            self._stream.write(lines.encode())

    def close(self) -> None:
        pass


class _Parquet:
    """Small chunks are gathered, because a reader pays for every row group."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._writer: pyarrow.parquet.ParquetWriter | None = None
        self._chunks: list[pa.Table] = []
        self._rows = 0

    def write(self, table: pa.Table) -> None:
        if self._writer is None:
            words = [field.name for field in table.schema if pa.types.is_dictionary(field.type)]
            self._writer = pyarrow.parquet.ParquetWriter(
                self._stream, table.schema, use_dictionary=words, write_statistics=False, store_schema=False
            )
        if len(table):
            self._chunks.append(table)
            self._rows += len(table)
        if self._rows >= _ROW_GROUP_ROWS:
            self._write_group()

    def _write_group(self) -> None:
        chunks, self._chunks, self._rows = self._chunks, [], 0
        if self._writer and chunks:
            self._writer.write_table(pa.concat_tables(chunks))

    def close(self) -> None:
        if self._writer:
            with closing(self._writer):
                self._write_group()


_FORMATS: dict[str, type[_Format]] = {".csv": _Csv, ".parquet": _Parquet, ".jsonl": _JsonLines}


def plain(table: pa.Table) -> pa.Table:
    """With coded words spelt out."""
    types = [field.type.value_type if pa.types.is_dictionary(field.type) else field.type for field in table.schema]
    return table.cast(pa.schema(zip(table.column_names, types, strict=True)))


def check_table_output(path: Path, force: bool) -> None:
    if path != STANDARD_OUTPUT and path.suffix.lower() not in _FORMATS:
        raise InputError(f"cannot tell the format of {path}: end its name in {', '.join(_FORMATS)}")
    if has_content(path) and not force:
        raise InputError(f"{path} already exists; add --force to replace it")


@contextmanager
def table_writer(path: Path, live: bool = False, foreign_text: bool = False) -> Iterator[Callable[[pa.Table], None]]:
    """The file appears whole or not at all, unless it is `live`: then it can be read as it grows."""
    table_format = _FORMATS[path.suffix.lower() or ".csv"]
    if foreign_text and table_format is _Csv:
        table_format = _GuardedCsv
    with open_private(path, "wb") if live else replacing(path) as stream, closing(table_format(stream)) as writer:

        def write(table: pa.Table) -> None:
            writer.write(table)
            stream.flush()

        yield write
