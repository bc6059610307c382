"""Finds where the table starts in a text file, what separates its fields, and what its columns are called."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from nidsmon.errors import InputError
from nidsmon.schemas.columns import Schema, load_schema
from nidsmon.schemas.layouts import load_layouts

MAX_LINES_BEFORE_TABLE = 1000
COMMENT = r"[#%@]|```"  # ARFF has % and @, and Markdown has fences.
SPREADSHEET_ERROR = r"#(N/A\b|[A-Z/0]+[!?])"  # Such as #DIV/0!, which is a value.
_SEPARATORS = ",;\t| "
_TITLE_LINES, _SAMPLE_LINES = 5, 50
_ATTRIBUTE = re.compile(r"""\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)""", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,\xa0e+-]*|0x[\da-f]+", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    separator: str
    headings: list[str]
    lines_before_rows: int
    header: str | None = None  # The line of headings, which files that were joined repeat.
    first_rows: Sequence[Sequence[str]] = ()  # Where the columns go by position.


def column_name(heading: object) -> str:
    return "_".join(re.findall(r"[^\s_-]+", str(heading).strip().strip("'\"").lower()))


def column_names(headings: Iterable[object], schema: Schema) -> list[str]:
    """The schema's name for each heading that it knows. An alias yields to a column that has the name itself."""
    names = [column_name(heading) for heading in headings]
    known = {alias: name for alias, name in load_layouts(schema.name).aliases.items() if name not in names}
    known |= {name.lower(): name for name in load_schema(schema.name).columns}
    return [known.get(name, name) for name in names]


def is_header(headings: Iterable[object], schema: Schema) -> bool:
    return len(schema.columns.keys() & column_names(headings, schema)) > len(schema.columns) // 2


def find_layout(lines: Sequence[str], schema: Schema) -> Layout:
    lines = _with_quotes_closed(lines)
    if headed := _find_header(lines, schema):
        return headed
    attributes = [match[1].strip("'\"") for match in map(_ATTRIBUTE.match, lines) if match]
    for number, line in enumerate(lines):
        separator, fields = _split(line, schema)
        if not _is_row(line, fields, schema):
            continue
        if is_header(attributes, schema):
            layout = Layout(separator, attributes, number)
        else:
            sample = [_fields(line, separator) for line in lines[number : number + _SAMPLE_LINES]]
            rows = [row for line, row in zip(lines[number:], sample, strict=False) if _is_row(line, row, schema)]
            layout = Layout(separator, _positional_names(rows, schema, number + 1), number, first_rows=rows)
        return _with_rows_above(layout, lines, schema)
    raise InputError(f"found no table with {schema.name}'s {len(schema.columns)} columns")


def _with_quotes_closed(lines: Sequence[str]) -> list[str]:
    """A row with a line break in a quoted value goes on one line. Blank ones keep the others' numbers."""
    joined = list(lines)
    odd = [number for number, line in enumerate(lines) if line.count('"') % 2]
    for first, last in zip(odd[::2], odd[1::2], strict=False):
        if last - first <= _TITLE_LINES:
            joined[first : last + 1] = ["".join(lines[first : last + 1]).replace("\n", " "), *[""] * (last - first)]
    return joined


def _find_header(lines: Sequence[str], schema: Schema) -> Layout | None:
    rows: list[list[str]] = []  # Or titles that hold many numbers.
    for number, line in enumerate(lines):
        separator, fields = _split(line, schema)
        if is_header(fields, schema) and not line.startswith("@"):
            is_first = all(len(row) != len(fields) for row in rows)
            return Layout(separator, fields, number + 1, line.rstrip("\n")) if is_first else None
        if _is_row(line, fields, schema):
            rows.append(fields)
        if len(rows) > _TITLE_LINES:
            break
    return None


def _fields(line: str, separator: str) -> list[str]:
    return [field.lstrip("#").strip() for field in next(csv.reader([line], delimiter=separator), [])]


def _split(line: str, schema: Schema) -> tuple[str, list[str]]:
    """By the separator that gives the most fields. Spaces may be padding, so they come last."""
    ways = [(mark, _fields(line, mark)) for mark in _SEPARATORS]
    wide = [way for way in ways if sum(map(bool, way[1])) > len(schema.columns) // 2]
    # Every decimal comma needs a field of its own, so commas lose a tie.
    return max(wide or ways, key=lambda way: (way[0] != " ", len(way[1]), way[0] != ","))


def _is_comment(line: str) -> bool:
    return bool(re.match(COMMENT, line)) and not re.match(SPREADSHEET_ERROR, line)


def _is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field.strip("'\"")) is not None


def _numbers_the_columns(fields: list[str]) -> bool:
    """Whether it is the header 0,1,2,... that pandas writes for a table that has none."""
    return any(fields == [str(first + place) for place in range(len(fields))] for first in (0, 1))


def _is_row(line: str, fields: list[str], schema: Schema) -> bool:
    has_numbers = sum(map(_is_number, fields)) > len(schema.columns) // 2
    return has_numbers and not _is_comment(line) and not _numbers_the_columns(fields)


def _positional_names(rows: list[list[str]], schema: Schema, line_number: int) -> list[str]:
    fields = rows[0]
    forms = load_layouts(schema.name).forms
    fitting = [form for form in forms if len(fields) >= form.fewest and not any(fields[len(form.fields) :])]
    if not fitting:
        widths = dict.fromkeys(" to ".join(map(str, sorted({form.fewest, len(form.fields)}))) for form in forms)
        expected = " or ".join(widths)
        raise InputError(f"line {line_number} has {len(fields)} fields; {schema.name} without a header has {expected}")
    form = min(fitting, key=lambda form: (misfit_share(form.fields, rows, schema), -form.fewest))
    if form.ragged:
        return [*form.fields, *[""] * (max(map(len, rows)) - len(form.fields))]
    filled = max(place for row in rows for place, field in enumerate(row, 1) if field)
    # Separators at the end of every row do not bring back a column that the copy lacks.
    is_cut = form.fewest <= filled < len(form.fields) and form.fields[filled] in schema.columns
    return [*form.fields[: filled if is_cut else None], *[""] * len(fields)][: len(fields)]


def misfit_share(names: Sequence[str], rows: Sequence[Sequence[str]], schema: Schema) -> float:
    """How many fields are words where the schema has numbers, or the other way round."""
    pairs = [pair for row in rows for pair in zip(map(schema.columns.get, names), row, strict=False)]
    wrong = [column.is_written_as_number != _is_number(field) for column, field in pairs if column and field]
    return sum(wrong) / max(len(wrong), 1)


def _with_rows_above(layout: Layout, lines: Sequence[str], schema: Schema) -> Layout:
    """What comes before the first clear row may be a row with gaps, or a header. Neither may pass for a title."""
    first = layout.lines_before_rows
    width = len(_fields(lines[first], layout.separator))
    for number in reversed(range(first)):
        line, fields = lines[number], _fields(lines[number], layout.separator)
        if _is_comment(line) or not any(fields) or _numbers_the_columns(fields):
            continue
        if len(fields) == width and any(map(_is_number, fields)):
            first = number
            continue
        if layout.separator != " " and re.match(rf"\d+{re.escape(layout.separator)}\S", line):
            raise InputError(f"line {number + 1} starts like a row, but breaks off")
        # Names such as col1 leave the columns to their positions. Others are those of some other table.
        if len(fields) == width and sum(not field[-1].isdigit() for field in fields if field) > width // 2:
            raise InputError(f"the header in line {number + 1} names too few of {schema.name}'s columns")
        break
    return replace(layout, lines_before_rows=first)


def fewest_fields(layout: Layout, schema: Schema) -> int:
    """A row may stop short once it has given the schema's columns and its label."""
    layouts, names = load_layouts(schema.name), column_names(layout.headings, schema)
    ends = {name: place for place, name in enumerate(names, 1)}
    columns_end = max(ends.get(name, 0) for name in load_schema(schema.name).columns)
    ragged = [form.fewest for form in layouts.forms if form.ragged and form.fewest < len(names)]
    return max(columns_end, min([ends.get(layouts.label.column, len(names)), *ragged]))
