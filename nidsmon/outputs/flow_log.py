"""A rolling log of scored flows: a table for each period."""

import logging
import re
from datetime import UTC, datetime
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array
from nidsmon.errors import InputError
from nidsmon.outputs.growing import GrowingFile
from nidsmon.outputs.losses import Losses
from nidsmon.outputs.tables import GrowingTable, table_format
from nidsmon.wording import counted

_UNFINISHED = ".part"

log = logging.getLogger(__name__)


class RollingLog:
    """`flows.parquet` stands for files such as `flows-20270108T030000Z.parquet`, by the time at which flows end.

    A file gets its name only when it is whole and on disk, and no file is ever replaced.
    """

    def __init__(self, path: Path, seconds: float, keep: int | None, losses: Losses) -> None:
        self._path, self._length, self._keep, self._losses = path, round(seconds) * SECOND, keep, losses
        self._opener = table_format(path)
        self._names = re.compile(rf"{re.escape(path.stem)}-\d{{8}}T\d{{6}}Z(_\d+)?{re.escape(path.suffix)}")
        self._table: GrowingTable | None = None
        self._period = 0
        if leftovers := self._files(_UNFINISHED):
            files = counted(len(leftovers), "unfinished file")
            log.warning("an earlier run left %s of flows, such as %s", files, leftovers[-1])

    def write(self, table: pa.Table, times: Array, now: int) -> None:
        periods = times // self._length
        for first, end in pairwise([*np.flatnonzero(np.diff(periods, prepend=-1)).tolist(), len(periods)]):
            self._turn_to(int(periods[first]))
            self._table = self._table or self._open()
            if self._table:
                self._table.write(table[first:end])
            else:
                self._losses.add(end - first)
        self._turn_to(now // self._length)

    def close(self) -> None:
        """Finishes the current file. Later rows start another."""
        table, self._table = self._table, None
        if table is None:
            return
        if table.close():
            finished = table.file.path.with_suffix("")
            try:
                table.file.path.rename(finished)
            except OSError as error:
                self._losses.note_failure(f"{table.file.path} could not be finished: {error.strerror}")
                return
            earlier = [path for path in self._files() if path != finished]
            for path in earlier[: max(len(earlier) + 1 - self._keep, 0)] if self._keep else ():
                path.unlink(missing_ok=True)
        else:
            table.file.path.unlink(missing_ok=True)  # Its rows are counted as lost, and it takes the room for more.

    def _turn_to(self, period: int) -> None:
        if period != self._period:
            self.close()
            self._period = period

    def _open(self) -> GrowingTable | None:
        start = datetime.fromtimestamp(self._period * self._length // SECOND, UTC)
        stems = (f"{self._path.stem}-{start:%Y%m%dT%H%M%SZ}{f'_{number}' * (number > 1)}" for number in count(1))
        names = (str(self._path.with_stem(stem)) for stem in stems)
        name = next(name for name in names if not any(Path(name + ending).exists() for ending in ("", _UNFINISHED)))
        try:
            return GrowingTable(GrowingFile(Path(name + _UNFINISHED), self._losses, "xb"), self._opener)
        except InputError as error:
            if self._losses.is_essential:
                raise
            self._losses.note_failure(str(error))
            return None

    def _files(self, ending: str = "") -> list[Path]:
        """This log's own, oldest first."""
        paths = self._path.parent.glob(f"*{self._path.suffix}{ending}")
        return sorted(path for path in paths if self._names.fullmatch(path.name.removesuffix(ending)))
