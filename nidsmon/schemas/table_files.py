"""Table files as chunks of rows under their own headings: text (plain or gzip), Parquet or JSON Lines.

Text is taken a block at a time, and Arrow does all the work on its lines.
"""

import csv
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from nidsmon.bombs import GuardedGzip
from nidsmon.errors import InputError
from nidsmon.schemas.columns import Schema
from nidsmon.schemas.text_layout import (
    COMMENT,
    MAX_LINES_BEFORE_TABLE,
    SPREADSHEET_ERROR,
    Layout,
    fewest_fields,
    find_layout,
)

MAX_LINE_CHARACTERS = 1 << 16
_BLOCK_CHARACTERS = 1 << 22
_PARQUET_ROWS = 1 << 16
_PARQUET_BUFFER_BYTES = 1 << 20
_NO_ROW = rf'^({COMMENT}|[ \t,;|"\x1a-]*$)'
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar", ".bz2", ".xz")
_TOO_LONG = f"a line is longer than {MAX_LINE_CHARACTERS:,} characters"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong becomes one line that names the file."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from error
    except (InputError, OSError, EOFError, zlib.error, csv.Error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {cause}") from error


def file_chunks(path: Path, schema: Schema) -> Iterator[pa.Table]:
    if _is_parquet(path):
        with path.open("rb") as stream:
            file = pyarrow.parquet.ParquetFile(stream, buffer_size=_PARQUET_BUFFER_BYTES, pre_buffer=False)
            yield from map(pa.table, file.iter_batches(_PARQUET_ROWS))
    elif _is_json(path):
        # A column's type may show only late in the file, and every chunk must have the same.
        types = [_parse_json(*block).schema for block in _json_blocks(path)] or [pa.schema([])]
        agreed = pa.unify_schemas(types, promote_options="permissive")
        yield from (_parse_json(*block, agreed) for block in _json_blocks(path))
    else:
        with _open_text(path) as text:
            yield from _text_chunks(text, schema)


def stated_headings(path: Path) -> list[str] | None:
    """Those of Parquet and JSON Lines. Text has none until its layout is known."""
    if _is_parquet(path):
        with path.open("rb") as stream:
            return pyarrow.parquet.read_schema(stream).names
    if _is_json(path):
        return [name for block in islice(_json_blocks(path), 1) for name in _parse_json(*block).column_names]
    return None


def first_lines(path: Path) -> list[str]:
    with _open_text(path) as text:
        return _head(text)


def _is_parquet(path: Path) -> bool:
    return path.name.lower().endswith(".parquet")


def _is_json(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(".jsonl")


def _open_text(path: Path) -> io.TextIOBase:
    name = path.name.lower()
    if name.endswith(_ARCHIVES):
        raise InputError("it is an archive; unpack it, and give the tables in it")
    stream: Any = GuardedGzip(path.open("rb"), "it") if name.endswith(".gz") else path.open("rb")
    return io.TextIOWrapper(stream, "utf-8-sig")


def _line(text: io.TextIOBase) -> str:
    line = text.readline(MAX_LINE_CHARACTERS + 1)
    if len(line) > MAX_LINE_CHARACTERS and not line.endswith("\n"):
        raise InputError(_TOO_LONG)
    return line


def _head(text: io.TextIOBase) -> list[str]:
    return list(islice(iter(lambda: _line(text), ""), MAX_LINES_BEFORE_TABLE + 1))


def _blocks(text: io.TextIOBase, start: str = "") -> Iterator[str]:
    """Of whole lines, and of whole quoted values if they are no longer than a line may be."""
    while block := start + text.read(_BLOCK_CHARACTERS) + _line(text):
        start, rest, quotes = "", "", block.count('"')
        while quotes % 2 and len(rest) <= MAX_LINE_CHARACTERS and (line := _line(text)):
            rest, quotes = rest + line, quotes + line.count('"')
        yield (block + rest).replace("\ufeff", "")  # Files that were joined each bring their byte-order mark.


def _json_blocks(path: Path) -> Iterator[tuple[str, int]]:
    """Each with the number of lines before it."""
    lines_before = 0
    with _open_text(path) as text:
        for block in _blocks(text):
            if block.strip():
                yield block, lines_before
            lines_before += block.count("\n")


def _parse_json(block: str, lines_before: int, types: pa.Schema | None = None) -> pa.Table:
    def parse(content: bytes) -> pa.Table:
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1)
        return pyarrow.json.read_json(pa.BufferReader(content), options, pyarrow.json.ParseOptions(types))

    try:
        return parse(block.encode())
    except pa.ArrowInvalid:  # Arrow names no line, and refuses the NaN that Python writes.
        lines = enumerate(block.split("\n"), lines_before + 1)
        return parse("\n".join(_strict_json(line, number) for number, line in lines if line.strip()).encode())


def _strict_json(line: str, number: int) -> str:
    with suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(line, parse_constant=lambda _: None), dict):
            return json.dumps(row)
    raise InputError(f"line {number} is not a JSON object")


def _text_chunks(text: io.TextIOBase, schema: Schema) -> Iterator[pa.Table]:
    head = _head(text)
    layout = find_layout(head, schema)
    lines_before, fewest = layout.lines_before_rows, fewest_fields(layout, schema)
    start = head[lines_before:]
    if start and layout.separator in start[0] and not any(map(str.isdigit, start[0])):  # A row of units.
        start[0] = "\n"
    for block in _blocks(text, "".join(start)):
        lines = pc.split_pattern(pa.array([block.removesuffix("\n")]), "\n").values
        if pc.max(pc.utf8_length(lines)).as_py() > MAX_LINE_CHARACTERS:
            raise InputError(_TOO_LONG)
        yield _parse(_padded(_rows_alone(lines, layout), layout, fewest), layout, lines_before)
        lines_before += len(lines)


def _rows_alone(lines: pa.Array, layout: Layout) -> pa.Array:
    """Blank lines stand in for what is no row, so that the others keep their numbers."""
    is_no_row = pc.match_substring_regex(lines, _NO_ROW)
    if is_no_row.true_count:
        is_no_row = pc.and_not(is_no_row, pc.match_substring_regex(lines, f"^{SPREADSHEET_ERROR}"))
    return pc.if_else(pc.or_(is_no_row, pc.equal(lines, layout.header or "")), "", lines)


def _padded(lines: pa.Array, layout: Layout, fewest: int) -> pa.Array:
    """With empty fields added to the rows that may stop short."""
    width = len(layout.headings)
    if fewest == width:
        return lines
    has_quote = pc.match_substring(lines, '"')
    bare = pc.replace_substring_regex(lines, '"[^"]*"', "") if has_quote.true_count else lines
    fields = pc.count_substring(bare, layout.separator).to_numpy() + 1
    is_whole = pc.invert(pc.match_substring(bare, '"')).to_numpy(zero_copy_only=False)
    lacking = (width - fields).clip(0) * ((fields >= fewest) & is_whole)
    return pc.binary_join_element_wise(lines, pc.binary_repeat(layout.separator, lacking), "")


def _parse(lines: pa.Array, layout: Layout, lines_before: int) -> pa.Table:
    ragged: list[pyarrow.csv.InvalidRow] = []
    names, is_row = layout.headings, pc.not_equal(lines, "")

    def refuse(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "error"

    def line_number(row: int) -> int:
        return lines_before + pc.indices_nonzero(is_row)[row - 1].as_py() + 1

    text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer().to_pybytes() + b"\n"
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, invalid_row_handler=refuse),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        number, fields = line_number(ragged[0].number), ragged[0].actual_columns
        raise InputError(f"line {number} has {fields} fields, not {len(names)}") from error
    if len(table) < is_row.true_count and text.count(b'"') % 2:  # The rest became one value.
        raise InputError(f"line {line_number(len(table))} opens a quote that is never closed")
    return table.select([position for position, name in enumerate(names) if name])
