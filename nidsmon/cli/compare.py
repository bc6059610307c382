"""`nidsmon compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import nidsmon
from nidsmon.cli.listings import show_table
from nidsmon.cli.options import Device, Force, option
from nidsmon.cli.terminal import progress_bar, say, show
from nidsmon.errors import NidsmonError
from nidsmon.wording import counted

_MODELS = "Such as svm, cnvae:paper or 'cnn-*'; repeat it or use commas. By default, all."
_PROTOCOLS = "Such as nsl-kdd-thesis or 'mawilab-*'; repeat it or use commas. By default, all."


def compare(
    folders: Annotated[
        list[Path] | None,
        Argument(metavar="FOLDER...", help="Searched for the published tables, before the fetched datasets."),
    ] = None,
    output: Annotated[
        Path, option("-o", "--output", metavar="DIR", help="For the page, the table and the finished runs.")
    ] = Path("results"),
    models: Annotated[list[str] | None, option("--model", metavar="NAME", help=_MODELS)] = None,
    protocols: Annotated[list[str] | None, option("--protocol", metavar="NAME", help=_PROTOCOLS)] = None,
    seeds: Annotated[int, option("--seeds", metavar="N", help="Run seeds 0 to N-1.")] = 3,
    epochs: Annotated[int | None, option("--epochs", metavar="N", help="Instead of each recipe's.")] = None,
    device: Device = "auto",
    report_only: Annotated[bool, Option("--report-only", help="Train nothing; report the finished runs.")] = False,
    force: Force = False,
) -> None:
    """Run the papers' experiments, and print our figures beside theirs. Run it again to resume."""
    from nidsmon.comparison.summary import LEGEND, figure_table

    with progress_bar() as bar:
        task = bar.add_task("Finding the tables", total=None)

        def advance(training: str, done: float, trainings: int) -> None:
            bar.update(task, description=training, completed=done, total=trainings)

        comparison = nidsmon.compare(
            folders or (), output, models or (), protocols or (), seeds, epochs, device, not report_only, force, advance
        )
    for section in comparison.sections:
        show(f"{section.title} ({section.name})")
        show_table(figure_table(section, section.figures))
        show("")
    show(LEGEND)
    say(f"Wrote {comparison.page}")
    if comparison.failures:
        raise NidsmonError(f"{counted(len(comparison.failures), 'training')} failed, first {comparison.failures[0]}")
