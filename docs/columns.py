"""Writes `columns.md` beside this file, from the definitions in `features/`.

python -m docs.columns
"""

from collections import Counter
from pathlib import Path

from nidsmon.schemas import SCHEMAS
from nidsmon.schemas.columns import Column, Schema, load_schema

PAGE = Path(__file__).with_suffix(".md")
MARKS = ("exact", "approximate", "unavailable")
INTRODUCTION = """\
# Columns

Every column of every schema, in its table's order. [Extracting](extract.md) tells how to get them from a capture.
`python -m docs.columns` writes this page from `features/`.

| Mark | Meaning |
|---|---|
| exact | Packets supply the column as the table defines it |
| approximate | The table's rule is not published, or cannot be followed exactly; nidsmon uses a close one |
| unavailable | Packets cannot supply it. It is extracted as 0 |
| test bed | In the published table it describes the test bed more than the traffic |
"""
LIMITS = """\
A value up to the allowance is ordinary on any network. Above it, a value may lie the tolerance away from its
reconstruction for one unit of error.
"""


def page() -> str:
    schemas = [load_schema(name) for name in SCHEMAS]
    overview = _table(["Schema", "Columns", *map(str.capitalize, MARKS), "Test bed"], list(map(_totals, schemas)))
    return "\n".join([INTRODUCTION, overview, *map(_section, schemas)])


def _totals(schema: Schema) -> list[str]:
    columns = schema.columns.values()
    marks = Counter[str](column.from_packets for column in columns)
    counts = [len(columns), *(marks[mark] for mark in MARKS), sum(column.test_bed for column in columns)]
    return [f"[`{schema.name}`](#{schema.name})", *map(str, counts)]


def _section(schema: Schema) -> str:
    rows = [_cells(column) for column in schema.columns.values()]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    table = _table(headings, [[row[heading] for heading in headings] for row in rows])
    return "\n".join([f"## {schema.name}\n", *([LIMITS] if "Tolerance" in headings else []), table])


def _cells(column: Column) -> dict[str, str]:
    return {
        "Column": f"`{column.name}`",
        "Meaning": column.meaning,
        "Unit": column.unit or {"flag": "0 or 1", "rate": "0 to 1"}.get(column.type, ""),
        "From packets": column.from_packets + (", test bed" if column.test_bed else ""),
        "Allowance": f"{column.allowance:,.10g}" if column.tolerance else "",
        "Tolerance": f"{column.tolerance:,.10g}" if column.tolerance else "",
        "Note": column.note,
    }


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (headings, *rows)]
    return f"| {lines[0]} |\n{'|---' * len(headings)}|\n" + "".join(f"| {line} |\n" for line in lines[1:])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
