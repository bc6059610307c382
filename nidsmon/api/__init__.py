"""The Python interface. The commands call these functions, and `nidsmon` exports them."""

import os
from collections.abc import Iterable
from pathlib import Path

from nidsmon.storage import StrPath

Paths = StrPath | Iterable[StrPath]


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def as_path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)
