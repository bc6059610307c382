"""EVE events as syslog messages: RFC 5424 over UDP or TCP, or the short form that a local socket expects.

The standard library's handler has no time limit on connecting again, and hides every failure.
"""

import os
import select
import socket
from datetime import datetime
from urllib.parse import urlsplit

from nidsmon.errors import InputError
from nidsmon.outputs.courier import TIMEOUT_SECONDS, NoteRoute, note_routes
from nidsmon.outputs.eve import Event, encoded

_PROTOCOLS = {"udp": socket.IPPROTO_UDP, "tcp": socket.IPPROTO_TCP}
_PORT = 514
_LOCAL0 = 16 << 3
_LEVELS = {1: 3, 2: 4, 3: 5}  # An alert's severity as err, warning and notice.
_INFO = 6
_REFUSAL_SECONDS = 0.002  # In which a nearby host says that nothing listens on its port.


class Syslog:
    def __init__(self, address: str) -> None:
        self.name = f"syslog at {address}"
        self._socket: socket.socket | None = None
        self._path = address if address.startswith("/") else None
        self._protocol, self._host, self._port = (0, "", 0) if self._path else _parse(address)

    def message(self, event: Event) -> bytes:
        """JSON escapes every control character, so no event can pass for two."""
        level = _LEVELS[event["alert"]["severity"]] if "alert" in event else _INFO
        if self._path:
            return f"<{_LOCAL0 + level}>nidsmon[{os.getpid()}]: ".encode() + encoded(event)
        time = datetime.fromisoformat(event["timestamp"]).isoformat()
        header = f"<{_LOCAL0 + level}>1 {time} {socket.gethostname()} nidsmon {os.getpid()} {event['event_type']} - "
        return header.encode() + encoded(event) + b"\n" * (self._protocol == socket.IPPROTO_TCP)

    def send(self, message: bytes, note_route: NoteRoute) -> None:
        # A server says nothing but that it has hung up. The first write after that would vanish without an error.
        if self._socket and select.select([self._socket], [], [], 0)[0]:
            self.close()
        try:
            self._socket = self._socket or self._connect(note_route)
            self._socket.sendall(message)
            if self._protocol == socket.IPPROTO_UDP and select.select([self._socket], [], [], _REFUSAL_SECONDS)[0]:
                self._socket.recv(1)
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None

    def _connect(self, note_route: NoteRoute) -> socket.socket:
        if self._path:
            return _datagram_socket(socket.AF_UNIX, self._path)
        note_routes(self._host, self._port, self._protocol, note_route)
        if self._protocol == socket.IPPROTO_TCP:
            return socket.create_connection((self._host, self._port), TIMEOUT_SECONDS)
        family, *_, address = socket.getaddrinfo(self._host, self._port, type=socket.SOCK_DGRAM)[0]
        return _datagram_socket(family, address)


def _datagram_socket(family: int, address: str | tuple[object, ...]) -> socket.socket:
    opened = socket.socket(family, socket.SOCK_DGRAM)
    opened.settimeout(TIMEOUT_SECONDS)
    try:
        opened.connect(address)
    except OSError:
        opened.close()
        raise
    return opened


def _parse(address: str) -> tuple[int, str, int]:
    try:
        parts = urlsplit(address if "://" in address else f"udp://{address}")
        if parts.scheme in _PROTOCOLS and parts.hostname and parts.hostname.encode("idna") and parts.path in ("", "/"):
            return _PROTOCOLS[parts.scheme], parts.hostname, parts.port or _PORT
    except ValueError:
        pass
    raise InputError(f"{address!r} is no syslog address such as /dev/log, udp://HOST:514 or tcp://HOST:514")
