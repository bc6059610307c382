"""One network interface, through libpcap.

This module imports nothing compiled: the interface is opened, and root dropped, before the user's cache is found.
"""

import logging
import socket
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pcapy

from nidsmon.capture.frames import FRAME, MICROSECOND, SECOND, FrameBatch
from nidsmon.errors import InputError, NidsmonError, SourceLostError

ANY = "any"
BUFFER_BYTES = 64 << 20
BLOCK_TIMEOUT_MS = 100  # Each timeout uses up a block of the buffer, so a shorter one would lose packets sooner.
_SNAP_LENGTH = 262144  # Whole packets: pcapy's batches do not give the length on the wire.
_BATCH_FRAMES = 8192
_BATCH_BYTES = 4 << 20
_BATCH_ROW = np.dtype([("seconds", "u4"), ("microseconds", "u4"), ("offset", "u4"), ("captured", "u4")])
_NO_SUCH_DEVICE, _NO_PERMISSION, _NOT_UP, _NO_PROMISCUOUS_PERMISSION = -5, -8, -9, -11
_ROUTES = Path("/proc/thread-self/net/route")
_DELETION_SECONDS = 0.05  # An interface that is being deleted goes down first.

log = logging.getLogger(__name__)


def set_filter(handle: Any, expression: str) -> None:
    try:
        handle.setfilter(expression)
    except (pcapy.PcapError, ValueError) as error:
        raise InputError(f"bad filter {expression!r}: {error}") from error


def interface_names() -> list[str]:
    return [name for _, name in socket.if_nameindex()]


def default_interface() -> str:
    """That of the default route. Scapy could tell, but it loads pickles from the user's cache, and root is at hand."""
    routes = [line.split() for line in _ROUTES.read_text().splitlines()[1:]] if _ROUTES.exists() else []
    defaults = [(int(metric), name) for name, _, _, _, _, _, metric, mask, *_ in routes if not int(mask, 16)]
    if not defaults:
        raise InputError(f"there is no default route; choose an interface with -i: {', '.join(interface_names())}")
    return min(defaults)[1]


class Interface:
    def __init__(self, name: str, bpf: str | None) -> None:
        self.name = name
        self.dropped = self.outages = 0
        if name not in (*interface_names(), ANY):  # Without privilege, libpcap would blame that instead.
            raise self._refusal(_NO_SUCH_DEVICE)
        self._index = None if name == ANY else socket.if_nametoindex(name)
        self.handle = pcapy.create(name)
        self.handle.set_snaplen(_SNAP_LENGTH)
        self.handle.set_promisc(True)
        self.handle.set_timeout(BLOCK_TIMEOUT_MS)
        self.handle.set_buffer_size(BUFFER_BYTES)
        if (status := self.handle.activate()) < 0:
            raise self._refusal(status)
        if bpf:
            set_filter(self.handle, bpf)
        self.handle.setnonblock(1)  # A blocking read ignores its timeout on a silent link.
        self._drop_counter = 0
        self._batch_frames = 1

    def _refusal(self, status: int) -> NidsmonError:
        if status == _NO_SUCH_DEVICE:
            return InputError(f"there is no interface {self.name!r}; this machine has: {', '.join(interface_names())}")
        if status in (_NO_PERMISSION, _NO_PROMISCUOUS_PERMISSION):
            return InputError(
                f"no permission to capture on {self.name}: run `sudo {sys.argv[0]} watch`, which drops root once the "
                "interface is open, or give the process CAP_NET_RAW"
            )
        if status == _NOT_UP:
            return InputError(f"the interface {self.name} is down")
        return NidsmonError(f"cannot capture on {self.name}: libpcap error {status}")

    def fileno(self) -> int:
        return self.handle.getfd()

    def discard_broken_backlog(self) -> None:
        """Traffic that came during start-up is used, unless it overflowed: the gap would look like failed flows."""
        if self._new_drops():
            started = time.time_ns()
            while len(frames := self.read().frames) and frames["time"][-1] < started:
                pass
            self.dropped = 0

    def read(self) -> FrameBatch:
        """The frames that are waiting, if any. Raises `SourceLostError` once the interface is gone."""
        try:
            data, packed_rows = self.handle.next_batch(self._batch_frames)
        except pcapy.PcapError as error:
            self._note_outage(error)
            return FrameBatch()
        self.dropped += self._new_drops()
        rows = np.frombuffer(packed_rows, _BATCH_ROW)
        if not len(rows):
            self._check_presence()
            return FrameBatch()
        self._batch_frames = min(_BATCH_FRAMES, _BATCH_BYTES * len(rows) // max(len(data), 1))
        frames = np.empty(len(rows), FRAME)
        frames["time"] = rows["seconds"].astype(np.int64) * SECOND + rows["microseconds"] * MICROSECOND
        frames["offset"] = rows["offset"]
        frames["captured"] = frames["wire_length"] = rows["captured"]
        frames["link_type"] = self.handle.datalink()
        frames["kept"] = 1
        # Numba would compile everything a second time for a read-only array.
        return FrameBatch(np.frombuffer(data, np.uint8).copy(), frames)

    def _note_outage(self, error: Exception) -> None:
        """libpcap reports it once, and the kernel resumes the capture when the interface is up again."""
        time.sleep(_DELETION_SECONDS)
        self._check_presence()
        if "down" not in str(error):
            raise SourceLostError(f"capture on {self.name} failed: {error}") from error
        self.outages += 1
        log.warning("the interface %s went down; capture resumes when it is up", self.name)

    def _check_presence(self) -> None:
        """By its number: a new interface of the same name is another, and cannot be opened without root."""
        if self._index is not None and self._index not in dict(socket.if_nameindex()):
            raise SourceLostError(f"capture on {self.name} failed: the interface disappeared")

    def _new_drops(self) -> int:
        earlier, self._drop_counter = self._drop_counter, self.handle.stats()[1]
        return (self._drop_counter - earlier) % 2**32  # libpcap's counter wraps.
