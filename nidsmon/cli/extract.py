"""`nidsmon extract`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import nidsmon
from nidsmon.cli.each import Cluster, Each, Workers, refuse_given, run_each
from nidsmon.cli.options import Captures, Filter, Force, Summary, option
from nidsmon.cli.process import skip_probes
from nidsmon.cli.terminal import say, showing_progress, stopping_on_signal
from nidsmon.schemas import SCHEMAS
from nidsmon.wording import counted, packets_in_words


def extract(
    captures: Captures,
    output: Annotated[
        Path,
        option(
            "-o",
            "--output",
            metavar="FILE",
            help="A .csv, .parquet or .jsonl file; - for CSV on standard output. With --each, a folder.",
        ),
    ],
    bpf: Filter = None,
    schema: Annotated[str, option("--schema", metavar="|".join(SCHEMAS), help="The table's columns.")] = "flow",
    addresses: Annotated[bool, Option("--addresses", help="Add each record's addresses, ports and times.")] = False,
    native: Annotated[
        bool, Option("--native", help="Write the table's published layout, to a .txt, .csv or .arff file.")
    ] = False,
    labels: Annotated[
        Path | None,
        option("--labels", metavar="FILE", help="A CSV of hosts and times, or MAWILab's label file."),
    ] = None,
    summary: Summary = None,
    force: Force = False,
    each: Each = False,
    format: Annotated[
        str | None, option("--format", metavar="ENDING", help="With --each: parquet (the default), csv or jsonl.")
    ] = None,
    cluster: Cluster = None,
    workers: Workers = None,
) -> None:
    """Turn captures into a table of flows or benchmark records."""
    form: dict[str, Any] = {"addresses": addresses, "native": native, "labels": labels}
    jobs: dict[str, Any] = {"format": format, "cluster": cluster, "workers": workers}
    if each:
        archive = nidsmon.extract_each(captures, output, schema, bpf, **form, **jobs, summary=summary, force=force)
        return run_each(archive, summary)
    refuse_given("needs --each", **jobs)
    skip_probes()
    extraction = nidsmon.Extraction(captures, schema, bpf, **form)
    with stopping_on_signal(extraction.source.stop), showing_progress(extraction.source):
        extraction.write(output, summary, force)
    counts = extraction.summary()
    say(f"{packets_in_words(counts)}; wrote {counted(counts['records'], 'row')} to {output}")
    if labels:
        say(_labels_in_words(counts["labels"]))


def _labels_in_words(counts: dict[str, int]) -> str:
    unsure = f", {counts['unsure']:,} unsure" if counts["unsure"] else ""
    unused = f"; {counted(counts['unused_lines'], 'line')} labelled no row" if counts["unused_lines"] else ""
    return f"labels: {counts['attack']:,} attack, {counts['normal']:,} normal{unsure}{unused}"
