"""A module per table: flows to its records, and reading its published files."""

from importlib import import_module
from typing import TYPE_CHECKING

from nidsmon.errors import InputError

if TYPE_CHECKING:
    from nidsmon.schemas.extractor import Extractor

_MODULES = {"flow": "flow", "nsl-kdd": "nsl_kdd", "behavior": "behavior"}
SCHEMAS = tuple(_MODULES)
MODEL_SCHEMAS = ("nsl-kdd", "behavior")  # Those that a model can be trained on.


def check_schema(name: str, known: tuple[str, ...] = SCHEMAS) -> str:
    if name not in known:
        raise InputError(f"the schema must be {' or '.join(known)}, not {name!r}")
    return name


def new_extractor(name: str) -> "Extractor":
    return import_module(f"{__name__}.{_MODULES[check_schema(name)]}").SchemaExtractor()
