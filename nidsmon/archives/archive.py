"""The Python interface to archives: which captures there are, which are still to do, and how it went."""

import logging
import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from nidsmon.api import Paths, as_path, as_paths
from nidsmon.archives.jobs import CAPTURE_ENDING, PARTIAL, RECEIPTS, Job, Outcome, rehearse
from nidsmon.archives.work import Extract, Replay, Work
from nidsmon.capture.reader import CaptureReader, NotACaptureError
from nidsmon.errors import InputError
from nidsmon.outputs.json_files import check_summary, summary_written
from nidsmon.schemas import check_schema
from nidsmon.schemas.native import native_form
from nidsmon.storage import STANDARD_OUTPUT, StrPath, check_outputs, is_stream

_PEEK_BYTES = 4096
_TOTALS = ("packets", "packets_in_flows", "dropped", "flows", "records", "anomalous_flows", "alerts", "muted_alerts")

log = logging.getLogger(__name__)


def extract_each(
    captures: Paths,
    output: StrPath,
    schema: str = "flow",
    bpf: str | None = None,
    *,
    format: str | None = None,
    addresses: bool = False,
    native: bool = False,
    labels: StrPath | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    summary: StrPath | None = None,
    force: bool = False,
) -> "Archive":
    """A table for each capture, in the folder `output`. Iterate over the result, or call its `run()`."""
    form = native_form(check_schema(schema), addresses) if native else None
    ending = format or ("parquet" if not form else "arff" if form.arff else "txt")
    work = Extract(ending, schema, bpf, addresses, native, os.path.realpath(labels) if labels else None)
    return Archive(as_paths(captures), Path(output), work, cluster, workers, as_path(summary), force)


def replay_each(
    captures: Paths,
    output: StrPath,
    bpf: str | None = None,
    *,
    format: str | None = None,
    model: StrPath | None = None,
    device: str = "auto",
    sensitivity: str = "normal",
    mutes: StrPath | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    summary: StrPath | None = None,
    force: bool = False,
) -> "Archive":
    """An alert log for each capture, and with a `format` its scored flows. As `extract_each` otherwise."""
    from nidsmon.alerts.mutes import MuteFile
    from nidsmon.scoring.folder import default_model, find_model

    # Chosen here, because a worker may be another user's.
    folder, mute_file = find_model(model or default_model()).resolve(), MuteFile(mutes).path.absolute()
    work = Replay(format, bpf, str(folder), device, sensitivity, str(mute_file) if mute_file.exists() else os.devnull)
    return Archive(as_paths(captures), Path(output), work, cluster, workers, as_path(summary), force)


class Archive:
    """Iterate over it, once, for each capture's outcome as it comes. Leaving the loop stops the jobs."""

    def __init__(
        self,
        captures: list[Path],
        folder: Path,
        work: Work,
        cluster: str | None,
        workers: int | None,
        summary: Path | None,
        force: bool,
    ) -> None:
        if not find_spec("distributed") or not (cluster or find_spec("cryptography")):
            raise InputError("--each needs Dask: pip install 'dask[distributed]' cryptography")
        if workers is not None and (cluster or workers < 1):
            raise InputError("--workers takes a number of local processes, from 1 up, and cannot go with --cluster")
        if folder == STANDARD_OUTPUT or (folder.exists() and not folder.is_dir()):
            raise InputError(f"{folder} is not a folder; --each writes a file for each capture")
        self.folder, self._cluster, self._workers, self._summary = folder.resolve(), cluster, workers, summary
        self.captures = list(dict.fromkeys(path.resolve() for given in captures for path in self._find(given)))
        if not self.captures:
            raise InputError("give at least one capture")
        with _without_warnings():
            rehearse(
                replace(work, device="cpu") if cluster and isinstance(work, Replay) else work
            )  # The GPU is theirs.
        settings = work.settings()
        self._jobs = [Job(capture, self.folder, work, settings) for capture in self.captures]
        check_outputs([summary, *(path for job in self._jobs for path in job.outputs)], self.captures)
        if summary:
            check_summary(summary)
        self._earlier = [None if force else job.finished_earlier() for job in self._jobs]
        self.outcomes: list[Outcome] = []

    def __iter__(self) -> Generator[Outcome]:
        try:
            (self.folder / RECEIPTS).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write to {self.folder}: {error.strerror}") from error
        with ExitStack() as stack:
            if self._summary:
                stack.enter_context(summary_written(self._summary, self.summary))
            for outcome in stack.enter_context(closing(self._outcomes())):
                self.outcomes.append(outcome)
                for warning in outcome.warnings:
                    log.warning("%s", outcome.about(warning))
                yield outcome

    def run(self) -> list[Outcome]:
        return list(self)

    def summary(self) -> dict[str, Any]:
        """The totals include the captures that an earlier run finished."""
        counts = [outcome.summary for outcome in self.outcomes if not outcome.error]
        reasons = sorted({reason for each in counts for reason in each["skipped"]})
        return {
            "captures": len(self.captures),
            "finished": len(counts),
            "finished_earlier": sum(outcome.skipped for outcome in self.outcomes),
            "failed": {str(outcome.capture): str(outcome.error) for outcome in self.outcomes if outcome.error},
            **{name: sum(each[name] for each in counts) for name in _TOTALS if counts and name in counts[0]},
            "skipped": {reason: sum(each["skipped"].get(reason, 0) for each in counts) for reason in reasons},
        }

    def _outcomes(self) -> Generator[Outcome]:
        yield from filter(None, self._earlier)
        if not (jobs := [job for job, earlier in zip(self._jobs, self._earlier, strict=True) if not earlier]):
            return
        from nidsmon.archives.cluster import run_jobs

        try:
            yield from run_jobs(jobs, self._cluster, self._workers)
        finally:
            for job in jobs:
                job.discard_attempts()
            with suppress(OSError):  # Another run may be at work in it.
                (self.folder / PARTIAL).rmdir()

    def _find(self, path: Path) -> list[Path]:
        if not path.is_dir():
            if is_stream(path):
                raise InputError(f"--each takes files and folders, and {path} is neither")
            _may_be_capture(path)
            return [path]
        files = sorted(file for file in path.rglob("*") if file.is_file() and not self._is_output(file, path))
        captures = [file for file in files if _may_be_capture(file)]
        if not captures:
            raise InputError(f"the folder {path} holds no capture")
        if strays := sorted({*files} - {*captures}):
            log.warning("left out %d file(s) that are not captures, such as %s", len(strays), strays[0])
        return captures

    def _is_output(self, file: Path, searched: Path) -> bool:
        return not searched.resolve().is_relative_to(self.folder) and file.resolve().is_relative_to(self.folder)


def _may_be_capture(path: Path) -> bool:
    """A file that only has a capture's name is a bad capture, which its job will report. This compiles its reader."""
    try:
        with closing(CaptureReader(path).batches(_PEEK_BYTES)) as batches:
            next(batches, None)
    except InputError as error:
        return not isinstance(error, NotACaptureError) or bool(CAPTURE_ENDING.search(path.name))
    return True


@contextmanager
def _without_warnings() -> Iterator[None]:
    """Those of a rehearsal would be about a capture that the user never gave. The notice of compiling stays."""
    everything, compiler = logging.getLogger("nidsmon"), logging.getLogger("nidsmon.compiled")
    levels = everything.level, compiler.level
    compiler.setLevel(compiler.getEffectiveLevel())
    everything.setLevel(logging.ERROR)
    try:
        yield
    finally:
        everything.setLevel(levels[0])
        compiler.setLevel(levels[1])
