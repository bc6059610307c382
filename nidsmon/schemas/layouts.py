"""The published forms of each table, from `features/layouts.toml`, which explains the fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from nidsmon.schemas.columns import load_schema, read_features

_ALL_COLUMNS = "*"


@dataclass(frozen=True)
class Label:
    column: str = "label"
    normal: str = "normal"
    attack: str = "attack"
    other_attacks: Sequence[str] = ()
    unsure: str | None = None
    kinds: str | None = None


@dataclass(frozen=True)
class Form:
    name: str
    fields: Sequence[str]  # The schema's columns go by the schema's names.
    fewest: int
    separator: str = ","
    header: bool = False
    arff: bool = False
    ragged: bool = False


@dataclass(frozen=True)
class Layouts:
    forms: Sequence[Form]
    label: Label = Label()
    aliases: Mapping[str, str] = field(default_factory=dict)
    optional: Sequence[str] = ()
    most_absent: int = 0

    @property
    def native(self) -> Form:
        return self.forms[0]


@cache
def load_layouts(schema: str) -> Layouts:
    """A schema that is no published table has one form: its columns, under a header."""
    columns = list(load_schema(schema).columns)
    table = read_features("layouts").get(schema)
    if table is None:
        return Layouts([Form("own", columns, len(columns), header=True)])

    def spelt_out(names: Sequence[str]) -> list[str]:
        return [name for entry in names for name in (columns if entry == _ALL_COLUMNS else [entry])]

    forms = []
    for form in table["forms"]:
        fields = spelt_out(form["fields"])
        forms.append(Form(**{"fewest": len(fields), **form, "fields": fields}))
    optional = spelt_out(table.get("optional", ()))
    most_absent = table.get("most_absent", len(optional))
    return Layouts(forms, Label(**table["label"]), table.get("aliases", {}), optional, most_absent)
