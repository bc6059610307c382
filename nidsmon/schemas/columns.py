"""The column definitions in `features/`."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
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
    trailing: Sequence[str] = ()

    @property
    def extracted(self) -> list[Column]:
        return [column for column in self.columns.values() if column.from_packets != "unavailable"]


def read_features(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files("nidsmon.features").joinpath(f"{name}.toml").read_text("utf-8"))


@cache
def load_schema(name: str) -> Schema:
    definition = read_features(name)
    columns = {name: Column(name, **fields) for name, fields in definition.pop("columns").items()}
    if base := definition.pop("extends", None):
        columns = {column.name: column for column in load_schema(base).extracted} | columns
    return Schema(name, columns, **definition)
