"""Captures to tables."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from nidsmon.api import Paths, as_path
from nidsmon.api.sources import open_captures
from nidsmon.outputs.json_files import check_json_output, summary_written
from nidsmon.outputs.tables import check_table_output, plain, table_writer
from nidsmon.pipeline import Pipeline
from nidsmon.schemas import check_schema
from nidsmon.storage import StrPath, check_outputs

if TYPE_CHECKING:
    import pandas as pd


def extract(captures: Paths, schema: str = "flow", bpf: str | None = None) -> "pd.DataFrame":
    """The records of one or more captures. `attrs["summary"]` accounts for the packets."""
    extraction = Extraction(captures, schema, bpf)
    frame = plain(pa.concat_tables(extraction.tables())).to_pandas()
    frame.attrs["summary"] = extraction.summary()
    return frame


class Extraction:
    """The records of captures of any size, in bounded memory. It can be run once."""

    def __init__(self, captures: Paths, schema: str = "flow", bpf: str | None = None) -> None:
        check_schema(schema)
        self.source = open_captures(captures, bpf)
        self._pipeline = Pipeline(self.source, schema)
        self._records = 0

    def tables(self) -> Iterator[pa.Table]:
        extractor = self._pipeline.extractor
        with closing(self._pipeline.records()) as batches:
            for batch in batches:
                table = extractor.table(batch.rows.compress(extractor.is_exported(batch.reports)))
                self._records += len(table)
                yield table

    def write(self, output: StrPath, summary: StrPath | None = None, force: bool = False) -> None:
        output, summary = Path(output), as_path(summary)
        check_outputs([output, summary], self.source.paths)
        check_table_output(output, force)
        with ExitStack() as outputs:
            if summary:
                check_json_output(summary)
                outputs.enter_context(summary_written(summary, self.summary))
            write = outputs.enter_context(table_writer(output, self.source.live))
            for table in self.tables():
                write(table)

    def summary(self) -> dict[str, Any]:
        return {**self._pipeline.summary(), "records": self._records}
