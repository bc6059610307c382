"""A table's values, however they are spelt, as numbers and as categories spelt the schema's way."""

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from nidsmon.errors import InputError
from nidsmon.schemas.columns import Column

_MISSING = ("", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_NUMBER = r"^[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity)$"
_HEXADECIMAL = r"^0x[\da-f]{1,15}$"
_MAYBE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def column_values(values: pa.ChunkedArray, column: Column, rows_before: int) -> pa.ChunkedArray:
    """Null where a value is missing."""
    if column.is_written_as_number:
        numbers = _numbers(values, column, rows_before)
        if column.type != "category":
            return numbers
        values = numbers
    vocabulary = pa.array(column.vocabulary, pa.string())
    words, places = keywords(values, column.vocabulary)
    return pc.coalesce(vocabulary.take(pc.index_in(words, pc.utf8_lower(vocabulary))), words).take(places)


def keywords(values: pa.ChunkedArray, vocabulary: Sequence[str] = ()) -> tuple[pa.Array, pa.Array]:
    """The distinct values, in lower case, and each row's place among them. Few are distinct, so this saves work."""
    encoded = values.combine_chunks().dictionary_encode()
    words = _words(pc.utf8_normalize(encoded.dictionary.cast(pa.string()), "NFKC"), vocabulary)
    return pc.utf8_rtrim(words, "."), encoded.indices  # KDD99's labels end in a dot.


def as_numbers(words: pa.Array) -> pa.Array:
    """Null for a word that is no number."""
    decimal = pc.if_else(pc.match_substring_regex(words, _NUMBER), pc.replace_substring(words, ",", "."), None)
    hexadecimal = pc.if_else(pc.match_substring_regex(words, _HEXADECIMAL), words, None)
    return pc.coalesce(decimal.cast(pa.float64()), hexadecimal.cast(pa.int64()).cast(pa.float64(), safe=False))


def _words(values: pa.Array, vocabulary: Sequence[str] = ()) -> pa.Array:
    words = pc.replace_substring_regex(values, r"^b'(.*)'$", r"\1")  # ARFF, read by SciPy and saved by pandas.
    words = pc.utf8_lower(pc.utf8_trim(pc.replace_substring(words, "\N{MINUS SIGN}", "-"), " \0\t\xa0'\""))
    missing = [word for word in _MISSING if word not in vocabulary]  # One of UNSW-NB15's services is "-".
    return pc.if_else(pc.is_in(words, pa.array(missing)), None, words)


def _numbers(values: pa.ChunkedArray, column: Column, rows_before: int) -> pa.ChunkedArray:
    if pa.types.is_string(values.type):
        with suppress(pa.ArrowInvalid):  # Most columns are spelt plainly.
            values = (values.cast(pa.int64()) if column.is_whole else values).cast(pa.float64(), safe=False)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return pc.if_else(pc.is_nan(values), None, values)
    encoded = values.cast(pa.string()).combine_chunks().dictionary_encode()
    words = _words(encoded.dictionary)

    def refuse(is_wrong: pa.Array, fault: str) -> None:
        if is_wrong.true_count:
            row = pc.index(is_wrong.take(encoded.indices), True).as_py()
            raise InputError(f"row {rows_before + row + 1}: {column.name} is {encoded[row].as_py()[:40]!r}, {fault}")

    for word, digit in (("true", "1"), ("false", "0")):
        words = pc.if_else(pc.equal(words, word), digit, words)
    numbers = as_numbers(words)
    refuse(pc.and_(words.is_valid(), numbers.is_null()), "which is not a number")
    refuse(_is_ambiguous(words, column), "which is ambiguous; remove thousands separators")
    return pa.chunked_array([numbers.take(encoded.indices)])


def _is_ambiguous(words: pa.Array, column: Column) -> pa.Array:
    """1,234 and 1.234 are fractions only if the column's other values show that mark to be its decimal one."""
    is_grouped = pc.match_substring_regex(words, _MAYBE_THOUSANDS)
    others = words.filter(pc.invert(is_grouped))
    shown = [mark for mark in ".," if pc.match_substring(others, mark).true_count]
    decimal_marks = shown or ([] if column.is_whole else ["."])
    return pc.and_not(is_grouped, pc.match_substring(words, decimal_marks[0])) if decimal_marks else is_grouped
