"""A module per table: flows to its records, and reading its published files."""

from importlib import import_module
from typing import TYPE_CHECKING

from nidsmon.errors import InputError

if TYPE_CHECKING:
    from nidsmon.schemas.extractor import Extractor

MODEL_SCHEMAS = ("nsl-kdd", "unsw-nb15", "kyoto", "trabid", "mawilab", "behavior")  # A model can be trained on these.
SCHEMAS = ("flow", *MODEL_SCHEMAS)


def check_schema(name: str, known: tuple[str, ...] = SCHEMAS) -> str:
    if name not in known:
        raise InputError(f"the schema must be {' or '.join(known)}, not {name!r}")
    return name


def new_extractor(name: str) -> "Extractor":
    return import_module(f"{__name__}.{check_schema(name).replace('-', '_')}").SchemaExtractor()
