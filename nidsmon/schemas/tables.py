"""Reads a schema's tables, a chunk at a time, from text (plain or gzip), Parquet or JSON Lines.

Whatever the file, the schema's columns come out under their own names, as numbers or as categories spelt the
schema's way, with null for a missing value. Other columns pass through.
"""

import csv
import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from nidsmon.errors import InputError
from nidsmon.schemas.columns import Column, Schema
from nidsmon.schemas.text_layout import column_name, find_layout

MAX_LINE_CHARACTERS = 1 << 16
_CHUNK_ROWS = 1 << 16
_MISSING = pa.array(["", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"])
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_MAYBE_THOUSANDS = r"^[1-9]\d{0,2}[.,]\d{3}$"
_LABEL_NAMES = ("label", "labels", "class", "attack", "attack_type", "outcome", "target")
_NORMAL_LABELS = pa.array(["normal", "benign", "0", "0.0", "false"])


def read_table(path: Path, schema: Schema) -> Iterator[pa.Table]:
    rows = 0
    try:
        for chunk in _read_chunks(path, schema):
            yield conform(chunk, schema, rows)
            rows += len(chunk)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from error
    except (InputError, OSError, EOFError, zlib.error, csv.Error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {cause}") from error
    if not rows:
        raise InputError(f"{path} has no rows")


def _read_chunks(path: Path, schema: Schema) -> Iterator[pa.Table]:
    name = path.name.lower()
    with gzip.open(path) if name.endswith(".gz") else path.open("rb") as stream:
        if name.endswith(".parquet"):
            yield from map(pa.table, pyarrow.parquet.ParquetFile(stream).iter_batches(_CHUNK_ROWS))
        elif name.removesuffix(".gz").endswith(".jsonl"):
            yield pyarrow.json.read_json(stream)
        else:
            text = io.TextIOWrapper(stream, "utf-8-sig")
            yield from _read_text(iter(lambda: _read_line(text), ""), schema)


def _read_line(text: io.TextIOBase) -> str:
    line = text.readline(MAX_LINE_CHARACTERS)
    if len(line) == MAX_LINE_CHARACTERS:
        raise InputError(f"a line is longer than {MAX_LINE_CHARACTERS:,} characters")
    return line


def _read_text(lines: Iterator[str], schema: Schema) -> Iterator[pa.Table]:
    chunk = list(islice(lines, _CHUNK_ROWS))
    layout = find_layout(chunk, schema)
    lines_before = layout.lines_before_rows
    header = chunk[lines_before - 1] if lines_before else None
    chunk = chunk[lines_before:]
    while chunk:
        # Blank lines stand in for what is no row, so that the others keep their numbers.
        rows = [line if line != header and line[0] != "#" and line.strip(' \t\n,;|"\x1a') else "\n" for line in chunk]
        yield _parse(rows, layout.separator, layout.names, lines_before)
        lines_before += len(chunk)
        chunk = list(islice(lines, _CHUNK_ROWS))


def _parse(lines: list[str], separator: str, names: list[str], lines_before: int) -> pa.Table:
    ragged: list[pyarrow.csv.InvalidRow] = []

    def refuse(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer("".join(lines).encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=refuse),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        number = [number for number, line in enumerate(lines, lines_before + 1) if line != "\n"][ragged[0].number - 1]
        raise InputError(f"line {number} has {ragged[0].actual_columns} fields, not {len(names)}") from error
    return table.select([position for position, name in enumerate(names) if name])


def conform(table: pa.Table, schema: Schema, rows_before: int = 0) -> pa.Table:
    names = [column_name(name) for name in table.column_names]
    if missing := [name for name in schema.columns if name not in names]:
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise InputError(f"the table lacks {schema.name}'s columns {', '.join(missing[:3])}{more}")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the table has two columns named {repeated[0]}")
    columns = {}
    for heading, name, values in zip(table.column_names, names, table.columns, strict=True):
        if column := schema.columns.get(name):
            is_category = column.type == "category"
            columns[name] = _categories(values, column) if is_category else _numbers(values, column, rows_before)
        else:
            columns[heading] = values
    return pa.table(columns)


def _words(values: pa.ChunkedArray) -> pa.ChunkedArray:
    words = pc.utf8_lower(pc.utf8_trim(values.cast(pa.string()), " \t\xa0'\""))
    return pc.if_else(pc.is_in(words, _MISSING), None, words)


def _categories(values: pa.ChunkedArray, column: Column) -> pa.ChunkedArray:
    words, vocabulary = _words(values), pa.array(column.vocabulary)
    return pc.coalesce(vocabulary.take(pc.index_in(words, pc.utf8_lower(vocabulary))), words)


def _numbers(values: pa.ChunkedArray, column: Column, rows_before: int) -> pa.ChunkedArray:
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return pc.if_else(pc.is_nan(values), None, values)
    # Few values are distinct, so each is examined once.
    encoded = values.cast(pa.string()).combine_chunks().dictionary_encode()
    words = _words(encoded.dictionary)

    def refuse(is_wrong: pa.Array, fault: str) -> None:
        if pc.any(is_wrong).as_py():
            row = pc.index(is_wrong.take(encoded.indices), True).as_py()
            raise InputError(f"row {rows_before + row + 1}: {column.name} is {encoded[row].as_py()[:40]!r}, {fault}")

    if column.is_whole:
        refuse(pc.match_substring_regex(words, _MAYBE_THOUSANDS), "which is ambiguous; remove thousands separators")
    for word, digit in (("true", "1"), ("false", "0")):
        words = pc.if_else(pc.equal(words, word), digit, words)
    words = pc.replace_substring(words, ",", ".")
    refuse(pc.invert(pc.match_substring_regex(words, _NUMBER)), "which is not a number")
    return words.cast(pa.float64()).take(encoded.indices)


def attack_labels(table: pa.Table, schema: Schema) -> pa.ChunkedArray | None:
    """True for an attack, null where the label is missing; None if the table has no labels."""
    others = {column_name(name): table[name] for name in table.column_names if name not in schema.columns}
    by_name = [others[name] for name in _LABEL_NAMES if name in others]
    by_content = [values for values in others.values() if _mentions_normal(values)]
    if not by_name and not by_content:
        return None
    labels = pc.utf8_rtrim(_words((by_name or by_content)[0]), ".")  # KDD99's labels end in a dot.
    return pc.if_else(pc.is_null(labels), None, pc.invert(pc.is_in(labels, _NORMAL_LABELS)))


def _mentions_normal(values: pa.ChunkedArray) -> bool:
    is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
    return is_text and bool(pc.any(pc.match_substring_regex(_words(values), r"^normal\.?$")).as_py())
