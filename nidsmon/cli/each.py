"""`--each`, which `extract` and `replay` share."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from nidsmon.cli.options import option
from nidsmon.cli.terminal import progress_bar, say, show
from nidsmon.errors import InputError
from nidsmon.storage import STANDARD_OUTPUT
from nidsmon.wording import counted, packets_in_words

if TYPE_CHECKING:
    from nidsmon.archives.archive import Archive

Each = Annotated[bool, Option("--each", help="Treat each capture on its own, with its outputs in the folder -o.")]
Cluster = Annotated[
    str | None, option("--cluster", metavar="ADDRESS", help="With --each: a Dask scheduler, not local processes.")
]
Workers = Annotated[int | None, option("--workers", metavar="N", help="With --each: how many local processes.")]


def refuse_given(reason: str, **options: object) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"--{given[0].replace('_', '-')} {reason}")


def run_each(archive: "Archive", summary: object) -> None:
    tell = say if summary == STANDARD_OUTPUT else show
    try:
        with progress_bar() as bar, closing(iter(archive)) as outcomes:
            task = bar.add_task(counted(len(archive.captures), "capture"), total=len(archive.captures))
            for outcome in outcomes:
                if outcome.error:
                    say(f"failed: {outcome.about(str(outcome.error))}")
                elif not outcome.skipped:
                    tell(f"{outcome.capture}: {packets_in_words(outcome.summary)}; {_results(outcome.summary)}")
                bar.advance(task)
    except KeyboardInterrupt:
        say(f"Stopped with {_progress(archive.summary())}; the same command does the rest")
        raise
    totals = archive.summary()
    say(_progress(totals) + (f"; {_results(totals)} in {archive.folder}" if totals["finished"] else ""))
    if errors := [outcome.error for outcome in archive.outcomes if outcome.error]:
        raise Exit(2 if all(isinstance(error, InputError) for error in errors) else 1)


def _progress(totals: dict[str, Any]) -> str:
    earlier = f" ({totals['finished_earlier']:,} of them earlier)" if totals["finished_earlier"] else ""
    failed = f", {len(totals['failed']):,} failed" if totals["failed"] else ""
    return f"{totals['finished']:,} of {counted(totals['captures'], 'capture')} finished{earlier}{failed}"


def _results(counts: dict[str, Any]) -> str:
    return counted(counts["alerts"], "alert") if "alerts" in counts else counted(counts["records"], "row")
