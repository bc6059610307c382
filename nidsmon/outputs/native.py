"""Writes a table as its publishers did: their separator, header and number formats, and no quotes."""

from functools import partial
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nidsmon.errors import InputError
from nidsmon.outputs.tables import Opener, defused, map_text
from nidsmon.schemas.columns import Column, Schema
from nidsmon.schemas.layouts import Form, load_layouts
from nidsmon.storage import STANDARD_OUTPUT

_RATE_DECIMALS, _REAL_DECIMALS = 2, 6
_DECIMALS = {("study", "durat"): 1, ("flows", "durat"): 3}  # By form and column.
_WITHOUT_TRAILING_ZEROS = ("unsw-nb15",)
_ALSO_AS_ARFF = ("nsl-kdd",)
_BREAKS_A_LINE = r'[,"\x00-\x1f]'
_ARFF_MISSING = "?"


def native_format(path: Path, schema: Schema, form: Form) -> Opener:
    endings = [".arff"] if form.arff else [".csv", ".txt"] if form.separator == "," else [".txt"]
    endings += [".arff"] if schema.name in _ALSO_AS_ARFF else []
    ending = endings[0] if path == STANDARD_OUTPUT else path.suffix.lower()
    if ending not in endings:
        raise InputError(f"{schema.name}'s native layout does not fit {path}: end its name in {' or '.join(endings)}")
    return partial(_Arff if ending == ".arff" else _Text, schema, form)


class _Text:
    def __init__(self, schema: Schema, form: Form, stream: BinaryIO) -> None:
        self._schema, self._form, self._stream = schema, form, stream
        self._options = pyarrow.csv.WriteOptions(include_header=False, delimiter=form.separator, quoting_style="none")
        stream.write("".join(f"{line}\n" for line in self._heading()).encode())

    def write(self, table: pa.Table) -> None:
        pyarrow.csv.write_csv(pa.table(self._spelt(table)), self._stream, self._options)

    def close(self) -> None:
        pass

    def _heading(self) -> list[str]:
        return [self._form.separator.join(self._form.fields)] if self._form.header else []

    def _spelt(self, table: pa.Table) -> dict[str, pa.Array]:
        columns = {}
        for name, values in zip(table.column_names, table.columns, strict=True):
            if pa.types.is_floating(values.type):
                values = self._decimals(values, self._schema.columns[name])
            elif pa.types.is_dictionary(values.type) and name not in self._schema.columns:  # From a label file.
                values = map_text(values, lambda words: defused(pc.replace_substring_regex(words, _BREAKS_A_LINE, "_")))
            columns[name] = values
        if self._form.name == "raw":  # It leaves a normal row's category empty.
            categories = columns["attack_cat"].cast(pa.string())
            columns["attack_cat"] = pc.if_else(pc.equal(categories, "Normal"), "", categories)
        return columns

    def _decimals(self, values: pa.ChunkedArray, column: Column) -> pa.ChunkedArray:
        usual = _RATE_DECIMALS if column.type == "rate" else _REAL_DECIMALS
        text = values.cast(pa.decimal128(38, _DECIMALS.get((self._form.name, column.name), usual))).cast(pa.string())
        return pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".") if self._schema.name in _WITHOUT_TRAILING_ZEROS else text


class _Arff(_Text):
    """The schema's columns, and a class that is normal or not."""

    def _heading(self) -> list[str]:
        label = load_layouts(self._schema.name).label
        attributes = [f"@attribute {name} {_arff_type(column)}" for name, column in self._schema.columns.items()]
        classes = f"@attribute class {{{label.normal},{label.attack}}}"
        return [f"@relation {self._schema.name}", *attributes, classes, "@data"]

    def _spelt(self, table: pa.Table) -> dict[str, pa.Array]:
        label = load_layouts(self._schema.name).label
        classes = pc.if_else(pc.equal(table[label.column].cast(pa.string()), label.normal), label.normal, label.attack)
        return super()._spelt(table.select(list(self._schema.columns))) | {"class": classes.fill_null(_ARFF_MISSING)}


def _arff_type(column: Column) -> str:
    return f"{{{','.join(column.vocabulary)}}}" if column.type == "category" else "numeric"
