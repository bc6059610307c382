"""Names the application and the server of a few packets, with nDPI.

nfstream forks, pins its caller's cores and hangs if its child dies, so it runs in a helper process with a deadline.
The packets go there through a pipe, and stay in memory.
"""

import ctypes
import json
import os
import select
import signal
import struct
import subprocess
import sys
import threading
from collections import Counter
from contextlib import suppress

_DEADLINE_SECONDS = 20
_LENGTH = struct.Struct("<I")
_MOST_NAMED = 3


class ApplicationNamer:
    def __init__(self) -> None:
        self._helper: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def name(self, pcap: bytes) -> str:
        """Such as "TLS.Google (www.google.com)". The text comes from the packets."""
        with self._lock:
            if self._helper is None:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
                # -P: a folder of captures is no place to import from.
                command = [sys.executable, "-P", __file__]
                self._helper = subprocess.Popen(command, start_new_session=True, **pipes)  # type: ignore[call-overload]
            helper = self._helper
            assert helper.stdin and helper.stdout
            with suppress(OSError, ValueError):
                helper.stdin.write(_LENGTH.pack(len(pcap)) + pcap)
                helper.stdin.flush()
                if select.select([helper.stdout], [], [], _DEADLINE_SECONDS)[0]:
                    return json.loads(helper.stdout.readline())
            self.close()
            return "not known: nfstream gave no answer"

    def close(self) -> None:
        helper, self._helper = self._helper, None
        if helper:
            with suppress(ProcessLookupError):
                os.killpg(helper.pid, signal.SIGKILL)
            helper.wait()


def _serve() -> None:
    from nfstream import NFStreamer

    while header := sys.stdin.buffer.read(_LENGTH.size):
        # Python's portable builds have no `os.memfd_create`.
        with os.fdopen(ctypes.CDLL(None).memfd_create(b"evidence", 0), "wb") as memory:
            memory.write(sys.stdin.buffer.read(*_LENGTH.unpack(header)))
            memory.flush()
            names: Counter[str] = Counter()
            for flow in NFStreamer(f"/proc/self/fd/{memory.fileno()}", n_meters=1):
                if flow.application_name != "Unknown":
                    remark = flow.requested_server_name or "guessed" * bool(flow.application_is_guessed)
                    names[flow.application_name + f" ({remark})" * bool(remark)] += 1
        more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        print(
            json.dumps(", ".join(name for name, _ in names.most_common(_MOST_NAMED)) + more or "none found"), flush=True
        )


if __name__ == "__main__":
    _serve()
