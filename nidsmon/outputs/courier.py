"""Delivers events to a server from a thread of its own, so that one that is slow or gone holds up no detection."""

import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Protocol

from nidsmon.outputs.eve import Event
from nidsmon.outputs.losses import Losses

MAX_WAITING = 10_000
RETRY_SECONDS = (0.5, 1, 2, 4, 8, 15, 30)
TIMEOUT_SECONDS = 5
_LAST_SECONDS = 2  # For what still waits when a live run ends.
_LONGEST_OUTAGE = 10  # A replay waits for a slow server, and this long for one that fails.
_POLL_SECONDS = 0.05

NoteRoute = Callable[[int, str, str, int], None]  # A protocol, this host's address, and a server's address and port.


class RefusedError(OSError):
    """Trying again would not help."""


class Destination(Protocol):
    name: str

    def message(self, event: Event) -> bytes | None:
        """None for an event that it does not take."""

    def send(self, message: bytes, note_route: NoteRoute) -> None:
        """Raises `OSError`."""

    def close(self) -> None: ...


def note_routes(host: str, port: int, protocol: int, note_route: NoteRoute) -> None:
    """Connecting a datagram socket sends nothing, and shows which of this host's addresses would be used."""
    for family, *_, address in socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM):
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(address)
            note_route(protocol, probe.getsockname()[0], probe.getpeername()[0], port)


class Courier:
    def __init__(self, destination: Destination, losses: Losses, note_route: NoteRoute) -> None:
        self._destination, self._losses, self._note_route = destination, losses, note_route
        self._waiting: deque[bytes] = deque()  # The first is being delivered.
        self._changed = threading.Condition()
        self._failing_since: float | None = None
        self._posted_at = 0.0
        self._is_closed = False
        # A daemon, because it may be waiting for a server when the program ends.
        threading.Thread(target=self._run, daemon=True).start()

    def post(self, event: Event) -> None:
        if (message := self._destination.message(event)) is None:
            return
        with self._changed:
            while len(self._waiting) >= MAX_WAITING and self._is_worth_waiting():
                self._changed.wait(_POLL_SECONDS)
            if len(self._waiting) >= MAX_WAITING:
                self._losses.add(1)
                self._losses.note_failure(self._losses.cause if self._failing_since else "it cannot keep up")
                return
            self._waiting.append(message)
            self._posted_at = time.monotonic()
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            while self._waiting and (self._is_worth_waiting() or time.monotonic() < self._posted_at + _LAST_SECONDS):
                self._changed.wait(_POLL_SECONDS)
            self._losses.add(len(self._waiting))
            self._losses.cause = self._losses.cause or "it did not answer in time"
            self._is_closed = True
            self._changed.notify_all()

    def _is_worth_waiting(self) -> bool:
        since = self._failing_since
        return self._losses.may_wait() and (since is None or time.monotonic() - since < _LONGEST_OUTAGE)

    def _run(self) -> None:
        with closing(self._destination):
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._waiting or self._is_closed)
                    if self._is_closed:
                        return
                is_delivered = self._deliver(self._waiting[0])
                with self._changed:
                    self._waiting.popleft()
                    self._losses.add(not (is_delivered or self._is_closed))
                    if is_delivered and not (self._waiting or self._is_closed):
                        self._losses.note_success()
                    self._changed.notify_all()

    def _deliver(self, message: bytes) -> bool:
        for pause in (*RETRY_SECONDS, None):
            started = time.monotonic()
            try:
                self._destination.send(message, self._note_route)
            except OSError as error:
                with self._changed:
                    if self._is_closed:
                        break
                    self._failing_since = self._failing_since or started
                    self._losses.note_failure(error.strerror or str(error))
                    if pause is None or isinstance(error, RefusedError):
                        break
                    if self._changed.wait_for(lambda: self._is_closed, pause):
                        break
            else:
                self._failing_since = None
                return True
        return False
