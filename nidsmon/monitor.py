"""A run of detection: a source, a model, and the outputs that the results go to."""

import logging
import math
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from nidsmon.alerts.alert import Alert
from nidsmon.alerts.detector import Detector, Findings
from nidsmon.alerts.mutes import MuteFile
from nidsmon.capture.frames import Source
from nidsmon.errors import InputError, NidsmonError, SourceLostError
from nidsmon.flows.tracker import MAX_FLOWS
from nidsmon.outputs.eve import stats_event
from nidsmon.outputs.json_files import summary_written
from nidsmon.outputs.plan import Outputs
from nidsmon.outputs.sinks import Sinks
from nidsmon.pipeline import Pipeline
from nidsmon.scoring.engine import sparing_a_core
from nidsmon.scoring.model import Model
from nidsmon.wording import counted

USUAL_MAX_FLOWS = 1 << 18  # With every table full, a run then stays under 1 GB.
_FEWEST_FLOWS = 1000
_SECONDS_BETWEEN_WARNINGS = 600

log = logging.getLogger(__name__)


class Monitor:
    """Iterate over it, once, for the alerts as they open."""

    warns_of_misfit = True

    def __init__(
        self, source: Source, model: Model, outputs: Outputs, mutes: MuteFile | None, max_flows: int | None = None
    ) -> None:
        if max_flows is not None and not _FEWEST_FLOWS <= max_flows <= MAX_FLOWS:
            raise InputError(f"--max-flows must be between {_FEWEST_FLOWS:,} and {MAX_FLOWS:,}")
        self.source, self.mutes = source, mutes
        self.pipeline = Pipeline(source, model.schema.name, max_flows or USUAL_MAX_FLOWS)
        self.detector = Detector(model, self.pipeline.extractor)
        self.sinks = Sinks(outputs, source)
        self._outputs = outputs
        self._wants_reopening = False
        self._started = self._stats_at = 0.0
        self._warned_at, self._warned_of = -math.inf, (0, 0)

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

    def reopen(self) -> None:
        """Start new files where logrotate has moved the old ones. Safe in a signal handler and from any thread."""
        self._wants_reopening = True

    def findings(self) -> Generator[Findings]:
        with sparing_a_core(), ExitStack() as files:
            if self._outputs.summary:
                files.enter_context(summary_written(self._outputs.summary, self.summary))
            self.sinks.open(files, self.detector.own_traffic.add if self.source.live else lambda *_: None)
            self._started = self._stats_at = time.monotonic()
            for records in files.enter_context(closing(self.pipeline.records())):
                did_fit = not self.detector.verdicts.misfit
                findings = self.detector.judge(records, self.mutes.in_force() if self.mutes else ())
                self._write(findings)
                if did_fit and self.detector.verdicts.misfit and self.warns_of_misfit:
                    self._warn_of_misfit()
                if self.source.live:
                    self._warn_of_overload()
                yield findings
        self._conclude()

    def summary(self) -> dict[str, Any]:
        summary, detector = self.pipeline.summary(), self.detector
        summary["overflows"] |= {name: count for name, count in detector.incidents.overflows.items() if count}
        return summary | {
            "lost": {option: losses.count for option, losses in [*self.sinks.losses.items()] if losses.count},
            "own_flows": detector.own_traffic.flows,
            "anomalous_flows": detector.verdicts.anomalous_flows,
            "alerts": detector.alert_count,
            "muted_alerts": detector.muted_count,
            "model": self.model.name,
            "model_fits": not detector.verdicts.misfit,
            "threshold": self.model.threshold,
            "expected_anomalous_share": self.model.false_alarm_rate,
            "device": self.model.device,
        }

    def _write(self, findings: Findings) -> None:
        if self._wants_reopening:
            self._wants_reopening = False
            self.sinks.reopen()
        self.sinks.take(findings, self.model.threshold)
        if (now := time.monotonic()) >= self._stats_at + self._outputs.stats_every or findings.records.is_last:
            self._stats_at = now
            self.sinks.take_stats(stats_event(self.summary(), self.pipeline.open_flows, now - self._started))
        if any(losses.has_ended for losses in self.sinks.losses.values()):
            self.stop()

    def _conclude(self) -> None:
        if self._outputs.report and self.sinks.digest:
            from nidsmon.outputs.report import write_report  # matplotlib is slow to import.

            write_report(self._outputs.report, Path(self.source.name).name, self.summary(), self.sinks.digest)
        failure = self.source.failure or next(iter(self.sinks.failed_files), None)
        for losses in self.sinks.losses.values():
            if losses.count and losses is not failure:
                log.warning("%s", losses)
        if failure:
            raise (SourceLostError if self.source.failure else NidsmonError)(str(failure))

    def _warn_of_overload(self) -> None:
        if time.monotonic() - self._warned_at < _SECONDS_BETWEEN_WARNINGS:
            return
        dropped, evicted = counts = self.source.dropped, self.pipeline.evicted_flows
        if counts != self._warned_of:
            self._warned_at, self._warned_of = time.monotonic(), counts
            log.warning(
                "overloaded: %s dropped and %s evicted so far", counted(dropped, "packet"), counted(evicted, "flow")
            )

    def _warn_of_misfit(self) -> None:
        log.warning(
            "the model %s does not fit this network: %.0f%% of sessions are anomalous, where it expects %.2f%%. "
            "Learn the network with `nidsmon baseline`",
            self.model.name,
            100 * self.detector.verdicts.misfit,
            100 * self.model.false_alarm_rate,
        )
