"""Runs a stage of the pipeline in its own thread, behind a bounded queue."""

import queue
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from contextvars import copy_context

IDLE_SECONDS = 0.1


class _Finished:
    def __init__(self, error: BaseException | None = None) -> None:
        self.error = error


def in_background[T](items: Generator[T], depth: int) -> Generator[T | None]:
    """Yield `items`, produced up to `depth` ahead, and None whenever the producer has been idle for a moment.

    The producer's exception is raised here. Closing this generator closes `items` at its next yield.
    """
    ready: queue.Queue[T | _Finished] = queue.Queue(depth)
    abandoned = threading.Event()

    def produce() -> None:
        finished = _Finished()
        try:
            with closing(items):
                for item in items:
                    ready.put(item)
                    if abandoned.is_set():
                        return
        except BaseException as error:
            finished.error = error
        if not abandoned.is_set():
            ready.put(finished)

    # A daemon, because it may be blocked on a silent pipe when the program ends.
    threading.Thread(target=copy_context().run, args=[produce], daemon=True).start()
    try:
        while True:
            item = None
            with suppress(queue.Empty):
                item = ready.get(timeout=IDLE_SECONDS)
            if isinstance(item, _Finished):
                if item.error:
                    raise item.error
                return
            yield item
    finally:
        abandoned.set()
        with suppress(queue.Empty):
            ready.get_nowait()  # Unblocks a producer that waits for room.
