"""One `.bin` file: a raw little-endian array."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perfmodel.arithmetic import round_up
from perfmodel.errors import InputError
from perfmodel.problem.dtypes import DType
from perfmodel.problem.rounding import from_codes, to_codes


class Binary(NamedTuple):
    """One file. `arrange` turns the logical array, or any of its shape, into the file's order."""

    file: str
    array: str
    shape: tuple[int, ...]
    dtype: DType
    arrange: Callable[[np.ndarray], np.ndarray]

    def encode(self, values: np.ndarray) -> bytes:
        if self.dtype.name == "descale64":  # bit 46 marks the scale as signed
            return (self.arrange(values).view(np.uint32).astype("<u8") | 1 << 46).tobytes()
        stored = self.arrange(to_codes(values, self.dtype) if self.dtype.bits <= 8 else values)
        if self.dtype.bits == 4:  # the even neighbour takes the low nibble
            stored = pad_axis(stored, -1, 2)
            stored = stored[..., ::2] | stored[..., 1::2] << 4
        return stored.tobytes()

    def decode(self, path: Path, into: np.ndarray) -> None:
        places = self.arrange(np.arange(1, prod(self.shape) + 1).reshape(self.shape))
        places = (pad_axis(places, -1, 2) if self.dtype.bits == 4 else places).ravel()
        size = len(places) * self.dtype.bits // 8
        if not path.is_file() or path.stat().st_size != size:
            found = f"has {path.stat().st_size} bytes" if path.is_file() else "is missing"
            raise InputError(f"{path} {found}; the case needs {size} bytes")
        data = np.fromfile(path, np.uint8)
        if self.dtype.bits == 4:
            data = np.stack((data & 15, data >> 4), axis=-1).ravel()
        if self.dtype.name == "descale64":
            data = data.view("<u8").astype(np.uint32)
        values = from_codes(data, self.dtype) if self.dtype.bits <= 8 else data.view(into.dtype)
        into.ravel()[places[places > 0] - 1] = values[places > 0]


def pad_axis(array: np.ndarray, axis: int, unit: int) -> np.ndarray:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, round_up(array.shape[axis], unit) - array.shape[axis])
    return np.pad(array, widths)
