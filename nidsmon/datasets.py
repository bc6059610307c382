"""The published tables: where they come from, on what terms, and the user's copies of those that can be fetched."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import platformdirs

from nidsmon.errors import InputError, NidsmonError

MIRROR_VARIABLE = "NIDSMON_MIRROR"
_CHUNK_BYTES = 1 << 16
_TIMEOUT_SECONDS = 30

Use = Literal["training", "testing"]
Progress = Callable[[str, float], None]  # A file's name, and the share of it that has arrived.


@dataclass(frozen=True)
class File:
    name: str
    size: int
    sha256: str
    use: Use | None = None


@dataclass(frozen=True)
class Dataset:
    name: str  # Also that of its schema.
    summary: str
    source: str
    terms: str
    citation: str
    address: str = ""  # Of the folder that holds `files`. Without any, it is a manual download.
    files: Sequence[File] = ()

    @property
    def folder(self) -> Path:
        return platformdirs.user_data_path("nidsmon") / "datasets" / self.name

    @property
    def is_fetched(self) -> bool:
        return bool(self.files) and all((self.folder / file.name).is_file() for file in self.files)

    def manual_download(self) -> InputError:
        return InputError(f"{self.name} is a manual download: get it from {self.source}, and give `train` the files")


_SEE_SOURCE = "See the source"
_CATALOGUE = (
    Dataset(
        "nsl-kdd",
        "Connections in a simulated network: KDD99 without its repeated rows",
        "https://www.unb.ca/cic/datasets/nsl.html",
        "May be redistributed with a citation",
        "Tavallaee, Bagheri, Lu and Ghorbani, CISDA 2009",
        "https://raw.githubusercontent.com/defcom17/NSL_KDD/27bbbdf5c5cccf9970b8b6037a0f19dc09c5a0a9",
        (
            File(
                "KDDTrain+.txt",
                19_109_424,
                "1b86d2f957b33082081bba410fe129b475efebcc13c9014c3f447c8271aadf95",
                "training",
            ),
            File(
                "KDDTest+.txt", 3_441_513, "fa46b0935342616aa83b7c2578db355b6a7aaabbc492248172c7a1e8b7ab8f84", "testing"
            ),
            File(
                "KDDTrain+_20Percent.txt", 3_822_033, "7ea86479faab5ca2190b7f18b4982fb058ce5bf2b46e0e1017d0d9ef90f9c16e"
            ),
            File("KDDTest-21.txt", 1_814_092, "746993ac9e25868827cacf09eab450050a2a1056e1ce48a1ad39f5dc801d531d"),
        ),
    ),
    Dataset(
        "unsw-nb15",
        "Argus flows from a traffic generator's test bed",
        "https://research.unsw.edu.au/projects/unsw-nb15-dataset",
        "Free for academic research only",
        "Moustafa and Slay, MilCIS 2015",
    ),
    Dataset(
        "kyoto",
        "Kyoto 2006+: connections of honeypots, and of mail and DNS servers",
        "http://www.takakura.com/Kyoto_data/",
        _SEE_SOURCE,
        "Song et al., BADGERS 2011",
    ),
    Dataset(
        "trabid",
        "Packets in a test bed, with counters for their hosts and services",
        "https://secplab.ppgia.pucpr.br/?q=trabid",
        _SEE_SOURCE,
        "Viegas, Santin and Oliveira, Computer Networks 127, 2017",
    ),
    Dataset(
        "mawilab",
        "Packets on a backbone link, labelled by a combination of anomaly detectors",
        "http://www.fukuda-lab.org/mawilab/ (labels) and http://mawi.wide.ad.jp/mawi/ (captures)",
        _SEE_SOURCE,
        "Fontugne, Borgnat, Abry and Fukuda, CoNEXT 2010",
    ),
)
DATASETS = {dataset.name: dataset for dataset in _CATALOGUE}


def table_path(table: Path, use: Use) -> Path:
    """`table`, or else the fetched file that it stands for if it is a dataset's name and no file's."""
    dataset = DATASETS.get(str(table))
    if dataset is None or table.is_file():
        return table
    if not dataset.files:
        raise dataset.manual_download()
    path = next(dataset.folder / file.name for file in dataset.files if file.use == use)
    if not path.is_file():
        raise InputError(f"{dataset.name} has not been fetched; run `nidsmon datasets fetch {dataset.name}`")
    return path


def fetch(name: str, mirror: str | None = None, progress: Progress | None = None) -> Path:
    """Download the files that are missing or damaged, and return their folder. Each appears whole or not at all."""
    if name not in DATASETS:
        raise InputError(f"the dataset must be one of {', '.join(DATASETS)}, not {name!r}")
    dataset = DATASETS[name]
    if not dataset.files:
        raise dataset.manual_download()
    address = mirror or os.environ.get(MIRROR_VARIABLE) or dataset.address
    if not address.lower().startswith(("http://", "https://")):
        raise InputError(f"the mirror must be an http:// or https:// address, not {address!r}")
    dataset.folder.mkdir(parents=True, exist_ok=True)
    for file in dataset.files:
        _download(f"{address.rstrip('/')}/{quote(file.name)}", file, dataset.folder, progress)
    return dataset.folder


class _Bar:
    """What pooch expects of a progress bar. The server's total may be that of a compressed form, so it is unused."""

    def __init__(self, file: File, progress: Progress) -> None:
        self._file, self._progress, self._received = file, progress, 0

    def update(self, count: int) -> None:
        self._received += count
        self._progress(self._file.name, min(self._received / self._file.size, 1))

    def reset(self) -> None:
        pass

    close = reset


def _download(url: str, file: File, folder: Path, progress: Progress | None) -> None:
    import pooch
    import requests

    pooch.get_logger().setLevel(logging.WARNING)
    bar = _Bar(file, progress) if progress else False
    downloader = pooch.HTTPDownloader(bar, _CHUNK_BYTES, timeout=_TIMEOUT_SECONDS)
    try:
        pooch.retrieve(url, f"sha256:{file.sha256}", file.name, folder, downloader=downloader)
    except requests.RequestException as error:
        raise NidsmonError(f"cannot download {url}: {_first_cause(error)}") from error
    except ValueError as error:
        raise NidsmonError(f"{url} is not the published file: its SHA-256 differs. It was not kept") from error


def _first_cause(error: BaseException) -> str:
    """Each layer of the HTTP stack wraps the failure in more text."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error).partition(" for url")[0]
