"""nidsmon as a process of its own."""

import json
import subprocess
import sys
import time

NIDSMON = [sys.executable, "-m", "nidsmon"]


def when_ready(process, ready="Scoring"):
    """What it has said by then is in `process.said`."""
    process.said = ""
    while ready not in process.said:
        line = process.stderr.readline()
        assert line, process.said
        process.said += line if isinstance(line, str) else line.decode()
    return process


def start(host, *command, ready):
    return when_ready(host.spawn(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True), ready)


def watch(host, *options):
    return start(host, *NIDSMON, "watch", "-i", host.interface, *options, ready="Scoring")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def events_in(path, kind=None):
    """Of the lines that are complete."""
    events = map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else ())
    return [event for event in events if kind in (None, event["event_type"])]
