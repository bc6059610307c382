"""Writes a table a chunk at a time, in the format that its name ends in."""

import io
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO, Protocol

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from nidsmon.errors import InputError
from nidsmon.outputs.growing import GrowingFile
from nidsmon.outputs.losses import Losses
from nidsmon.storage import STANDARD_OUTPUT, has_content, replacing

_ROW_GROUP_ROWS = 1 << 16
_MOST_CHUNKS = 256  # On a quiet link each holds one row, and takes kilobytes.
_FORMULA = r"^(\s*[=@+-].|[\t\r])"
_PLAIN_NUMBER = r"^[+-]?[\d.]+([eE][+-]?\d+)?$"


class _Format(Protocol):
    def write(self, table: pa.Table) -> None: ...
    def close(self) -> None: ...


Opener = Callable[[BinaryIO], _Format]


class _Csv:
    quoting = "none"  # The product's own words and addresses need none, but for Kyoto's service `smtp,ssl`.

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._is_first = True

    def write(self, table: pa.Table) -> None:
        quoting = "needed" if any(map(_has_word_with_comma, table.columns)) else self.quoting
        options = pyarrow.csv.WriteOptions(
            include_header=self._is_first, quoting_style=quoting, quoting_header=self.quoting
        )
        pyarrow.csv.write_csv(table, self._stream, options)
        self._is_first = False

    def close(self) -> None:
        pass


def _has_word_with_comma(values: pa.ChunkedArray) -> bool:
    is_coded = pa.types.is_dictionary(values.type)
    return is_coded and any(pc.any(pc.match_substring(chunk.dictionary, ",")).as_py() for chunk in values.chunks)


class _GuardedCsv(_Csv):
    """For text that came from a user's file: it stays text in a spreadsheet."""

    quoting = "needed"

    def write(self, table: pa.Table) -> None:
        names = defused(pa.array(table.column_names)).to_pylist()
        super().write(pa.table([map_text(values, defused) for values in table.columns], names))


def map_text(values: pa.ChunkedArray, change: Callable[[pa.Array], pa.Array]) -> pa.ChunkedArray:
    """Coded words are changed once each, and then spelt out. What is not text stays as it is."""
    if pa.types.is_dictionary(values.type):
        chunks = [map_text(chunk.dictionary, change).take(chunk.indices) for chunk in values.chunks]
        return pa.chunked_array(chunks, values.type.value_type)
    return change(values) if pa.types.is_string(values.type) or pa.types.is_large_string(values.type) else values


def defused(values: pa.Array) -> pa.Array:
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
        elif len(self._chunks) > _MOST_CHUNKS:
            self._chunks = [pa.concat_tables(self._chunks).combine_chunks()]

    def _write_group(self) -> None:
        chunks, self._chunks, self._rows = self._chunks, [], 0
        if self._writer and chunks:
            self._writer.write_table(pa.concat_tables(chunks))

    def close(self) -> None:
        if self._writer:
            with closing(self._writer):
                self._write_group()


_FORMATS: dict[str, Opener] = {".csv": _Csv, ".parquet": _Parquet, ".jsonl": _JsonLines}


def plain(table: pa.Table) -> pa.Table:
    """With coded words spelt out."""
    types = [field.type.value_type if pa.types.is_dictionary(field.type) else field.type for field in table.schema]
    return table.cast(pa.schema(zip(table.column_names, types, strict=True)))


def check_table_output(path: Path, force: bool) -> None:
    table_format(path)
    check_replaceable(path, force)


def check_replaceable(path: Path, force: bool) -> None:
    if has_content(path) and not force:
        raise InputError(f"{path} already exists; add --force to replace it")


def table_format(path: Path, foreign_text: bool = False) -> Opener:
    opener = _Csv if path == STANDARD_OUTPUT else _FORMATS.get(path.suffix.lower())
    if opener is None:
        raise InputError(f"cannot tell the format of {path}: end its name in {', '.join(_FORMATS)}")
    return _GuardedCsv if foreign_text and opener is _Csv else opener


class GrowingTable:
    """A table that can be read, in whole rows, as it grows. Parquet can be read only once it is closed."""

    def __init__(self, file: GrowingFile, opener: Opener) -> None:
        self._opener = opener
        self._begin(file)

    def _begin(self, file: GrowingFile) -> None:
        self.file, self._buffer, self._rows = file, io.BytesIO(), 0
        self._format = self._opener(self._buffer)

    def write(self, table: pa.Table) -> None:
        if not self.file.is_ready():
            self.file.losses.add(len(table))
            return
        self._format.write(table)
        self._rows += len(table)
        self._hand_over(0 if isinstance(self._format, _Parquet) else len(table))

    def reopen(self) -> None:
        if successor := self.file.successor():
            self.close()
            self._begin(successor)

    def close(self) -> bool:
        """Returns whether the file can be read."""
        self._format.close()
        if not isinstance(self._format, _Parquet):
            self.file.sync()
            self.file.close()
            return True
        is_whole = False
        try:
            if is_whole := self.file.is_ready():
                self._hand_over(0)
                self.file.sync()
        finally:
            is_whole &= self.file.close()
        self.file.losses.add(0 if is_whole else self._rows)
        return is_whole

    def _hand_over(self, rows: int) -> None:
        data = self._buffer.getvalue()
        self._buffer.seek(0)
        self._buffer.truncate()
        self.file.append(data, rows)


@contextmanager
def table_writer(
    path: Path, live: bool = False, foreign_text: bool = False, opener: Opener | None = None
) -> Iterator[Callable[[pa.Table], None]]:
    """The file appears whole or not at all, unless it is `live`: then it can be read as it grows."""
    opener = opener or table_format(path, foreign_text)
    if live:
        file = GrowingFile(path, Losses(str(path), "row", is_essential=True), "wb")
        with closing(GrowingTable(file, opener)) as growing:
            yield growing.write
        return
    with replacing(path) as stream, closing(opener(stream)) as writer:
        yield writer.write
