"""What an output could not take."""

import logging
import math
import threading
import time
from collections.abc import Callable

from nidsmon.wording import counted

_SECONDS_BETWEEN_WARNINGS = 60

log = logging.getLogger(__name__)


class Losses:
    """`may_wait` says whether the run can stand still for a slow output. One that `is_essential` ends it by failing."""

    def __init__(
        self, name: str, unit: str, may_wait: Callable[[], bool] = lambda: True, is_essential: bool = False
    ) -> None:
        self.name, self.may_wait, self.is_essential = name, may_wait, is_essential
        self.count = 0
        self.cause = ""  # Of the latest failure.
        self.has_ended = False  # Nothing will ever read it again.
        self._unit = unit
        self._awaits_recovery, self._warned_at = False, -math.inf
        self._lock = threading.Lock()

    def __str__(self) -> str:
        return f"lost {counted(self.count, self._unit)} for {self.name}: {self.cause}"

    def add(self, count: int) -> None:
        with self._lock:
            self.count += count

    def note_failure(self, cause: str) -> None:
        self.cause = cause
        if not self._awaits_recovery and time.monotonic() - self._warned_at > _SECONDS_BETWEEN_WARNINGS:
            self._awaits_recovery, self._warned_at = True, time.monotonic()
            log.warning("cannot write to %s: %s; detection goes on, and any loss is counted", self.name, cause)

    def note_success(self) -> None:
        if self._awaits_recovery:
            self._awaits_recovery = False
            log.warning("%s works again; %s lost so far", self.name, counted(self.count, self._unit))
