"""Running the papers' experiments."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from nidsmon.api import Paths, as_paths
from nidsmon.comparison.field import choose_entrants, choose_protocols
from nidsmon.comparison.files import Catalogue
from nidsmon.comparison.page import write_page
from nidsmon.comparison.runs import Contest, Progress, Section
from nidsmon.comparison.store import Store
from nidsmon.comparison.summary import records
from nidsmon.errors import InputError
from nidsmon.scoring.devices import check_device
from nidsmon.storage import StrPath, check_outputs, has_content, replacing

_PAGE, _TABLE, _RUNS = "report.html", "results.csv", "nidsmon-runs"

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Comparison:
    sections: list[Section]
    missing: dict[str, list[str]]  # The protocols that could not run, and the files that they lack.
    failures: list[str]
    page: Path

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.sections)} protocols, in {self.page.parent}>"

    @property
    def results(self) -> pd.DataFrame:
        """A row for each protocol, model and seed."""
        return pd.DataFrame(records(self.sections))


def compare(
    folders: Paths = (),
    output: StrPath = "results",
    models: str | Sequence[str] = (),
    protocols: str | Sequence[str] = (),
    seeds: int = 3,
    epochs: int | None = None,
    device: str = "auto",
    train: bool = True,
    force: bool = False,
    progress: Progress | None = None,
) -> Comparison:
    """Run the models on the published tables in `folders` and among the fetched datasets, and report in `output`.

    Names may have wildcards, and none means all. What `output` already holds is not run again; without `train`,
    nothing is.
    """
    if seeds < 1:
        raise InputError("--seeds must be at least 1")
    output, catalogue = Path(output), Catalogue(as_paths(folders))
    entrants = choose_entrants(_names(models), epochs, check_device(device))
    chosen = choose_protocols(_names(protocols))
    missing = {protocol.name: lacking for protocol in chosen if (lacking := protocol.missing(catalogue))}
    if len(missing) == len(chosen):
        files = ", ".join(dict.fromkeys(name for lacking in missing.values() for name in lacking))
        raise InputError(f"found none of {files}; give their folder, or run `nidsmon datasets fetch nsl-kdd`")
    notes = [f"{name} is left out: found no table named {' or '.join(lacking)}" for name, lacking in missing.items()]
    for note in notes:
        log.warning("%s", note)
    _claim(output, force)
    present = [protocol for protocol in chosen if protocol.name not in missing]
    contest = Contest(catalogue, Store(output / _RUNS), present, entrants, seeds)
    failures = contest.run(progress) if train else []
    comparison = Comparison(contest.sections(), missing, failures, output / _PAGE)
    if not comparison.sections:
        raise InputError(failures[0] if failures else f"{output} holds no result for these tables and settings")
    with replacing(output / _TABLE) as stream:
        comparison.results.to_csv(stream, index=False)
    notes += [f"Failed: {failure}" for failure in failures]
    notes += [f"Every network trained for {epochs} epochs, not for its recipe's number"] if epochs else []
    write_page(comparison.page, "The papers' experiments", comparison.sections, [f"{note}." for note in notes])
    return comparison


def _names(names: str | Sequence[str]) -> list[str]:
    return [name.strip() for text in ([names] if isinstance(names, str) else names) for name in text.split(",")]


def _claim(output: Path, force: bool) -> None:
    """A comparison replaces only the page and table of an earlier one, which its runs can always give again."""
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file; give a folder for the results")
    check_outputs([output / _PAGE, output / _TABLE], [])
    for path in (output / _PAGE, output / _TABLE):
        if has_content(path) and not force and not (output / _RUNS).is_dir():
            raise InputError(f"{path} exists and is not from a comparison; add --force to replace it")
    try:
        (output / _RUNS).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {output}: {error.strerror}") from error
