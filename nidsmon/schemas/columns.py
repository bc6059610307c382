"""The column definitions in `features/`."""

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from typing import Any, Literal

from nidsmon.wording import quantity


@dataclass(frozen=True)
class Column:
    name: str
    type: Literal["count", "flag", "rate", "real", "category", "text"]
    meaning: str
    unit: str = ""
    from_packets: Literal["exact", "approximate", "unavailable"] = "exact"
    vocabulary: Sequence[str] = ()
    allowance: float = 0
    tolerance: float | None = None
    note: str = ""  # Why it is approximate, unavailable or a mark of the test bed.
    test_bed: bool = False  # Whether it only describes the test bed that a table was recorded on.

    @property
    def is_whole(self) -> bool:
        return self.type in ("count", "flag")

    @property
    def is_written_as_number(self) -> bool:
        """A category may be too, such as a protocol's number."""
        if self.type == "category":
            return bool(self.vocabulary) and all(word.isdigit() for word in self.vocabulary)
        return self.type != "text"

    @property
    def suits_the_wire(self) -> bool:
        return self.from_packets != "unavailable" and not self.test_bed

    def in_words(self, value: float | str | None) -> str:
        if value is None or isinstance(value, str):
            return value or "missing"
        if self.type == "flag":
            return "yes" if value else "no"
        return f"{value:.0%}" if self.type == "rate" else quantity(value, self.unit)


@dataclass(frozen=True)
class Schema:
    name: str
    columns: dict[str, Column]

    @property
    def extracted(self) -> list[Column]:
        return [column for column in self.columns.values() if column.from_packets != "unavailable"]

    def with_only(self, names: Iterable[str]) -> "Schema":
        return replace(self, columns={name: self.columns[name] for name in names})


def read_features(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files("nidsmon.features").joinpath(f"{name}.toml").read_text("utf-8"))


@cache
def load_schema(name: str) -> Schema:
    definition = read_features(name)
    columns = {name: Column(name, **fields) for name, fields in definition.pop("columns").items()}
    if base := definition.pop("extends", None):
        columns = {name: load_schema(base).columns[name] for name in definition.pop("inherits")} | columns
    return Schema(name, columns, **definition)
