"""A uniform sample of a stream of rows, in bounded memory."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

MAX_ROWS = 500_000
_SLACK = 1.25  # Thinning copies the sample, so it waits until there is a fair amount to drop.


class RowSample:
    """Each row draws a random key, and the lowest keys stay. Rows keep their order, and chunk sizes play no part."""

    def __init__(self, size: int, seed: int) -> None:
        self._size = size
        self._random = np.random.default_rng(seed)
        self._tables: list[pa.Table] = []
        self._keys: list[NDArray[np.float64]] = []
        self._highest_key = 1.0

    def add(self, table: pa.Table) -> None:
        keys = self._random.random(len(table))
        is_kept = keys <= self._highest_key
        self._tables.append(table.filter(is_kept))
        self._keys.append(keys[is_kept])
        if sum(map(len, self._keys)) > _SLACK * self._size:
            self._thin()

    def table(self) -> pa.Table:
        self._thin()
        return self._tables[0]

    def _thin(self) -> None:
        table, keys = pa.concat_tables(self._tables), np.concatenate(self._keys)
        if len(keys) > self._size:
            kept = np.sort(np.argpartition(keys, self._size)[: self._size])
            table, keys = table.take(kept), keys[kept]
            self._highest_key = keys.max()
        self._tables, self._keys = [table], [keys]
