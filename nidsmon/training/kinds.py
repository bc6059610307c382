"""The kinds of attack that a table names, such as neptune, and their families, such as DoS."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nidsmon.schemas.columns import Schema, read_features
from nidsmon.schemas.layouts import load_layouts
from nidsmon.schemas.table_labels import LabelColumn
from nidsmon.schemas.table_values import as_numbers, keywords
from nidsmon.schemas.text_layout import column_names

Names = NDArray[np.object_]  # One for each row. Rows of one kind share a string.

NORMAL = "normal"
UNNAMED = "attack"  # The kind and the family of an attack that the table gives no name or no known family.


def row_kinds(table: pa.Table, schema: Schema, labels: LabelColumn | None, is_attack: pa.Array) -> Names:
    kinds = np.full(len(table), NORMAL, object)
    if labels:
        label = load_layouts(schema.name).label
        headings = dict(zip(column_names(table.column_names, schema), table.column_names, strict=True))
        words, places = keywords(table[headings.get(label.kinds or "", labels.heading)])
        is_name = pc.and_not(as_numbers(words).is_null(), pc.is_in(words, pa.array([label.attack, NORMAL])))
        names = np.array([*pc.if_else(is_name, words, None).fill_null(UNNAMED).to_pylist(), UNNAMED], object)
        attacks = np.asarray(is_attack.fill_null(False), bool)
        kinds[attacks] = names[places.fill_null(len(words)).to_numpy()[attacks]]
    return kinds


@cache
def family_names(schema: str) -> tuple[str, ...]:
    """Empty for a table that names no attacks."""
    return tuple(read_features("families").get(schema, ()))


def families(kinds: Names, schema: str) -> Names:
    """Each row's family: one of `family_names`, `NORMAL` or `UNNAMED`."""
    family_of = {NORMAL: NORMAL}
    for family, members in read_features("families").get(schema, {}).items():
        family_of |= dict.fromkeys([family.lower(), *members], family)
    encoded = pa.array(kinds, pa.string()).dictionary_encode()
    names = np.array([family_of.get(kind, UNNAMED) for kind in encoded.dictionary.to_pylist()], object)
    return names[encoded.indices.to_numpy()]
