"""Captures to tables."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from nidsmon.api import Paths, as_path
from nidsmon.api.sources import open_captures
from nidsmon.compiled import Array
from nidsmon.labels.join import Labeller
from nidsmon.outputs.json_files import check_summary, summary_written
from nidsmon.outputs.native import native_format
from nidsmon.outputs.tables import check_replaceable, plain, table_format, table_writer
from nidsmon.pipeline import Pipeline
from nidsmon.schemas import check_schema
from nidsmon.schemas.ends import address_columns
from nidsmon.schemas.extractor import Records
from nidsmon.schemas.native import has_addresses, in_form, native_form
from nidsmon.storage import StrPath, check_outputs
from nidsmon.wording import counted

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


def extract(
    captures: Paths,
    schema: str = "flow",
    bpf: str | None = None,
    *,
    addresses: bool = False,
    native: bool = False,
    labels: StrPath | None = None,
) -> "pd.DataFrame":
    """The records of one or more captures. `attrs["summary"]` accounts for the packets. See `Extraction`."""
    extraction = Extraction(captures, schema, bpf, addresses=addresses, native=native, labels=labels)
    frame = plain(pa.concat_tables(extraction.tables())).to_pandas()
    frame.attrs["summary"] = extraction.summary()
    return frame


class Extraction:
    """The records of captures of any size, in bounded memory. It can be run once.

    `addresses` adds each record's addresses, ports and times. `native` gives the table's published layout. `labels`
    names a file to label the records from: MAWILab's own, or a CSV of hosts and times.
    """

    def __init__(
        self,
        captures: Paths,
        schema: str = "flow",
        bpf: str | None = None,
        *,
        addresses: bool = False,
        native: bool = False,
        labels: StrPath | None = None,
    ) -> None:
        check_schema(schema)
        self._form = native_form(schema, addresses) if native else None
        self._addresses = has_addresses(self._form) if self._form else addresses
        self._labeller = None if labels is None else Labeller(Path(labels), schema, with_details=native and addresses)
        self.source = open_captures(captures, bpf)
        self._pipeline = Pipeline(self.source, schema, only_exports=True)
        self._records = 0

    def tables(self) -> Iterator[pa.Table]:
        with closing(self._pipeline.records()) as batches:
            for batch in batches:
                table = self._table(batch)
                self._records += len(table)
                yield table
        for kind, count in self._left_out().items():
            name = self._pipeline.extractor.schema.name
            log.warning("left out %s, which %s has no place for", counted(count, f"{kind} packet"), name)
        if self._labeller:
            self._labeller.warn_if_unused()

    def write(self, output: StrPath, summary: StrPath | None = None, force: bool = False) -> None:
        output, summary, labeller = Path(output), as_path(summary), self._labeller
        check_outputs([output, summary], [*self.source.paths, *([labeller.path] if labeller else [])])
        if self._form:
            opener = native_format(output, self._pipeline.extractor.schema, self._form)
        else:
            opener = table_format(output, foreign_text=labeller is not None and not labeller.has_plain_names)
        check_replaceable(output, force)
        with ExitStack() as outputs:
            if summary:
                check_summary(summary)
                outputs.enter_context(summary_written(summary, self.summary))
            write = outputs.enter_context(table_writer(output, self.source.live, opener=opener))
            for table in self.tables():
                write(table)

    def summary(self) -> dict[str, Any]:
        summary = {**self._pipeline.summary(), "records": self._records}
        if left_out := self._left_out():
            summary["left_out"] = {kind.lower(): count for kind, count in left_out.items()}
        if self._labeller:
            summary["labels"] = self._labeller.summary()
        return summary

    def _left_out(self) -> dict[str, int]:
        return {kind: count for kind, count in self._pipeline.extractor.left_out.items() if count}

    def _table(self, batch: Records) -> pa.Table:
        extractor = self._pipeline.extractor
        is_exported = extractor.is_exported(batch.reports)
        table, ends = extractor.table(_kept(batch.rows, is_exported)), None
        if self._addresses or self._labeller:
            ends = extractor.ends(_kept(batch.reports, is_exported))
            added = address_columns(ends) if self._addresses and not self._form else {}
            for name, values in (added | (self._labeller.columns(ends) if self._labeller else {})).items():
                if name not in table.column_names:
                    table = table.append_column(name, values)
        return in_form(table, ends, self._form, self._records) if self._form else table


def _kept(records: Array, is_kept: Array) -> Array:
    return records if is_kept.all() else records.compress(is_kept)
