"""The open outputs of a run of detection.

A file is read again if its outputs fail, so a replay stops at the first fault. Live traffic does not come again, so
there detection goes on, and each output counts what it lost.
"""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import pyarrow as pa

from nidsmon.alerts.detector import Findings
from nidsmon.capture.frames import Source
from nidsmon.compiled import Array
from nidsmon.flows.flow import Event
from nidsmon.outputs import eve
from nidsmon.outputs.courier import Courier, NoteRoute
from nidsmon.outputs.digest import Digest
from nidsmon.outputs.flow_log import RollingLog
from nidsmon.outputs.growing import GrowingFile
from nidsmon.outputs.json_files import EventLog
from nidsmon.outputs.losses import Losses
from nidsmon.outputs.plan import Outputs
from nidsmon.outputs.tables import GrowingTable, table_format, table_writer
from nidsmon.schemas.flow import flow_table
from nidsmon.storage import STANDARD_OUTPUT


class Sinks:
    def __init__(self, outputs: Outputs, source: Source) -> None:
        self.losses: dict[str, Losses] = {}  # By option.
        self.digest = Digest() if outputs.report else None
        self._outputs, self._source = outputs, source
        self._logs: dict[str, EventLog] = {}
        self._couriers: dict[str, Courier] = {}
        self._write_flows: Callable[[pa.Table], None] | None = None
        self._rolling_log: RollingLog | None = None
        self._growing_table: GrowingTable | None = None

    @property
    def failed_files(self) -> list[Losses]:
        return [losses for option, losses in self.losses.items() if losses.count and option not in self._couriers]

    def open(self, files: ExitStack, note_route: NoteRoute) -> None:
        """`files` closes them in reverse, so that no server is waited for until every file is whole."""
        outputs = self._outputs
        for option, destination in outputs.destinations().items():
            courier = Courier(destination, self.new_losses(option, destination.name, "event"), note_route)
            self._couriers[option] = files.enter_context(closing(courier))
        for option, path in (("alerts", outputs.alerts), ("eve", outputs.eve)):
            if path:
                self._logs[option] = files.enter_context(
                    closing(EventLog(path, self.new_losses(option, path, "event")))
                )
        if not outputs.flows:
            return
        losses = self.new_losses("flows", outputs.flows, "flow")
        if outputs.rotate:
            rolling_log = RollingLog(outputs.flows, outputs.rotate, outputs.keep, losses)
            self._rolling_log = files.enter_context(closing(rolling_log))
        elif self._source.live or outputs.flows == STANDARD_OUTPUT:
            table = GrowingTable(GrowingFile(outputs.flows, losses, "wb"), table_format(outputs.flows))
            self._growing_table, self._write_flows = files.enter_context(closing(table)), table.write
        else:
            self._write_flows = files.enter_context(table_writer(outputs.flows))

    def new_losses(self, option: str, name: str | Path, unit: str) -> Losses:
        source, name = self._source, "standard output" if name == STANDARD_OUTPUT else str(name)
        self.losses[option] = Losses(name, unit, lambda: not (source.is_interface or source.stopping), not source.live)
        return self.losses[option]

    def take(self, findings: Findings, threshold: float) -> None:
        """An alert is in its files before any server or caller hears of it."""
        if self._logs or self._couriers:
            self._announce([*map(eve.alert_event, findings.opened), *map(eve.end_event, findings.closed)])
        reports = findings.records.reports
        is_finished = (reports["event"] == Event.ENDED) & ~reports["is_message"]
        if self.digest:
            self.digest.add(findings, is_finished, threshold)
        if self._outputs.flows or self._outputs.eve:
            scores = findings.flow_scores[is_finished]
            self._log_flows(reports.compress(is_finished), scores, scores > threshold, findings.records.time)

    def take_stats(self, event: eve.Event) -> None:
        if log := self._logs.get("eve"):
            log.file.append(eve.as_lines([event]), 1)

    def reopen(self) -> None:
        for output in (*self._logs.values(), self._growing_table):
            if output:
                output.reopen()
        if self._rolling_log:
            self._rolling_log.close()

    def _announce(self, events: list[eve.Event]) -> None:
        lines = eve.as_lines(events if self._logs else ())
        for log in self._logs.values():
            log.file.append(lines, len(events))  # Even with none, it tries again what a full disk held back.
            if events and self._source.live:
                log.file.sync()
        for courier in self._couriers.values():
            for event in events:
                courier.post(event)

    def _log_flows(self, flows: Array, scores: Array, is_anomalous: Array, now: int) -> None:
        if (log := self._logs.get("eve")) and len(flows):
            log.file.append(eve.flow_lines(flows, scores, is_anomalous), len(flows))
        if self._outputs.flows:
            table = flow_table(flows).append_column("score", pa.array(scores))
            table = table.append_column("anomalous", pa.array(is_anomalous))
            if self._rolling_log:
                self._rolling_log.write(table, flows["time"], now)
            elif self._write_flows:
                self._write_flows(table)
