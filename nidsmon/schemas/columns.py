"""The column definitions in `features/`."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Literal


@dataclass(frozen=True)
class Column:
    name: str
    type: Literal["count", "flag", "rate", "real", "category", "text"]
    meaning: str
    unit: str = ""
    from_packets: Literal["exact", "approximate", "unavailable"] = "exact"
    vocabulary: Sequence[str] = ()

    @property
    def is_whole(self) -> bool:
        return self.type in ("count", "flag")


@dataclass(frozen=True)
class Schema:
    name: str
    columns: dict[str, Column]
    trailing: Sequence[str] = ()


@cache
def load_schema(name: str) -> Schema:
    definition = tomllib.loads(resources.files("nidsmon.features").joinpath(f"{name}.toml").read_text("utf-8"))
    columns = {name: Column(name, **fields) for name, fields in definition.pop("columns").items()}
    return Schema(name, columns, **definition)
