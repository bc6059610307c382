"""Finds where the table starts in a text file, what separates its fields, and what its columns are called."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from nidsmon.errors import InputError
from nidsmon.schemas.columns import Schema

MAX_LINES_BEFORE_TABLE = 1000
_SEPARATORS = ",;\t| "
# ARFF has % and @, and Markdown has fences. A spreadsheet's #N/A or #DIV/0! is a value.
_COMMENT = re.compile(r"#(?!N/A\b|[A-Z/0]+[!?])|[%@]|```")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    lines_before_rows: int


def column_name(heading: object) -> str:
    return "_".join(str(heading).strip().strip("'\"").lower().replace("-", " ").split())


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def _numbers_the_columns(names: list[str]) -> bool:
    """Whether it is the header 0,1,2,... that pandas writes for a table that has none."""
    return any(names == [str(first + place) for place in range(len(names))] for first in (0, 1))


def find_layout(lines: Iterable[str], schema: Schema) -> Layout:
    wanted, above = len(schema.columns), ""
    for number, line in enumerate(islice(lines, MAX_LINES_BEFORE_TABLE)):
        by_separator = {mark: next(csv.reader([line], delimiter=mark), []) for mark in _SEPARATORS}
        marks = [mark for mark in _SEPARATORS if sum(map(bool, by_separator[mark])) > wanted // 2]
        if not marks:  # A title, or an empty row.
            above = line
            continue
        separator = next((mark for mark in marks if len(by_separator[mark]) >= wanted), marks[0])
        headings = [field.lstrip("#").strip() for field in by_separator[separator]]
        names = [column_name(heading) for heading in headings]
        if len(schema.columns.keys() & names) > wanted // 2:
            return Layout(separator, headings, number + 1)
        is_row = sum(name[:1].isdigit() for name in names) > wanted // 2
        if is_row and not is_comment(line) and not _numbers_the_columns(names):
            if separator != " " and re.match(rf"\d+{re.escape(separator)}\S", above):
                raise InputError(f"line {number} starts like a row, but breaks off")
            return Layout(separator, _positional_names(names, schema, number + 1), number)
        above = ""
    raise InputError(f"found no table with {schema.name}'s {wanted} columns")


def _positional_names(fields: list[str], schema: Schema, line_number: int) -> list[str]:
    names = [*schema.columns, *schema.trailing]
    if len(fields) < len(schema.columns) or any(fields[len(names) :]):
        expected = f"{len(schema.columns)} to {len(names)}"
        raise InputError(f"line {line_number} has {len(fields)} fields; {schema.name} without a header has {expected}")
    return [*names, *[""] * len(fields)][: len(fields)]
