"""Buffers that overlap keep their elements as bytes, each where its layout puts it."""

from __future__ import annotations

import numpy as np

from perfmodel.functional.memory import Box
from perfmodel.machine.spec import Hardware
from perfmodel.problem.rounding import from_codes, host_type, narrow, to_codes, widen
from perfmodel.program.addresses import NIBBLE, bit_address, placement
from perfmodel.program.storage import Storage, capacity

_LOW = np.uint8(0xF)


def blank_bytes(level: int, hw: Hardware) -> np.ndarray:
    """A whole memory with every bit set, which is NaN in most types."""
    return np.full(capacity(level, hw) // 8 + 1, -1, np.int64).view(np.uint8)


class Overlapping:
    """One buffer's view of the bytes that it shares with others."""

    def __init__(self, data: np.ndarray, buffer: Storage, hw: Hardware) -> None:
        self.buffer, self.dtype, self.place = buffer, buffer.dtype, placement(buffer, hw)
        self.words = data if self.dtype.bits <= 8 else data.view(host_type(self.dtype))
        self.hw = hw

    def _find(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """Each element's word, and its first bit in that."""
        planes, rows, columns = np.ogrid[self.buffer.slices(box[:3], box[3:])]
        return np.divmod(bit_address(self.place, planes, rows, columns), 8 * self.words.itemsize)

    def read(self, box: Box) -> np.ndarray:
        words, shifts = self._find(box)
        values = self.words[words]
        if self.dtype.bits == NIBBLE:
            values = values >> shifts.astype(np.uint8) & _LOW
        return widen(from_codes(values, self.dtype) if self.dtype.bits <= 8 else values)

    def write(self, box: Box, values: np.ndarray | int, pad: bool = False) -> None:
        """With `pad`, the rest of the last fractal row becomes zero, as ND2NZ makes it."""
        if pad:
            self.write((*box[:3], *self.buffer.padded(box[:3], box[3:], self.hw)), 0)
        words, shifts = self._find(box)
        typed = np.broadcast_to(narrow(np.asarray(values), self.dtype), words.shape)
        if self.dtype.bits <= 8:
            typed = to_codes(typed, self.dtype)
        if self.dtype.bits != NIBBLE:
            self.words[words] = typed
            return
        for shift in (0, NIBBLE):
            own = shifts == shift
            others = self.words[words[own]] & ~(_LOW << shift)
            self.words[words[own]] = others | (typed[own] & _LOW) << shift
