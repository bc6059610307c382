"""Tells from the start of a file which table it is, and which of that table's columns it has."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nidsmon.errors import InputError
from nidsmon.schemas import MODEL_SCHEMAS
from nidsmon.schemas.columns import Schema, load_schema, read_features
from nidsmon.schemas.layouts import load_layouts
from nidsmon.schemas.table_files import first_lines, reading, stated_headings
from nidsmon.schemas.tables import absent_columns, lacks
from nidsmon.schemas.text_layout import Layout, column_name, column_names, find_layout, is_header, misfit_share
from nidsmon.wording import listed

_MOST_MISFITS = 0.1  # Of the fields in the first rows: a few values may be missing.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Start:
    headings: list[str] | None
    lines: list[str]

    def layout(self, schema: Schema) -> Layout:
        return find_layout(self.lines, schema) if self.headings is None else Layout("", self.headings, 0)


def _read_start(path: Path) -> _Start:
    if path.is_fifo() or path.is_char_device():
        raise InputError("it is a pipe, and has to be read more than once; save it as a file")
    headings = stated_headings(path)
    start = _Start(headings, first_lines(path) if headings is None else [])
    if not start.headings and not any(map(str.strip, start.lines)):
        raise InputError("it is empty")
    if start.lines and start.lines[0].startswith("anomalyID"):
        raise InputError("it is one of MAWILab's label files, not a table; give it to `nidsmon extract --labels`")
    return start


def recognise(paths: Sequence[Path]) -> str:
    """The schema of the tables."""
    first_of: dict[str, Path] = {}
    for path in paths:
        with reading(path):
            first_of.setdefault(_recognise(_read_start(path)), path)
    if len(first_of) > 1:
        raise InputError(f"the tables differ: {', '.join(f'{path} is {name}' for name, path in first_of.items())}")
    return next(iter(first_of))


def _recognise(start: _Start) -> str:
    found: dict[str, set[str]] = {}
    alike = []
    for schema in map(load_schema, MODEL_SCHEMAS):
        with suppress(InputError):
            layout = start.layout(schema)
            if not is_header(layout.headings, schema):
                continue
            if misfit_share(layout.headings, layout.first_rows, schema) > _MOST_MISFITS:
                continue
            if layout.first_rows and schema.name not in read_features("layouts"):  # Ours always have a header.
                continue
            if layout.first_rows and not _has_own_word(layout, schema):
                alike.append(schema.name)
            else:
                found[schema.name] = set(schema.columns) - set(absent_columns(_names(layout, schema), schema))
    # Schemas share columns, so one that explains only some of what another explains is not meant.
    best = [name for name, columns in found.items() if not any(columns < other for other in found.values())]
    best = [name for name in best if len(found[name]) == len(load_schema(name).columns)] or best
    if len(best) == 1:
        return best[0]
    if best or alike:
        raise InputError(f"it could be {' or '.join(best or alike)}, but does not show it for certain; add --schema")
    raise InputError(f"found no table of {', '.join(MODEL_SCHEMAS)}; with --schema, the error says what it lacks")


def _names(layout: Layout, schema: Schema) -> list[str]:
    return column_names(layout.headings, schema)


def _has_own_word(layout: Layout, schema: Schema) -> bool:
    """Numbers alone could be any table that is as wide."""
    label = load_layouts(schema.name).label
    known = {name: column.vocabulary for name, column in schema.columns.items()}
    known[label.column] = (label.normal, label.attack, label.unsure or label.normal)
    words = {(name, column_name(word)) for name, words in known.items() for word in words}
    seen = (pair for row in layout.first_rows for pair in zip(layout.headings, map(column_name, row), strict=False))
    return any(not word.isdigit() and (name, word.rstrip(".")) in words for name, word in seen)


def columns_to_learn(paths: Sequence[Path], schema: Schema) -> Schema:
    """`schema`, less the columns that the tables lack because they are one of its narrower published forms."""
    layouts = load_layouts(schema.name)
    for path in paths:
        with reading(path):
            layout = _read_start(path).layout(load_schema(schema.name))
            absent = absent_columns(_names(layout, schema), schema)
            if len(absent) > layouts.most_absent or not set(absent) <= set(layouts.optional):
                raise lacks(absent, schema)
        if absent:
            log.warning("%s lacks %s; the model does without", path, listed(absent, layouts.most_absent))
            schema = schema.with_only([name for name in schema.columns if name not in absent])
    return schema
