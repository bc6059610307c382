"""Runs one command and measures its wall time and peak memory. Linux only."""

import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SAMPLE_SECONDS = 0.05
MOST_BYTES = 8e9
MEMORY_NOTE = (
    "Peak MB is resident memory: the kernel's peak for the largest process or, if higher, the sum over the process "
    f"tree sampled every {SAMPLE_SECONDS} s, in which shared pages count once per process."
)


class CommandFailed(Exception):
    pass


class CommandStopped(CommandFailed):
    pass


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int
    output: str


def measure(command: Sequence[str], folder: Path, most_seconds: float = math.inf) -> Measurement:
    """Runs the command in the folder. It is stopped, with its children, once it takes too long or too much memory.

    The kernel's peak for a child starts at its parent's size, so the caller must not import anything large.
    """
    output, errors = folder / "stdout.txt", folder / "stderr.txt"
    samples = [0]
    finished, stopped = threading.Event(), threading.Event()

    def sample(pid: int) -> None:
        while not finished.wait(SAMPLE_SECONDS):
            samples.append(_resident_bytes_of_tree(pid))
            if samples[-1] > MOST_BYTES or time.perf_counter() - started > most_seconds:
                stopped.set()
                os.killpg(pid, signal.SIGKILL)
                return

    with output.open("wb") as stdout, errors.open("wb") as stderr:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, process_group=0
        )
        threading.Thread(target=sample, args=(process.pid,), daemon=True).start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
        finally:
            finished.set()
            process.kill()  # Does nothing unless the wait was interrupted.
    if stopped.is_set():
        raise CommandStopped(f"stopped after {seconds:.0f} s, at {max(samples) / 1e6:,.0f} MB")
    if process.returncode != 0:
        last_line = errors.read_text(errors="replace").strip().splitlines()[-1:]
        raise CommandFailed(f"exit status {process.returncode}: {''.join(last_line)}")
    return Measurement(seconds, max(usage.ru_maxrss * 1024, *samples), output.read_text(errors="replace"))


def _resident_bytes_of_tree(pid: int) -> int:
    process = Path(f"/proc/{pid}")
    try:
        pages = int((process / "statm").read_text().split()[1])
        children = [int(child) for listing in process.glob("task/*/children") for child in listing.read_text().split()]
    except OSError:  # It ended meanwhile.
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(_resident_bytes_of_tree, children))
