"""In a real terminal."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time

import pytest

from captures.lab.network import Network, why_unavailable
from tests.scenes import DEMO

NIDSMON = f"{shlex.quote(sys.executable)} -m nidsmon"


@pytest.fixture
def terminal(tmp_path):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")

    def tmux(*arguments):
        command = ["tmux", "-u", "-S", tmp_path / "tmux", *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"SHELL": "/bin/sh"}).stdout

    def wait_for(text):
        deadline = time.monotonic() + 120
        while text not in (screen := tmux("capture-pane", "-p")):
            assert time.monotonic() < deadline, screen
            time.sleep(0.2)
        return screen

    tmux.wait_for = wait_for
    tmux.start = lambda line: tmux("new", "-d", "-x", "100", "-y", "30", f"{line}; echo status $?; sleep 60")
    yield tmux
    tmux("kill-server")


def test_it_reads_a_pipe_takes_keys_typed_at_once_and_completes_its_outputs(terminal, tmp_path):
    terminal.start(f"cat {DEMO} | NO_COLOR=1 {NIDSMON} replay - --summary {tmp_path}/summary.json")
    assert "standard input" in terminal.wait_for("finished")
    terminal("send-keys", "/src:198.18.219.251/32 port:22", "Enter")
    terminal.wait_for("1 of 23 by start")
    terminal("send-keys", "q")
    assert "3 alerts" in terminal.wait_for("status 0")
    assert json.loads((tmp_path / "summary.json").read_text())["alerts"] == 3


def test_a_failure_restores_the_terminal_and_leaves_one_line(terminal):
    terminal.start(f"{NIDSMON} demo --speed max --alerts /dev/full")
    assert terminal.wait_for("status 1").strip() == "nidsmon: /dev/full: No space left on device\nstatus 1"


def test_bare_nidsmon_explains_a_wrong_choice_and_then_watches_an_interface(terminal):
    if reason := why_unavailable("nmap"):
        pytest.skip(reason)
    with Network() as network:
        server, client = network.add_host("server", "10.99.0.1"), network.add_host("client", "10.99.0.2")
        terminal.start(f"{shlex.join(server.command())} {NIDSMON}")
        terminal.wait_for("Watch lab0")
        terminal("send-keys", "j", "Enter")
        terminal.wait_for("Its path")
        terminal("send-keys", "missing.pcap", "Enter")
        terminal.wait_for("cannot read missing.pcap")
        terminal("send-keys", "j", "j", "Enter")
        terminal.wait_for("No alerts so far")
        client.run("nmap", "-n", "-Pn", "-sS", "--host-timeout", "20s", server.address)
        terminal.wait_for("a port scan")
        terminal("send-keys", "q")
        assert "1 alert" in terminal.wait_for("status 0")
