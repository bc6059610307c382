"""Which column of a table says what is an attack, and what its values mean."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from nidsmon.errors import InputError
from nidsmon.schemas.columns import Schema, load_schema
from nidsmon.schemas.layouts import Label, load_layouts
from nidsmon.schemas.table_values import as_numbers, keywords
from nidsmon.schemas.text_layout import column_names

_NAMES = ("label", "labels", "class", "attack", "attack_type", "outcome", "target")
_NORMAL_WORDS = pa.array(["normal", "benign", "false", "no"])
_BINARY = Label(normal="0", attack="1")


@dataclass(frozen=True)
class LabelColumn:
    heading: str
    codes: Label = _BINARY  # What numbers mean in it.
    unsure: str | None = None
    blank_is_normal: bool = False

    def attacks(self, table: pa.Table) -> pa.Array:
        """True for an attack; null where the label is missing or unsure."""
        words, places = keywords(table[self.heading])
        numbers = as_numbers(words)
        normal, *attacks = map(float, (self.codes.normal, self.codes.attack, *self.codes.other_attacks))
        if len(codes := words.filter(pc.and_not(numbers.is_valid(), pc.is_in(numbers, pa.array([normal, *attacks]))))):
            raise InputError(
                f"the column {self.heading} holds {codes[0]}, so it is unclear which rows are normal; "
                f"label them {self.codes.normal} for normal and {self.codes.attack} for attack, or by name"
            )
        is_attack = pc.coalesce(pc.not_equal(numbers, normal), pc.invert(pc.is_in(words, _NORMAL_WORDS)))
        is_attack = pc.if_else(pc.equal(words, self.unsure or ""), None, is_attack).take(places)
        return is_attack.fill_null(False) if self.blank_is_normal else is_attack

    def unsure_rows(self, table: pa.Table) -> int:
        return _rows_with(table[self.heading], self.unsure) if self.unsure else 0


def find_labels(table: pa.Table, schema: Schema) -> LabelColumn | None:
    label, features = load_layouts(schema.name).label, load_schema(schema.name).columns
    fields = zip(column_names(table.column_names, schema), table.schema, strict=True)
    others = {name: field.name for name, field in fields if name not in features and not pa.types.is_nested(field.type)}
    named = [
        _label_column(name, others[name], label) for name in dict.fromkeys([label.column, *_NAMES]) if name in others
    ]
    unclear = None
    for column in named:
        try:
            attacks = column.attacks(table)
        except InputError as error:
            unclear = unclear or error
            continue
        if attacks.null_count and not attacks.false_count:  # Under a misaligned header, it may be some other column.
            if by_values := _by_values(table, others, label):
                return by_values
            if not attacks.true_count and not column.unsure_rows(table):
                continue
        return column
    if by_values := _by_values(table, others, label):
        return by_values
    if label.kinds in others and LabelColumn(others[label.kinds]).attacks(table).true_count:
        return LabelColumn(others[label.kinds], blank_is_normal=True)
    if unclear:
        raise unclear
    return None


def _label_column(name: str, heading: str, label: Label) -> LabelColumn:
    """The table's own codes hold, except in a column whose name says what 1 means."""
    has_own_codes = label.normal.isdigit() and not name.startswith("attack")
    return LabelColumn(heading, label if has_own_codes else _BINARY, label.unsure)


def _by_values(table: pa.Table, others: dict[str, str], label: Label) -> LabelColumn | None:
    found = (
        _label_column(name, heading, label) for name, heading in others.items() if _mentions_normal(table[heading])
    )
    return next(found, None)


def _mentions_normal(values: pa.ChunkedArray) -> bool:
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    return (pa.types.is_string(kind) or pa.types.is_large_string(kind)) and _rows_with(values, "normal") > 0


def _rows_with(values: pa.ChunkedArray, word: str) -> int:
    words, places = keywords(values)
    return pc.equal(words, word).take(places).true_count
