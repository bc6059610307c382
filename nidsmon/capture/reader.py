"""Reads one capture, from a file or a pipe, a chunk at a time."""

import gzip
import io
import os
import select
import zlib
from pathlib import Path

import numpy as np

from nidsmon.bombs import GuardedGzip
from nidsmon.capture.containers import MAGIC_BYTES, Container, recognise
from nidsmon.capture.frames import Batches, FrameBatch
from nidsmon.compiled import Array
from nidsmon.errors import InputError
from nidsmon.privileges import has_dropped_root

STANDARD_INPUT = Path("-")
_GZIP_FIRST_BYTE = b"\x1f"


class NotACaptureError(InputError):
    pass


class CaptureReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = "standard input" if path == STANDARD_INPUT else str(path)
        self.is_pipe = path == STANDARD_INPUT or not path.is_file()
        self.position = 0  # In the file as stored, for progress.
        self.warning: str | None = None  # Set at the end of a capture that breaks off.
        self._fault: str | None = None
        self._file = os.dup(0) if path == STANDARD_INPUT else path  # A dashboard takes descriptor 0 for its keys.

    def batches(self, chunk_bytes: int) -> Batches:
        """Batches that are never empty. A capture that breaks off is used up to the break."""
        try:
            yield from self._read(chunk_bytes)
        except OSError as error:
            is_roots = isinstance(error, PermissionError) and has_dropped_root()
            hint = ". nidsmon gives up root; try `sudo cat FILE | nidsmon replay -`" if is_roots else ""
            raise InputError(f"cannot read {self.name}: {error.strerror}{hint}") from error

    def _read(self, chunk_bytes: int) -> Batches:
        raw = io.FileIO(self._file)
        # The buffer serves only the peek: a larger one would hold packets back while a pipe is silent.
        with io.BufferedReader(raw, buffer_size=1) as stored:
            if not (first_byte := stored.peek(1)[:1]):
                raise NotACaptureError(f"{self.name} is empty")
            stream = GuardedGzip(stored, self.name) if first_byte == _GZIP_FIRST_BYTE else stored
            magic = np.empty(MAGIC_BYTES, np.uint8)
            container = recognise(magic[: self._fill(stream, magic, wait=True)].tobytes())
            if container is None:
                raise NotACaptureError(f"{self.name} is not a pcap or pcapng capture")
            for batch in self._split(stream, container, magic, chunk_bytes):
                self.position = 0 if self.is_pipe else stored.tell()
                yield batch

    def _split(self, stream: io.BufferedIOBase, container: Container, rest: Array, chunk_bytes: int) -> Batches:
        packets = 0
        past_header = False
        while not self._fault:
            data = np.empty(len(rest) + max(chunk_bytes, len(rest)), np.uint8)
            data[: len(rest)] = rest
            added = self._fill(stream, data[len(rest) :], wait=not self.is_pipe)
            if not added:
                break
            data = data[: len(rest) + added]
            frames, used = container.split(data)
            rest = data[used:]
            past_header |= used > 0
            packets += len(frames)
            if isinstance(stream, GuardedGzip):
                stream.check_packets(packets + container.header_blocks)
            if container.damaged:
                self._fault = "is damaged"
            if len(frames):
                yield FrameBatch(data, frames)
        fault = self._fault or ("is cut off" if len(rest) else None)
        if not past_header or (container.damaged and not packets):
            raise InputError(f"{self.name} {fault} before its first packet")
        if fault:
            self.warning = f"{self.name} {fault} after {packets:,} packets; using those"

    def _fill(self, stream: io.BufferedIOBase, space: Array, wait: bool) -> int:
        """Read until `space` is full or the stream ends, or, unless told to `wait`, until it falls silent."""
        filled = 0
        try:
            while filled < len(space) and (added := _read_once(stream, space.data[filled:])):
                filled += added
                if not wait and not select.select([stream], [], [], 0)[0]:
                    break
        except EOFError:
            self._fault = "is cut off"
        except zlib.error, gzip.BadGzipFile:
            self._fault = "is damaged"
        return filled


def _read_once(stream: io.BufferedIOBase, space: memoryview) -> int:
    if not isinstance(stream, gzip.GzipFile):
        return stream.readinto1(space)
    # Its `readinto1` hands over what is buffered and then reads on, so a fault further on would cost both.
    data = stream.read1(len(space))
    space[: len(data)] = data
    return len(data)
