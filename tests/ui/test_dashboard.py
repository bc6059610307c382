import json
import os
import shlex
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import nidsmon
from nidsmon.capture.frames import SECOND
from nidsmon.flows.flow import FLOW
from nidsmon.ui.app import Dashboard, Run
from nidsmon.ui.history import FlowStore, Timeline
from tests.factories import write_capture
from tests.scenes import DEMO


def screen_text(dashboard):
    return "\n".join(strip.text for strip in dashboard.screen._compositor.render_strips())


async def finish(pilot):
    for _ in range(300):
        await pilot.pause(0.1)
        if "finished" in screen_text(pilot.app):
            return await pilot.pause(0.3)
    raise AssertionError(screen_text(pilot.app))


@pytest.mark.parametrize("size", [(80, 24), (200, 60)])
async def test_it_shows_counters_the_plot_alerts_and_flows(generic, size):
    dashboard = Dashboard(Run(nidsmon.replay(DEMO, model=generic)))
    async with dashboard.run_test(size=size) as pilot:
        await finish(pilot)
        text = screen_text(dashboard)
        for part in (
            "generic on cpu",
            "packets 17,451",
            "dropped 0",
            "alerts 3",
            "1×",
            "looks like a SYN",
            "4,320 held",
        ):
            assert part in text
        assert "failed attempts" in text
        await pilot.press("r", "a")
        assert "failed attempts" not in screen_text(dashboard)
        assert "Anomalous flows" in screen_text(dashboard)
        assert "udp" not in screen_text(dashboard)
        await pilot.press("end")
        await pilot.pause(0.5)
        assert "paused" in screen_text(dashboard)


async def test_an_empty_capture_with_markup_in_its_name(generic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dashboard = Dashboard(Run(nidsmon.replay(write_capture(tmp_path / "[b]\x1b.pcap", []).name, model=generic)))
    async with dashboard.run_test() as pilot:
        await finish(pilot)
        for part in ("[b]\\x1b.pcap", "No alerts", "No flows"):
            assert part in screen_text(dashboard)


def test_the_store_keeps_the_newest_flows_at_their_latest():
    store, reports = FlowStore(capacity=4), np.zeros(8, FLOW)
    reports["id"], reports["ip_version"] = [0, 1, 2, 3, 4, 5, 0, 3], 4
    store.add(reports, np.array([9, 0, 0, 0, 0, 0, 9, 2.0]))
    assert store.flows["id"][store.newest_first(False)].tolist() == [5, 4, 3, 2]
    assert store.flows["id"][store.newest_first(True)].tolist() == [3]


@pytest.mark.parametrize("slides", [False, True])
def test_the_timeline_is_bounded_and_keeps_a_spike(slides):
    timeline = Timeline(slides)
    for minute in range(1, 3000):
        clock = minute * 60 * SECOND
        timeline.add(np.array([clock] * 2), np.array([0.1, 100 if minute == 2990 else 0.1]), clock, clock)
    curve = timeline.curve(100)
    assert len(curve.times) <= 100
    assert curve.highest.max() == 2
    assert (curve.span[1] - curve.span[0] < 2 * 3600) == slides


@pytest.fixture
def terminal(tmp_path):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")

    def tmux(*arguments):
        command = ["tmux", "-u", "-S", tmp_path / "tmux", *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"SHELL": "/bin/sh"}).stdout

    def wait_for(text):
        deadline = time.monotonic() + 90
        while text not in (screen := tmux("capture-pane", "-p")):
            assert time.monotonic() < deadline, screen
            time.sleep(0.2)
        return screen

    def start(line):
        tmux("new", "-d", "-x", "100", "-y", "30", f"{line}; echo status $?; sleep 60")

    tmux.wait_for, tmux.start = wait_for, start
    yield tmux
    tmux("kill-server")


NIDSMON = f"{shlex.quote(sys.executable)} -m nidsmon"


def test_in_a_real_terminal_it_reads_a_pipe_takes_keys_and_completes_its_outputs(terminal, tmp_path):
    terminal.start(f"cat {DEMO} | {NIDSMON} replay - --summary {tmp_path}/summary.json")
    assert "standard input" in terminal.wait_for("finished")
    terminal("send-keys", "q")
    assert "3 alerts" in terminal.wait_for("status 0")
    assert json.loads((tmp_path / "summary.json").read_text())["alerts"] == 3


def test_a_failure_restores_the_terminal_and_leaves_one_line(terminal):
    terminal.start(f"{NIDSMON} demo --speed max --alerts /dev/full")
    assert terminal.wait_for("status 1").split() == ["nidsmon:", "No", "space", "left", "on", "device", "status", "1"]
