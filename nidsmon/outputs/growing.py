"""A file or a pipe that is written to while a run goes on."""

import fcntl
import os
import select
import stat
from contextlib import suppress
from pathlib import Path

from nidsmon.errors import InputError
from nidsmon.outputs.losses import Losses
from nidsmon.storage import STANDARD_OUTPUT, is_stream, open_private

_PATIENCE_SECONDS = 1


class GrowingFile:
    """A file takes each piece whole or not at all. One piece that fails is tried again, and later ones are lost."""

    def __init__(self, path: Path, losses: Losses, mode: str = "ab") -> None:
        self.path, self.losses = path, losses
        self._stream = open_private(path, mode)
        self._is_file = path != STANDARD_OUTPUT and stat.S_ISREG(os.fstat(self._stream.fileno()).st_mode)
        if self._is_file:  # logrotate's copytruncate would otherwise leave a hole.
            fcntl.fcntl(self._stream, fcntl.F_SETFL, os.O_APPEND)
        self._pending, self._pending_count = memoryview(b""), 0

    @property
    def was_moved(self) -> bool:
        """As by logrotate."""
        if is_stream(self.path):
            return False
        return not (self.path.exists() and os.path.samestat(self.path.stat(), os.fstat(self._stream.fileno())))

    def successor(self) -> "GrowingFile | None":
        """The file that has this one's name now, if that is another and can be opened."""
        try:
            return GrowingFile(self.path, self.losses) if self.was_moved else None
        except (InputError, OSError) as error:
            self.losses.note_failure(f"{error}, so the earlier file stays in use")
            return None

    def is_ready(self) -> bool:
        """Whether all that it was given has been written."""
        return self._flush(0)

    def append(self, data: bytes, count: int) -> None:
        """`count` is how many events or rows `data` holds."""
        if self.is_ready():
            self._pending, self._pending_count = memoryview(data), count
            self._flush(_PATIENCE_SECONDS)
        else:
            self.losses.add(count)

    def sync(self) -> None:
        """Against a power cut. A crash of the process alone loses nothing that was written."""
        if self._is_file:
            with suppress(OSError):  # The next write reports it.
                os.fsync(self._stream.fileno())

    def close(self) -> bool:
        """Returns whether the last piece was written."""
        with self._stream:
            is_whole = not self._pending or (not self.losses.is_essential and self._flush(0))
        self.losses.add(0 if is_whole else self._pending_count)
        return is_whole

    def _flush(self, patience: float) -> bool:
        if not self._pending:
            return True
        try:
            self._write_to_file() if self._is_file else self._write_to_stream(patience)
        except OSError as error:
            if self.losses.is_essential:
                raise OSError(error.errno, error.strerror, self.losses.name) from error
            if isinstance(error, BrokenPipeError) and self.path == STANDARD_OUTPUT:
                self.losses.has_ended, self.losses.cause = True, "its reader has gone"
            else:
                self.losses.note_failure(error.strerror or str(error))
            return False
        self.losses.note_success()
        return True

    def _write_to_file(self) -> None:
        descriptor, written = self._stream.fileno(), 0
        try:
            while written < len(self._pending):
                written += os.write(descriptor, self._pending[written:])
        except OSError:
            if written:
                os.ftruncate(descriptor, os.lseek(descriptor, -written, os.SEEK_CUR))
            raise
        self._pending = memoryview(b"")

    def _write_to_stream(self, patience: float) -> None:
        """In pieces that a pipe with any room takes at once, so that a reader that stalls cannot hold up the exit."""
        descriptor = self._stream.fileno()
        while self._pending:
            if select.select([], [descriptor], [], _PATIENCE_SECONDS if self.losses.may_wait() else patience)[1]:
                self._pending = self._pending[os.write(descriptor, self._pending[: select.PIPE_BUF]) :]
            elif not self.losses.may_wait():
                raise TimeoutError(0, "its reader has stalled")
