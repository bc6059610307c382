"""A run of detection: a source, a model, and the files that the results go to."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from nidsmon.alerts.alert import Alert
from nidsmon.alerts.detector import Detector, Findings
from nidsmon.alerts.mutes import MuteFile
from nidsmon.capture.frames import Source
from nidsmon.errors import SourceLostError
from nidsmon.flows.flow import Event
from nidsmon.outputs.eve import alert_event, end_event
from nidsmon.outputs.json_files import appending_lines, check_json_output, summary_written
from nidsmon.outputs.tables import check_table_output, table_writer
from nidsmon.pipeline import Pipeline
from nidsmon.schemas.flow import flow_table
from nidsmon.scoring.engine import sparing_a_core
from nidsmon.scoring.model import Model
from nidsmon.storage import check_outputs

log = logging.getLogger(__name__)

Sink = Callable[[Findings], None]


@dataclass(frozen=True)
class Outputs:
    alerts: Path | None = None
    flows: Path | None = None
    summary: Path | None = None
    force: bool = False

    def check(self, inputs: list[Path]) -> None:
        check_outputs([self.alerts, self.flows, self.summary], inputs)
        if self.flows:
            check_table_output(self.flows, self.force)
        for path in filter(None, [self.alerts, self.summary]):
            check_json_output(path)


class Monitor:
    """Iterate over it, once, for the alerts as they open."""

    warns_of_misfit = True

    def __init__(self, source: Source, model: Model, outputs: Outputs, mutes: MuteFile | None) -> None:
        self.source, self.mutes = source, mutes
        self.pipeline = Pipeline(source, model.schema.name)
        self.detector = Detector(model, self.pipeline.extractor)
        self._outputs = outputs

    @property
    def model(self) -> Model:
        return self.detector.model

    def __iter__(self) -> Iterator[Alert]:
        with closing(self.findings()) as batches:
            for findings in batches:
                yield from findings.opened

    def stop(self) -> None:
        """End early but in good order: open flows are scored, and every output is completed."""
        self.source.stop()

    def findings(self) -> Generator[Findings]:
        with sparing_a_core(), ExitStack() as files:
            sinks = self._open_sinks(files)
            for records in files.enter_context(closing(self.pipeline.records())):
                did_fit = not self.detector.verdicts.misfit
                findings = self.detector.judge(records, self.mutes.in_force() if self.mutes else ())
                for sink in sinks:
                    sink(findings)
                if did_fit and self.detector.verdicts.misfit and self.warns_of_misfit:
                    self._warn_of_misfit()
                yield findings
        if self.source.failure:
            raise SourceLostError(self.source.failure)

    def summary(self) -> dict[str, Any]:
        summary, detector = self.pipeline.summary(), self.detector
        summary["overflows"] |= {name: count for name, count in detector.incidents.overflows.items() if count}
        return summary | {
            "anomalous_flows": detector.verdicts.anomalous_flows,
            "alerts": detector.alert_count,
            "muted_alerts": detector.muted_count,
            "model": self.model.name,
            "model_fits": not detector.verdicts.misfit,
            "threshold": self.model.threshold,
            "expected_anomalous_share": self.model.false_alarm_rate,
            "device": self.model.device,
        }

    def _open_sinks(self, files: ExitStack) -> list[Sink]:
        sinks: list[Sink] = []
        if self._outputs.summary:
            files.enter_context(summary_written(self._outputs.summary, self.summary))
        if self._outputs.alerts:
            append = files.enter_context(appending_lines(self._outputs.alerts))
            sinks.append(lambda findings: _log_alerts(findings, append))
        if self._outputs.flows:
            write = files.enter_context(table_writer(self._outputs.flows, self.source.live))
            sinks.append(lambda findings: write(self.finished_flows(findings)))
        return sinks

    def finished_flows(self, findings: Findings) -> pa.Table:
        """`flow` rows plus `score` and `anomalous`."""
        reports = findings.records.reports
        is_finished = (reports["event"] == Event.ENDED) & ~reports["is_message"]
        scores = findings.flow_scores[is_finished]
        table = flow_table(reports.compress(is_finished)).append_column("score", pa.array(scores))
        return table.append_column("anomalous", pa.array(self.model.is_anomalous(scores)))

    def _warn_of_misfit(self) -> None:
        log.warning(
            "the model %s does not fit this network: %.0f%% of sessions are anomalous, where it expects %.2f%%. "
            "Learn the network with `nidsmon baseline`",
            self.model.name,
            100 * self.detector.verdicts.misfit,
            100 * self.model.false_alarm_rate,
        )


def _log_alerts(findings: Findings, append: Callable[[dict[str, Any]], None]) -> None:
    for event in [*map(alert_event, findings.opened), *map(end_event, findings.closed)]:
        append(event)
