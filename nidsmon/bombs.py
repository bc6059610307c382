"""Reads gzip, and refuses a file that unpacks to far more than real data does."""

import gzip
import io

from nidsmon.errors import InputError

MAX_EXPANSION = 900  # Deflate gives 1,032 at most, on a run of one byte.
_UNSUSPICIOUS_BYTES, _UNSUSPICIOUS_PACKETS = 32 << 20, 1 << 20
_PIECE_BYTES = 16 << 10


class _Counted:
    """In small pieces, because what is read ahead makes the expansion look smaller."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self.stream, self.fileno, self.count = stream, stream.fileno, 0

    def read(self, size: int) -> bytes:
        data = self.stream.read(min(size, _PIECE_BYTES))
        self.count += len(data)
        return data


class GuardedGzip(gzip.GzipFile):
    """Read it with `read1`, as a text wrapper does. Closing it closes `stream`."""

    def __init__(self, stream: io.BufferedIOBase, name: str) -> None:
        self._stored = _Counted(stream)
        self._name, self._unpacked = name, 0
        super().__init__(fileobj=self._stored, mode="rb")  # type: ignore[call-overload]  # It never seeks.

    def read1(self, size: int = -1) -> bytes:
        data = super().read1(size)
        self._unpacked += len(data)
        if self._unpacked > max(_UNSUSPICIOUS_BYTES, MAX_EXPANSION * self._stored.count):
            raise self._refusal()
        return data

    def check_packets(self, count: int) -> None:
        """A real packet's time and headers take several bytes even when packed."""
        if count > max(_UNSUSPICIOUS_PACKETS, self._stored.count):
            raise self._refusal()

    def close(self) -> None:
        super().close()
        self._stored.stream.close()

    def _refusal(self) -> InputError:
        sizes = f"{self._stored.count:,} bytes unpack to {self._unpacked:,}"
        return InputError(f"{self._name} looks like a gzip bomb: {sizes}; if you trust it, unpack it first")
