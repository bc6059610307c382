"""A monitor at work, and all that is remembered of it.

Whatever changes the model is queued and done in the session's thread, between two batches, so no packet is lost.
"""

import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import platformdirs

from nidsmon.alerts.alert import Alert
from nidsmon.alerts.detector import Findings
from nidsmon.alerts.mutes import MuteFile
from nidsmon.capture.frames import SECOND
from nidsmon.capture.pacing import PacedSource
from nidsmon.errors import InputError, NidsmonError
from nidsmon.flows.packets import SRC
from nidsmon.flows.series import Series, levels
from nidsmon.monitor import Monitor
from nidsmon.review.applications import ApplicationNamer
from nidsmon.review.dossiers import MAX_DOSSIERS, Dossier, Dossiers
from nidsmon.review.evidence import Evidence
from nidsmon.review.flows import FlowStore
from nidsmon.review.hosts import HostStore
from nidsmon.review.names import NameStore
from nidsmon.schemas.extractor import Step
from nidsmon.scoring.folder import save_model
from nidsmon.scoring.model import Level, Model
from nidsmon.storage import is_stream
from nidsmon.training import baseline
from nidsmon.training.descent import Progress
from nidsmon.training.traffic import Sample

_TOTALS_SECONDS = 1
_RESCORED_AT_ONCE = 1 << 13


class Session:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.source, self.extractor = monitor, monitor.source, monitor.pipeline.extractor
        self.replay = self.source if isinstance(self.source, PacedSource) and not self.source.live else None
        self.flows, self.hosts, self.names = FlowStore(self.extractor.row_type), HostStore(), NameStore()
        self.evidence, self.applications = Evidence(), ApplicationNamer()
        self.dossiers = Dossiers(self.extractor.row_type, self.evidence)
        self.errors, self.traffic = Series(self.source.live), Series(self.source.live)  # log10 of thresholds; bytes.
        self.clock = self.clock_offset = 0
        self.is_finished = False
        self.error: Exception | None = None
        self.threshold_factor = 1.0
        self.learned: Path | None = None
        self.sample = Sample(self.extractor) if self.extractor.schema.name == "behavior" else None
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._totals_due, self._step_clock = 0.0, 0
        monitor.pipeline.observers += [self.evidence.observe, self.names.observe, self._count_traffic]
        self._storer = ThreadPoolExecutor(1)
        self._storing = self._storer.submit(self._store, monitor.detector.judge(monitor.pipeline.rehearse()), 1)
        self._storing.result()
        self.names.of(0, 0)  # These compile too.
        self.flows.described(self.flows.newest_first())

    @property
    def model(self) -> Model:
        return self.monitor.model

    def time_of(self, clock: float) -> float:
        """In seconds since 1970."""
        return (clock - self.clock_offset) / SECOND

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """Returns when open flows are scored and every output is complete."""
        self.monitor.stop()
        self._tasks.put(None)
        if self._thread.is_alive():
            self._thread.join()
        self._storer.shutdown()
        self.applications.close()

    def mute(self, dossier: Dossier, seconds: float | None, is_normal: bool = False) -> Path:
        """Stores a mute for the alert's hosts, port and kind."""
        if self.monitor.mutes is None or is_stream(self.monitor.mutes.path):
            raise InputError("this run keeps no mutes")
        alert, now = dossier.alert, datetime.now().astimezone().replace(microsecond=0)
        entry = {name: getattr(alert, name) for name in ("source", "target", "port", "kind")}
        entry |= {"until": now + timedelta(seconds=seconds) if seconds else None, "normal": is_normal or None}
        file = MuteFile(self.monitor.mutes.path, may_be_new=True)
        file.add(**{key: value for key, value in entry.items() if value is not None}, note=alert.title)
        for other in self.dossiers.all():
            other.is_muted |= file.mutes[-1].matches(other.alert)
        self.dossiers.changes += 1
        return file.path

    def scale_threshold(self, factor: float) -> None:
        """For the rest of this run."""

        def apply() -> None:
            level = Level(factor * self.model.threshold, self.model.false_alarm_rate)
            self.monitor.detector.use_model(
                replace(self.model, levels=self.model.levels | {self.model.sensitivity: level})
            )
            self.threshold_factor *= factor
            self.flows.used["ratio"] /= factor
            self.hosts.hosts["worst"] /= factor
            self.errors.shift(-math.log10(factor))
            self.flows.changes += 1

        self._in_own_thread(apply)

    def learn(self, progress: Progress) -> baseline.Baseline:
        """Train on the traffic so far, save the model and swap it in. It blocks, so call it from a worker."""
        if (sample := self.sample) is None or self.monitor.mutes is None:
            raise InputError("learning needs a model of the behavior schema, such as the generic one")
        collected = []
        self._in_own_thread(lambda: collected.append((sample.traffic(), self._current_alerts())))
        mutes = MuteFile(self.monitor.mutes.path, may_be_new=True).in_force()

        def report(done: int, steps: int, loss: float) -> None:
            self._check_running()
            progress(done, steps, loss)

        result = baseline.learn(baseline.divide(*collected[0], mutes), 0, self.model.engine.choice, report)
        result.model.provenance["training_data"] = [{"stream": self.source.name}]
        folder = platformdirs.user_data_path("nidsmon") / "models" / f"learned-{datetime.now():%Y%m%d-%H%M%S}"
        save_model(result.model, folder)
        self._in_own_thread(lambda: self.monitor.detector.use_model(result.model))
        self.learned, self.threshold_factor = folder, 1.0
        for first in range(0, len(self.flows.used), _RESCORED_AT_ONCE):
            part = slice(first, min(first + _RESCORED_AT_ONCE, len(self.flows.used)))
            self._in_own_thread(lambda: self._rescore(part))  # noqa: B023 (it has run before the loop goes on)
        return result

    def _current_alerts(self) -> list[Alert]:
        self.dossiers.update(self.monitor.detector.open_alerts(MAX_DOSSIERS))
        return [dossier.alert for dossier in self.dossiers.all()]

    def _rescore(self, part: slice) -> None:
        self.flows.flows["ratio"][part] = (
            self.model.scores(self.extractor.table(self.flows.rows[part])) / self.model.threshold
        )
        self.flows.changes += 1

    def _in_own_thread(self, task: Callable[[], None]) -> None:
        done = threading.Event()

        def run() -> None:
            task()
            done.set()

        self._tasks.put(run)
        while not done.wait(_TOTALS_SECONDS):
            self._check_running()

    def _check_running(self) -> None:
        if not self._thread.is_alive():
            raise NidsmonError("the run has ended")

    def _run(self) -> None:
        is_closing = False
        try:
            with closing(self.monitor.findings()) as batches:
                for findings in batches:
                    self._absorb(findings)
                    if not self._tasks.empty():
                        is_closing |= not self._do_task()
            self._storing.result()
            self.is_finished = True
            while not is_closing and self._do_task():
                pass
        except Exception as error:
            self.error = error

    def _do_task(self) -> bool:
        if task := self._tasks.get():
            self._storing.result()
            task()
        return task is not None

    def _store(self, findings: Findings, threshold: float) -> None:
        records, ratios, has_score = findings.records, findings.scores / threshold, findings.scores > 0
        is_crowd = findings.scores > threshold
        is_crowd[is_crowd] = findings.serials[:, SRC] == 0
        self.hosts.add(records.reports, ratios, is_crowd)
        self.errors.add(records.reports["clock"][has_score], levels(ratios[has_score]), records.clock)
        if self.sample and len(records.reports):
            self.sample.add(records)
        self.flows.add(records.reports, records.rows, ratios)  # Last, because its count of changes prompts the screen.

    def _absorb(self, findings: Findings) -> None:
        records, threshold = findings.records, self.model.threshold
        self._storing.result()
        self._storing = self._storer.submit(self._store, findings, threshold)  # Beside the next batch's scoring.
        self.clock, self.clock_offset = records.clock, records.clock - records.time
        self.dossiers.add(findings, threshold)
        if time.monotonic() >= self._totals_due:
            self.dossiers.update(self.monitor.detector.open_alerts(MAX_DOSSIERS))
            self._totals_due = time.monotonic() + _TOTALS_SECONDS
        if self.replay:
            if self.replay.in_step and findings.opened:
                self.replay.is_paused |= math.isinf(self.replay.speed)
                self.replay.in_step = False
            self.replay.report_scored(records.source_batches)

    def _count_traffic(self, step: Step) -> None:
        clocks = step.frames["time"].clip(self._step_clock, step.clock)
        self.traffic.add(clocks, step.frames["wire_length"], step.clock)
        self._step_clock = step.clock
