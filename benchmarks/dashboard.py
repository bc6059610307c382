"""Times the dashboard in a pseudo-terminal, during a full-speed replay that has filled its store of a million flows.

python -m benchmarks.dashboard
"""

import argparse
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil

from benchmarks.speed import generated_capture, warm_page_cache

NIDSMON = [sys.executable, "-m", "nidsmon"]
COLUMNS, ROWS = 200, 60
_ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=$ ]*[a-zA-Z]")
_FULL_STORE = r" of 1,0[0-9][0-9],[0-9]{3} by"
_SORTS = ("source", "destination", "protocol", "state", "duration", "packets", "sent", "received", "score", "start")
_FILTERS = ("host:10.0.0.0/8 port:443", "proto:udp !dport:53", "score>0.2 bytes>1k")
_CLEAR_BOX = "\x15"


class Terminal:
    """The dashboard, seen as the bytes that it writes."""

    def __init__(self, *arguments: object, prefix: Sequence[str] = ()) -> None:
        self._screen, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HH4x", ROWS, COLUMNS))
        environment = os.environ | {"TERM": "xterm-256color", "LANG": "C.UTF-8"}
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        command = [*prefix, *NIDSMON, *map(str, arguments)]
        self.process = subprocess.Popen(command, env=environment, start_new_session=True, **streams)  # type: ignore[call-overload]
        os.close(theirs)
        self.has_finished = False

    def answer(self, keys: str, pattern: str, seconds: float = 600) -> float:
        """Press keys, and return how long it takes for `pattern` to be drawn. Infinite if it is not."""
        while select.select([self._screen], [], [], 0)[0]:
            self._read()
        started, drawn = time.perf_counter(), b""
        os.write(self._screen, keys.encode())
        while not re.search(pattern.encode(), _ESCAPES.sub(b"", drawn)):
            if not select.select([self._screen], [], [], max(started + seconds - time.perf_counter(), 0))[0]:
                return np.inf
            drawn = drawn[-2000:] + self._read()
        return time.perf_counter() - started

    def _read(self) -> bytes:
        drawn = os.read(self._screen, 1 << 20)
        self.has_finished |= b"finished" in drawn
        return drawn

    def rest(self, seconds: float) -> None:
        self.answer("", "(?!)", seconds)

    def share_of_core(self, seconds: float) -> float:
        process = psutil.Process(self.process.pid)
        process.cpu_percent()
        self.rest(seconds)
        return process.cpu_percent() / 100

    def quit(self) -> None:
        self.process.terminate()
        self.answer("", "packets.* flows.* anomalous; ")
        self.process.wait()
        os.close(self._screen)


def headless_seconds(capture: Path) -> float:
    """From the line that announces scoring to the line that sums it up."""
    command = [*NIDSMON, "replay", str(capture)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        times = [time.perf_counter() for line in process.stdout or () if re.match("Scoring|.* anomalous; ", line)]
    return times[1] - times[0]


def dashboard_seconds(capture: Path, tab: str) -> float:
    terminal = Terminal("replay", capture)
    terminal.answer("", "Overview")
    seconds = terminal.answer(tab, "finished")
    terminal.quit()
    return seconds


def latencies(capture: Path) -> tuple[dict[str, list[float]], float, float]:
    """Seconds by kind of action, then the idle share of a core, and the memory in MB."""
    terminal = Terminal("replay", capture)
    terminal.answer("", "Overview")
    terminal.answer("2", _FULL_STORE)
    times: dict[str, list[float]] = {"key": [], "sort": [], "filter": []}

    def record(kind: str, keys: str, pattern: str) -> None:
        seconds = terminal.answer(keys, pattern, 5)
        if not terminal.has_finished:
            times[kind].append(seconds)
        terminal.rest(0.1)

    filters = cycle(_FILTERS)
    while not terminal.has_finished:
        for key in _SORTS:
            record("sort", "s", f"by {key}")
            for row in range(2, 5):
                record("key", "j", f"[^0-9,]{row} of ")
        for _ in _FILTERS:
            terminal.answer("/", "Done", 5)
            record("filter", f"\x1b[200~{next(filters)}\x1b[201~", r"(none|1 of [0-9]{0,3},?[0-9]{1,3}) by")
            record("filter", _CLEAR_BOX, _FULL_STORE)
            terminal.answer("\r", "Open", 5)
    terminal.answer("1", "Reconstruction")
    terminal.rest(3)
    idle, memory = terminal.share_of_core(10), psutil.Process(terminal.process.pid).memory_info().rss / 1e6
    terminal.quit()
    return times, idle, memory


def waiting_share(capture: Path) -> float:
    """While a replay is paused the pipeline ticks, as it does on a silent link."""
    terminal = Terminal("replay", capture, "--speed", 100)
    terminal.answer("", "Overview")
    terminal.rest(2)
    terminal.answer(" ", "paused")
    terminal.rest(4)
    share = terminal.share_of_core(10)
    terminal.quit()
    return share


def _medians(runs: int, measures: Sequence[Callable[[], float]]) -> list[float]:
    return np.median([[measure() for measure in measures] for _ in range(runs)], axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--packets", type=int, default=12_000_000)
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    capture = generated_capture("short", given.packets, 1)
    warm_page_cache(capture)
    waiting = waiting_share(capture)  # First, because it also fills the compile cache.
    times, idle, memory = latencies(capture)
    print("| Measure | Result |\n| --- | --- |")
    for kind, seconds in times.items():
        median, high = np.quantile(seconds, [0.5, 0.95], method="higher") * 1000
        print(f"| A {kind}: median, 95th percentile of {len(seconds)} | {median:.0f} ms, {high:.0f} ms |")
    print(
        f"| Share of a core, finished and paused | {idle:.1%}, {waiting:.1%} |\n| Memory | {memory:,.0f} MB |",
        flush=True,
    )
    tabs = {"Overview": "1", "Flows": "2"}
    measures = [
        partial(headless_seconds, capture),
        *(partial(dashboard_seconds, capture, key) for key in tabs.values()),
    ]
    headless, *shown = _medians(given.runs, measures)
    for name, seconds_shown in zip(tabs, shown, strict=True):
        print(f"| Rate of detection on {name} | {headless / seconds_shown:.0%} of headless ({headless:.1f} s) |")


if __name__ == "__main__":
    main()
