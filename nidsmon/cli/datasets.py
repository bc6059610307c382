"""`nidsmon datasets` and `datasets fetch`."""

from typing import Annotated

import typer

from nidsmon import datasets
from nidsmon.cli.listings import show_table
from nidsmon.cli.options import option
from nidsmon.cli.terminal import progress_bar, show

app = typer.Typer(name="datasets", rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def listing(context: typer.Context) -> None:
    """List the published tables, with their sources, terms and citations."""
    if context.invoked_subcommand:
        return
    rows = []
    for dataset in datasets.DATASETS.values():
        absent = f"Run `nidsmon datasets fetch {dataset.name}`" if dataset.files else "A manual download"
        files = f"Fetched, in {dataset.folder}" if dataset.is_fetched else absent
        facts = {"source": dataset.source, "terms": dataset.terms, "citation": dataset.citation, "files": files}
        rows += [[dataset.name, dataset.summary], *([f"  {name}", fact] for name, fact in facts.items()), ["", ""]]
    show_table(rows[:-1])


@app.command()
def fetch(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Such as nsl-kdd.")],
    mirror: Annotated[
        str | None,
        option("--mirror", metavar="URL", help=f"A folder with the same files. Or set {datasets.MIRROR_VARIABLE}."),
    ] = None,
) -> None:
    """Download a table into your data folder, and check its SHA-256."""
    with progress_bar() as bar:
        task = bar.add_task("Fetching", total=None)
        folder = datasets.fetch(
            name, mirror, lambda file, share: bar.update(task, description=file, completed=share, total=1)
        )
    dataset = datasets.DATASETS[name]
    show(f"{name} is in {folder}, and its checksums match. Next: nidsmon train {name}")
    show(f"{dataset.terms}: {dataset.citation}.")
