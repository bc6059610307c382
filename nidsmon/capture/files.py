"""Capture files, folders of them and standard input, as one source."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

import numpy as np

from nidsmon.capture.bpf import FileFilter
from nidsmon.capture.clock import WallClock
from nidsmon.capture.frames import SECOND, Batches, FrameBatch, Source
from nidsmon.capture.merge import Unopened, merge
from nidsmon.capture.reader import STANDARD_INPUT, CaptureReader, NotACaptureError
from nidsmon.capture.strays import LOOK_AHEAD, NO_TIMES, SteadyClock
from nidsmon.compiled import Array
from nidsmon.errors import InputError
from nidsmon.storage import StrPath
from nidsmon.threads import in_background

CHUNK_BYTES = 2 << 20  # From 4 MiB on, NumPy asks for huge pages, which the kernel must clear each time.
_MERGED_CHUNK_BYTES = 256 << 10
_PEEK_BYTES = 4096
_CHUNKS_AHEAD = 2
_PIPE_DELAY = 2 * SECOND  # tcpdump holds packets back for up to a second.
_WALL_CLOCK_TOLERANCE = 5 * SECOND

log = logging.getLogger(__name__)


class FileSource(Source):
    def __init__(self, captures: Sequence[StrPath], bpf: str | None = None, chunk_bytes: int = CHUNK_BYTES) -> None:
        if not captures:
            raise InputError("give at least one capture")
        if [Path(capture) for capture in captures].count(STANDARD_INPUT) > 1:
            raise InputError("standard input can be read only once")
        self._filter = FileFilter(bpf) if bpf else None
        self._first_times: dict[CaptureReader, Array] = {}
        self._wall_clock: WallClock | None = None  # While the timestamps track it.
        self._readers = list(chain.from_iterable(self._find(Path(capture)) for capture in captures))
        self._chunk_bytes = chunk_bytes if len(self._readers) == 1 else min(chunk_bytes, _MERGED_CHUNK_BYTES)
        self.live = any(reader.is_pipe for reader in self._readers)
        self._size = 0 if self.live else sum(path.stat().st_size for path in self.paths)
        self.name = self._readers[0].name if len(self._readers) == 1 else f"{len(self._readers):,} captures"

    @property
    def paths(self) -> list[Path]:
        return [reader.path for reader in self._readers if not reader.is_pipe]

    @property
    def progress(self) -> float | None:
        return min(1, sum(reader.position for reader in self._readers) / self._size) if self._size else None

    def _find(self, path: Path) -> Iterator[CaptureReader]:
        if path == STANDARD_INPUT or not path.is_dir():
            yield self._checked(path)
            return
        readers, strays = [], []
        for file in sorted(filter(Path.is_file, path.rglob("*"))):
            try:
                readers.append(self._checked(file))
            except NotACaptureError:
                strays.append(file)
        if not readers:
            raise InputError(f"the folder {path} holds no capture")
        if strays:
            log.warning("left out %d file(s) that are not captures, such as %s", len(strays), strays[0])
        yield from readers

    def _checked(self, path: Path) -> CaptureReader:
        """A reader whose file is known to be a capture, so that bad input is refused before any work."""
        reader = CaptureReader(path)
        if path != STANDARD_INPUT and not (path.exists() and reader.is_pipe):
            times = NO_TIMES
            with closing(CaptureReader(path).batches(_PEEK_BYTES)) as batches:
                while len(times) <= LOOK_AHEAD and (batch := next(batches, None)):
                    times = np.append(times, batch.frames["time"])[: LOOK_AHEAD + 1]
            self._first_times[reader] = times
        return reader

    def batches(self) -> Batches:
        clock = SteadyClock()
        with closing(in_background(self._read(), _CHUNKS_AHEAD)) as chunks:
            for batch in chunks:
                if self.stopping:
                    break
                yield from self._pass_on(clock, batch)
        yield from self._restamp(clock.flush())
        if self.restamped:
            log.warning("%s packet(s) had a stray timestamp, and took their neighbour's", f"{self.restamped:,}")

    def _pass_on(self, clock: SteadyClock, batch: FrameBatch | None) -> Batches:
        """A file waits for the frames that judge a timestamp. A pipe does so only while it is busy with old ones."""
        now = time.time_ns() - _PIPE_DELAY
        if self._wall_clock and (step := self._wall_clock.new_step()):
            yield from self._restamp(clock.flush())
            yield FrameBatch(clock_step=step)
            clock.restart()
            now = time.time_ns() - _PIPE_DELAY
        if batch is None:
            yield from self._restamp(clock.flush()) if self.live else ()
            yield FrameBatch(now=now if self._wall_clock else 0)
            return
        if self._wall_clock:
            self._wall_clock.correct(batch)
        yield from self._restamp(clock.add(batch))
        if self._wall_clock or self._is_current(batch):
            yield from self._restamp(clock.flush_at(now))
            self._wall_clock = (self._wall_clock or WallClock()) if self._is_current(batch) else None

    def _is_current(self, batch: FrameBatch) -> bool:
        return self.live and abs(time.time_ns() - int(batch.frames["time"][-1])) < _WALL_CLOCK_TOLERANCE

    def _restamp(self, released: Iterator[tuple[FrameBatch, Array]]) -> Batches:
        for batch, times in released:
            self.restamped += int(np.count_nonzero(batch.frames["time"] != times))
            batch.frames["time"] = times
            yield batch

    def _read(self) -> Batches:
        captures = [Unopened(self._first_times.get(each, NO_TIMES), self._read_one(each)) for each in self._readers]
        for batch in captures[0].batches if len(captures) == 1 else merge(captures):
            if self._filter:
                self._filter.apply(batch)
            yield batch

    def _read_one(self, reader: CaptureReader) -> Batches:
        yield from reader.batches(self._chunk_bytes)
        if reader.warning:
            log.warning("%s", reader.warning)
