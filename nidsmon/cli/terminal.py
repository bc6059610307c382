"""Messages, progress and signals."""

import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from nidsmon.wording import printable

if TYPE_CHECKING:
    from rich.progress import Progress

    from nidsmon.capture.frames import Source

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_PROGRESS_SECONDS = 0.1


def say(message: str) -> None:
    with suppress(OSError):  # A terminal that is gone, or a full disk, must not end the work.
        print(printable(message), file=sys.stderr, flush=True)


def show(result: str) -> None:
    print(printable(result), flush=True)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def report_logs() -> None:
    logger = logging.getLogger("nidsmon")
    logger.handlers = [_Messages()]
    logger.setLevel(logging.INFO)


@contextmanager
def stopping_on_signal(stop: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM ends the work in good order; a second interrupts it."""

    def handle(*_: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.default_int_handler)
        stop()

    with handling(signal.SIGINT, handle), handling(signal.SIGTERM, handle):
        yield


@contextmanager
def handling(number: int, handler: Any) -> Iterator[None]:
    earlier = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, earlier)


def progress_bar() -> "Progress":
    """On standard error, if that is a terminal."""
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn())
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        *columns,
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
        redirect_stdout=sys.stdout.isatty(),
    )


@contextmanager
def showing_progress(source: "Source") -> Iterator[None]:
    if source.progress is None or not sys.stderr.isatty():
        yield
        return
    finished = threading.Event()

    def follow() -> None:
        while not finished.wait(_PROGRESS_SECONDS):
            bar.update(task, completed=source.progress)

    with progress_bar() as bar:
        task = bar.add_task("Reading", total=1)
        threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            finished.set()


@contextmanager
def training_progress() -> Iterator[Callable[[int, int, float], None]]:
    """A bar that appears with the first step."""
    bar = progress_bar()
    task = bar.add_task("Training", start=False)

    def advance(done: int, steps: int, loss: float) -> None:
        if done == 1:
            bar.start()
            bar.start_task(task)
        bar.update(task, completed=done, total=steps, description=f"Training, loss {loss:7.4f}")

    try:
        yield advance
    finally:
        bar.stop()
