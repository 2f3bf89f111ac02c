"""Rows that are gathered now and read again later, in a temporary file."""

import os
from typing import Any

import numpy as np

from gslpy.arrays import Array
from gslpy.io.streams import spool


class Stash:
    def __init__(self, dtype: Any):
        self._stream = spool()
        self._type = np.dtype(dtype)
        self._columns = 0
        self.rows = 0

    def add(self, rows: Array) -> None:
        self._columns = rows.shape[1]
        self._stream.write(np.ascontiguousarray(rows, self._type).data)
        self._stream.flush()
        self.rows += len(rows)

    def __getitem__(self, rows: slice) -> Array:
        """Any thread may read."""
        size = self._columns * self._type.itemsize
        data = os.pread(self._stream.fileno(), (rows.stop - rows.start) * size, rows.start * size)
        return np.frombuffer(data, self._type).reshape(rows.stop - rows.start, self._columns)

    def close(self) -> None:
        self._stream.close()
