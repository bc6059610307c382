"""`nidsmon extract`."""

from typing import Annotated

import nidsmon
from nidsmon.cli.options import Captures, Filter, Force, Summary, TableOutput, option
from nidsmon.cli.terminal import packets_in_words, say, showing_progress, stopping_on_signal
from nidsmon.schemas import SCHEMAS
from nidsmon.wording import counted


def extract(
    captures: Captures,
    output: TableOutput,
    bpf: Filter = None,
    schema: Annotated[str, option("--schema", metavar="|".join(SCHEMAS), help="The table's columns.")] = "flow",
    summary: Summary = None,
    force: Force = False,
) -> None:
    """Turn captures into a table of flows or benchmark records."""
    extraction = nidsmon.Extraction(captures, schema, bpf)
    with stopping_on_signal(extraction.source.stop), showing_progress(extraction.source):
        extraction.write(output, summary, force)
    counts = extraction.summary()
    say(f"{packets_in_words(counts)}; wrote {counted(counts['records'], 'row')} to {output}")
