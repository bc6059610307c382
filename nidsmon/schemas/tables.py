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
from nidsmon.schemas.text_layout import column_name, find_layout, is_comment

MAX_LINE_CHARACTERS = 1 << 16
_CHUNK_ROWS = 1 << 16
_MISSING = pa.array(["", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"])
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_MAYBE_THOUSANDS = r"^[1-9]\d{0,2}[.,]\d{3}$"
_LABEL_NAMES = ("label", "labels", "class", "attack", "attack_type", "outcome", "target")
_NORMAL_LABEL = r"^(normal|benign|false|no|0(\.0+)?)$"
_BINARY_LABEL = r"^[01](\.0+)?$"
_NO_CONTENT = ' \t\n,;|"-\x1a'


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
    line = text.readline(MAX_LINE_CHARACTERS + 1)
    if len(line) > MAX_LINE_CHARACTERS and not line.endswith("\n"):
        raise InputError(f"a line is longer than {MAX_LINE_CHARACTERS:,} characters")
    return line


def _read_text(lines: Iterator[str], schema: Schema) -> Iterator[pa.Table]:
    chunk = list(islice(lines, _CHUNK_ROWS))
    layout = find_layout(chunk, schema)
    lines_before = layout.lines_before_rows
    header = chunk[lines_before - 1] if lines_before else None
    chunk = chunk[lines_before:]
    if chunk and layout.separator in chunk[0] and not any(map(str.isdigit, chunk[0])):  # A row of units.
        chunk[0] = "\n"
    while chunk:
        # Blank lines stand in for what is no row, so that the others keep their numbers.
        rows = [line if line != header and not is_comment(line) and line.strip(_NO_CONTENT) else "\n" for line in chunk]
        yield _parse(rows, layout.separator, layout.names, lines_before)
        lines_before += len(chunk)
        chunk = list(islice(lines, _CHUNK_ROWS))


def _parse(lines: list[str], separator: str, names: list[str], lines_before: int) -> pa.Table:
    ragged: list[pyarrow.csv.InvalidRow] = []

    def refuse(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "error"

    def line_number(row: int) -> int:
        return [number for number, line in enumerate(lines, lines_before + 1) if line != "\n"][row - 1]

    text = "".join(lines).encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=min(len(text) + 1, 1 << 30)),
            pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=refuse),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        number, fields = line_number(ragged[0].number), ragged[0].actual_columns
        raise InputError(f"line {number} has {fields} fields, not {len(names)}") from error
    if len(table) < len(lines) - lines.count("\n") and text.count(b'"') % 2:  # The rest became one value.
        raise InputError(f"line {line_number(len(table))} opens a quote that is never closed")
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


def _words(values: pa.Array) -> pa.Array:
    words = pc.replace_substring_regex(values, r"^b'(.*)'$", r"\1")  # ARFF, read by SciPy and saved by pandas.
    words = pc.utf8_lower(pc.utf8_trim(words, " \t\xa0'\""))
    return pc.if_else(pc.is_in(words, _MISSING), None, words)


def _encoded(values: pa.ChunkedArray) -> pa.DictionaryArray:
    """Few values are distinct, so each is examined once."""
    return values.cast(pa.string()).combine_chunks().dictionary_encode()


def _keywords(values: pa.ChunkedArray) -> pa.Array:
    encoded = _encoded(values)
    words = _words(pc.utf8_normalize(encoded.dictionary, "NFKC"))
    return pc.utf8_rtrim(words, ".").take(encoded.indices)  # KDD99's labels end in a dot.


def _categories(values: pa.ChunkedArray, column: Column) -> pa.ChunkedArray:
    words, vocabulary = _keywords(values), pa.array(column.vocabulary)
    return pc.coalesce(vocabulary.take(pc.index_in(words, pc.utf8_lower(vocabulary))), words)


def _numbers(values: pa.ChunkedArray, column: Column, rows_before: int) -> pa.ChunkedArray:
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return pc.if_else(pc.is_nan(values), None, values)
    encoded = _encoded(values)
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
    candidates = [name for name in _LABEL_NAMES if name in others and not pa.types.is_nested(others[name].type)]
    candidates += [name for name, values in others.items() if _mentions_normal(values)]
    unclear = None
    for name in candidates:
        labels = _keywords(others[name])
        distinct = labels.unique().drop_null()
        numbers = distinct.filter(pc.match_substring_regex(distinct, _NUMBER))
        if len(codes := numbers.filter(pc.invert(pc.match_substring_regex(numbers, _BINARY_LABEL)))):
            unclear = unclear or f"the column {name} holds {codes[0]}, so it is unclear which rows are normal"
        elif len(distinct):
            return pa.chunked_array([pc.invert(pc.match_substring_regex(labels, _NORMAL_LABEL))])
    if unclear:
        raise InputError(f"{unclear}; label them 0 for normal and 1 for attack, or by name")
    return None


def _mentions_normal(values: pa.ChunkedArray) -> bool:
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    return is_text and bool(pc.any(pc.equal(_keywords(values), "normal")).as_py())
