"""Runs one command and measures its wall time and peak memory. Linux only."""

import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SAMPLE_SECONDS = 0.05
MOST_BYTES = 8e9
_MOST_OUTPUT = 1 << 20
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
    peak_own_bytes: int  # Without the pages of files, such as libraries, which the kernel can take back.


def measure(
    command: Sequence[str], folder: Path, most_seconds: float = math.inf, most_own_bytes: float = math.inf
) -> Measurement:
    """Runs the command in the folder. It is stopped, with its children, once it takes too long or too much memory.

    The kernel's peak for a child starts at its parent's size, so the caller must not import anything large.
    """
    output, errors = folder / "stdout.txt", folder / "stderr.txt"
    samples, own_samples = [0], [0]
    finished, stopped = threading.Event(), threading.Event()

    def sample(pid: int) -> None:
        while not finished.wait(SAMPLE_SECONDS):
            samples.append(_resident_bytes_of_tree(pid))
            own_samples.append(own_bytes(pid))
            is_too_large = samples[-1] > MOST_BYTES or own_samples[-1] > most_own_bytes
            if is_too_large or time.perf_counter() - started > most_seconds:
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
    peak = max(usage.ru_maxrss * 1024, *samples)
    with output.open(errors="replace") as text:
        return Measurement(seconds, peak, text.read(_MOST_OUTPUT), max(own_samples))


def own_bytes(pid: int) -> int:
    """A process's anonymous memory, which is what a cap such as systemd's MemoryMax cannot take back."""
    with suppress(OSError):
        resident, shared = map(int, Path(f"/proc/{pid}/statm").read_text().split()[1:3])
        return (resident - shared) * os.sysconf("SC_PAGE_SIZE")
    return 0


def _resident_bytes_of_tree(pid: int) -> int:
    process = Path(f"/proc/{pid}")
    try:
        pages = int((process / "statm").read_text().split()[1])
        children = [int(child) for listing in process.glob("task/*/children") for child in listing.read_text().split()]
    except OSError:  # It ended meanwhile.
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(_resident_bytes_of_tree, children))
