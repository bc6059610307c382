"""A network interface, through libpcap.

This module imports nothing compiled: the interface is opened, and root dropped, before the user's cache is found.
"""

import math
import os
import pwd
import select
import socket
import sys
import time
from typing import Any

import numpy as np
import pcapy

from nidsmon.capture.frames import FRAME, MICROSECOND, SECOND, Batches, FrameBatch, Source
from nidsmon.errors import InputError, NidsmonError

_SNAP_LENGTH = 262144  # Whole packets: pcapy's batches do not give the length on the wire.
BUFFER_BYTES = 64 << 20
_BLOCK_TIMEOUT_MS = 100  # Each timeout uses up a block of the buffer, so a shorter one would lose packets sooner.
_DELIVERY_DELAY = SECOND // 2  # By then the kernel has handed a packet over.
_BATCH_FRAMES = 8192
_BATCH_BYTES = 4 << 20
_BATCH_ROW = np.dtype([("seconds", "u4"), ("microseconds", "u4"), ("offset", "u4"), ("captured", "u4")])
_NO_SUCH_DEVICE, _NO_PERMISSION, _NOT_UP, _NO_PROMISCUOUS_PERMISSION = -5, -8, -9, -11


def set_filter(handle: Any, expression: str) -> None:
    try:
        handle.setfilter(expression)
    except (pcapy.PcapError, ValueError) as error:
        raise InputError(f"bad filter {expression!r}: {error}") from error


def interface_names() -> list[str]:
    return [name for _, name in socket.if_nameindex()]


def default_interface() -> str:
    """The interface of the default route."""
    from scapy.all import conf  # Slow to import, and seldom needed.

    name = conf.route.route(verbose=0)[0]
    if name == conf.loopback_name:
        raise InputError(f"there is no default route; choose an interface with -i: {', '.join(interface_names())}")
    return str(name)


def drop_root() -> None:
    """Under sudo, become the invoking user for good."""
    uid = int(os.environ.get("SUDO_UID", 0))
    if os.geteuid() != 0 or uid == 0:
        return
    user = pwd.getpwuid(uid)
    gid = int(os.environ.get("SUDO_GID", user.pw_gid))
    os.initgroups(user.pw_name, gid)
    os.setgid(gid)
    os.setuid(uid)
    os.environ.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)


class LiveSource(Source):
    live = is_interface = True

    def __init__(self, interface: str | None = None, bpf: str | None = None, seconds: float | None = None) -> None:
        self.name = interface or default_interface()
        self._seconds = math.inf if seconds is None else seconds
        if self.name not in (*interface_names(), "any"):  # Without privilege, libpcap would blame that instead.
            raise self._refusal(_NO_SUCH_DEVICE)
        self._handle = pcapy.create(self.name)
        self._handle.set_snaplen(_SNAP_LENGTH)
        self._handle.set_promisc(True)
        self._handle.set_timeout(_BLOCK_TIMEOUT_MS)
        self._handle.set_buffer_size(BUFFER_BYTES)
        if (status := self._handle.activate()) < 0:
            raise self._refusal(status)
        if bpf:
            set_filter(self._handle, bpf)
        self._handle.setnonblock(1)  # A blocking read ignores its timeout on a silent link.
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

    def batches(self) -> Batches:
        with self._handle:
            self._discard_broken_backlog()
            end = time.monotonic() + self._seconds
            while not self.stopping and time.monotonic() < end:
                yield self._read()
            # What arrived before the end still belongs to the run.
            last_moment = time.time_ns()
            while (batch := self._read()).now < last_moment:
                in_time = batch.frames["time"] <= last_moment
                yield FrameBatch(batch.data, batch.frames[in_time])
                if not in_time.all():
                    return

    def _discard_broken_backlog(self) -> None:
        """Traffic that came during start-up is used, unless it overflowed: the gap would look like failed flows."""
        if self._new_drops():
            started = time.time_ns()
            while len(frames := self._read().frames) and frames["time"][-1] < started:
                pass
            self.dropped = 0

    def _new_drops(self) -> int:
        earlier, self._drop_counter = self._drop_counter, self._handle.stats()[1]
        return (self._drop_counter - earlier) % 2**32  # libpcap's counter wraps.

    def _read(self) -> FrameBatch:
        select.select([self._handle.getfd()], [], [], _BLOCK_TIMEOUT_MS / 1000)
        delivered_until = time.time_ns() - _DELIVERY_DELAY
        try:
            data, packed_rows = self._handle.next_batch(self._batch_frames)
        except pcapy.PcapError as error:
            self.failure, self.stopping = f"capture on {self.name} failed: {error}", True
            return FrameBatch(now=time.time_ns())
        self.dropped += self._new_drops()
        rows = np.frombuffer(packed_rows, _BATCH_ROW)
        if not len(rows):
            return FrameBatch(now=delivered_until)
        self._batch_frames = min(_BATCH_FRAMES, _BATCH_BYTES * len(rows) // max(len(data), 1))
        frames = np.empty(len(rows), FRAME)
        frames["time"] = rows["seconds"].astype(np.int64) * SECOND + rows["microseconds"] * MICROSECOND
        frames["offset"] = rows["offset"]
        frames["captured"] = frames["wire_length"] = rows["captured"]
        frames["link_type"] = self._handle.datalink()
        frames["kept"] = 1
        # Numba would compile everything a second time for a read-only array.
        return FrameBatch(np.frombuffer(data, np.uint8).copy(), frames)
