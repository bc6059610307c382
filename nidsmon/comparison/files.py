"""Finds the published tables by their usual names."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from nidsmon.datasets import DATASETS
from nidsmon.errors import InputError
from nidsmon.training.fit import describe_source

_ENDINGS = (
    ".txt",
    ".csv",
    ".parquet",
    ".jsonl",
    ".arff",
)  # By preference: NSL-KDD's ARFF files do not name the attacks.


class Catalogue:
    """The tables in some folders and below, and in those of fetched datasets. Of two copies, the first counts."""

    def __init__(self, folders: Sequence[Path]) -> None:
        for folder in folders:
            if not folder.is_dir():
                raise InputError(f"{folder} is not a folder; give the one that holds the tables")
        self.sha256 = cache(lambda path: describe_source(path)["sha256"])
        self._paths: dict[str, Path] = {}
        for folder in [*folders, *(dataset.folder for dataset in DATASETS.values())]:
            tables = [path for path in folder.rglob("*") if _plain(path).suffix in _ENDINGS and path.is_file()]
            for path in sorted(tables, key=lambda path: (_ENDINGS.index(_plain(path).suffix), path)):
                self._paths.setdefault(_plain(path).stem, path)

    def find(self, patterns: Sequence[str]) -> list[Path]:
        """A pattern is a file's name without its endings, and may have wildcards. Case is ignored."""
        names = sorted(self._paths)
        return [self._paths[name] for pattern in patterns for name in names if fnmatchcase(name, pattern.lower())]


def _plain(path: Path) -> Path:
    return Path(path.name.lower().removesuffix(".gz"))
