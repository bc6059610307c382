"""One capture's job, and its files in the output folder.

A job writes into a folder of its own, and moves its outputs into place only when all are complete. Its receipt is
moved last, and is the only sign that it has finished. So a job can be killed at any point, or be run twice.
"""

import hashlib
import json
import logging
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from nidsmon.archives.work import Counts, Work
from nidsmon.capture.frames import Source
from nidsmon.errors import InputError, NidsmonError, in_one_line
from nidsmon.storage import open_private

RECEIPTS, PARTIAL = "_summaries", "_partial"  # Readers of a folder of Parquet files pass over names like these.
CAPTURE_ENDING = re.compile(r"\.(pcapng|pcap|cap|dmp)(\.gz)?$", re.IGNORECASE)
_LONGEST_STEM_BYTES = 180

_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)
_running: dict[Source, str] = {}  # In this process, with the run that each belongs to.
_abandoned: set[str] = set()


@dataclass(frozen=True)
class Outcome:
    """What became of one capture. `error` is set if it failed, and `summary` otherwise."""

    capture: Path
    outputs: list[Path] = field(default_factory=list)
    summary: Counts = field(default_factory=dict)
    error: NidsmonError | None = None
    skipped: bool = False  # An earlier run finished it.
    warnings: list[str] = field(default_factory=list)

    def about(self, message: str) -> str:
        return message if str(self.capture) in message else f"{self.capture}: {message}"


@dataclass(frozen=True)
class Job:
    capture: Path
    folder: Path
    work: Work
    settings: dict[str, Any]

    @property
    def name(self) -> str:
        """From the capture's whole path, so that it is the same whichever other captures a run is given."""
        stem = CAPTURE_ENDING.sub("", self.capture.name).lstrip("._").encode(errors="replace")[:_LONGEST_STEM_BYTES]
        digest = hashlib.sha256(os.fsencode(self.capture)).hexdigest()[:12]
        return f"{stem.decode(errors='ignore') or 'capture'}-{digest}"

    @property
    def outputs(self) -> list[Path]:
        return [self.folder / f"{self.name}.{ending}" for ending in self.work.endings]

    @property
    def receipt(self) -> Path:
        return self.folder / RECEIPTS / f"{self.name}.json"

    def finished_earlier(self) -> Outcome | None:
        """Not if the capture has changed since, or an output has."""
        try:
            summary = json.loads(self.receipt.read_bytes())
            if (stamp := summary.pop("job"))["settings"] != self.settings:
                raise InputError(
                    f"{self.folder} holds results that were made with other options; "
                    "choose another folder, or add --force to replace them"
                )
            is_intact = stamp == self._stamp(self.capture.stat(), self.outputs)
        except OSError, ValueError, LookupError, TypeError, AttributeError:
            return None
        return Outcome(self.capture, self.outputs, summary, skipped=True) if is_intact else None

    def run(self, run_id: str) -> Outcome:
        """In a worker. It returns its failure, and its warnings, for the caller to show."""
        with _collecting_warnings() as warnings:
            try:
                return Outcome(self.capture, self.outputs, self._run(run_id), warnings=warnings)
            except Exception as error:
                cause = error if isinstance(error, NidsmonError) else NidsmonError(in_one_line(error))
                return Outcome(self.capture, error=type(cause)(str(cause)), warnings=warnings)

    def discard_attempts(self) -> None:
        shutil.rmtree(self.folder / PARTIAL / self.name, ignore_errors=True)

    def _run(self, run_id: str) -> Counts:
        if not self.receipt.parent.is_dir():
            raise NidsmonError(f"its worker does not see the folder {self.folder}")
        self.discard_attempts()
        attempt = self.folder / PARTIAL / self.name / secrets.token_hex(4)
        attempt.mkdir(parents=True)
        try:
            staged = [attempt / path.name for path in self.outputs]
            source, run = self.work.prepare(self.capture, staged)
            before = self.capture.stat()
            with _abandonable(source, run_id):
                summary = run()
            with open_private(receipt := attempt / "receipt", "xb") as stream:
                stream.write(json.dumps(summary | {"job": self._stamp(before, staged)}, indent=2).encode() + b"\n")
            self.receipt.unlink(missing_ok=True)
            for path, place in zip([*staged, receipt], [*self.outputs, self.receipt], strict=True):
                path.replace(place)
            return summary
        finally:
            shutil.rmtree(attempt, ignore_errors=True)

    def _stamp(self, capture: os.stat_result, outputs: list[Path]) -> dict[str, Any]:
        return {
            "capture": str(self.capture),
            "bytes": capture.st_size,
            "modified": capture.st_mtime_ns,
            "settings": self.settings,
            "outputs": {path.name: path.stat().st_size for path in outputs},
        }


def rehearse(work: Work) -> None:
    """Refuses bad options before any job starts, and fills this machine's cache of compiled code."""
    capture = Path(str(resources.files("nidsmon.captures") / "demo.pcap.gz"))
    with tempfile.TemporaryDirectory() as folder:
        try:
            work.prepare(capture, [Path(folder, f"NAME.{ending}") for ending in work.endings])[1]()
        except InputError as error:
            raise InputError(str(error).replace(folder + os.sep, "")) from error


def abandon(run_id: str) -> None:
    """Stop a run's jobs in this process. Dask itself cannot interrupt a task."""
    _abandoned.add(run_id)
    for source, owner in _running.copy().items():
        if owner == run_id:
            source.stop()


@contextmanager
def _abandonable(source: Source, run_id: str) -> Iterator[None]:
    _running[source] = run_id
    try:
        if run_id in _abandoned:
            source.stop()
        yield
    finally:
        del _running[source]
    if source.stopping:
        raise NidsmonError("it was stopped")


class _Collector(logging.Handler):
    """A worker with several threads runs several jobs, which only their context tells apart."""

    def emit(self, record: logging.LogRecord) -> None:
        if (warnings := _warnings.get()) is not None:
            warnings.append(record.getMessage())


_COLLECTOR = _Collector(logging.WARNING)


@contextmanager
def _collecting_warnings() -> Iterator[list[str]]:
    logging.getLogger("nidsmon").addHandler(_COLLECTOR)
    warnings: list[str] = []
    token = _warnings.set(warnings)
    try:
        yield warnings
    finally:
        _warnings.reset(token)
