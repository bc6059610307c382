"""Servers on loopback, or in a test host."""

import json
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.cli.running import wait_until

HANG = 0


class Hook(ThreadingHTTPServer):
    """Answers with `statuses` in turn, and with the last from then on."""

    def __init__(self, *statuses, address="127.0.0.1"):
        super().__init__((address, 0), _Handler)
        self.statuses, self.requests, self.released = list(statuses), [], threading.Event()
        self.url = f"http://{address}:{self.server_port}/secret"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)  # The usual one also looks its own name up.
        self.server_port = self.socket.getsockname()[1]

    def server_close(self):
        self.released.set()
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.headers["Content-Type"] == "application/json"
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        statuses = self.server.statuses
        if (status := statuses.pop(0) if len(statuses) > 1 else statuses[0]) == HANG:
            self.server.released.wait(30)
            return
        self.send_response_only(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Rsyslog:
    def __init__(self, folder):
        if not shutil.which("rsyslogd"):
            pytest.skip("rsyslog is not installed")
        self._folder, port = folder, free_port()
        self.addresses = {name: f"{name}://127.0.0.1:{port}" for name in ("udp", "tcp")} | {"local": f"{folder}/log"}
        (folder / "rsyslog.conf").write_text(f"""
            global(processInternalMessages="on")
            module(load="imudp") module(load="imtcp") module(load="imuxsock" SysSock.Use="off")
            input(type="imudp" address="127.0.0.1" port="{port}")
            input(type="imtcp" address="127.0.0.1" port="{port}")
            input(type="imuxsock" socket="{folder}/log")
            template(name="fields" type="string" string="%programname%\\t%pri-text%\\t%timereported:::date-unixtimestamp%\\t%msg%\\n")
            action(type="omfile" file="{folder}/messages" template="fields")
        """)  # noqa: E501
        self.start()

    def start(self):
        starts = len(self._lines("rsyslogd", "start"))
        self._process = subprocess.Popen(["rsyslogd", "-n", "-f", self._folder / "rsyslog.conf", "-iNONE"])
        with ExitStack() as unless_ready:
            unless_ready.callback(self.close)
            wait_until(lambda: len(self._lines("rsyslogd", "start")) > starts, 5)
            unless_ready.pop_all()

    def close(self):
        self._process.terminate()
        self._process.wait()

    def messages(self):
        """The priority, the time and the event of each."""
        return [(priority, int(time), json.loads(text)) for _, priority, time, text in self._lines("nidsmon")]

    def _lines(self, program, ending=""):
        path = self._folder / "messages"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [line.split("\t") for line in lines if line.startswith(f"{program}\t") and line.endswith(ending)]
