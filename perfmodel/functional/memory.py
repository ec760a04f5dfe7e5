"""The contents of tensors and buffers.

L1 and packed weights are laid out in fractals. No instruction can see the order inside L0A, L0B
or L0C, so those keep their tiles in the order that BLAS takes. Everything on chip starts as NaN,
so that reading a slot too early, or its padding, shows in the result.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.machine.spec import Hardware
from perfmodel.problem.layouts import from_nz, to_nz
from perfmodel.problem.rounding import chip_type, host_type, widen
from perfmodel.program import isa
from perfmodel.program.storage import Storage, Triple, fractal_columns

Box = tuple[int, ...]  # plane, row, column; planes, rows, columns


class Plain:
    """Planes of rows and columns, in any numpy order and type."""

    def __init__(self, array: np.ndarray, steps: Triple = (1, 1, 1)) -> None:
        self.array, self.steps = array, steps

    def every(self, steps: Triple) -> Plain:
        """The same contents, for boxes that have these steps."""
        return Plain(self.array, steps)

    def window(self, box: Box) -> np.ndarray:
        plane, row, column, planes, rows, columns = box
        p, r, c = self.steps
        return self.array[plane::p, row::r, column::c][:planes, :rows, :columns]

    def read(self, box: Box) -> np.ndarray:
        return widen(self.window(box))

    def reader(self, box: Box, out: np.ndarray) -> Callable[[], None]:
        """A call that copies what a box then holds into `out`."""
        return lambda: out.__setitem__(..., self.read(box))

    def write(self, box: Box, values: np.ndarray | int, pad: bool = False) -> None:
        self.window(box)[...] = values


class Fractals:
    """NZ: [plane, block of C0 columns, row, column in the block]. ZN is NZ of the transpose."""

    def __init__(self, array: np.ndarray, transposed: bool, step: int = 1) -> None:
        self.array, self.transposed, self.c0 = array, transposed, array.shape[-1]
        self.step = step  # of a box's planes
        # A row of a fractal as one item, which numpy moves much faster than its elements.
        self.row_type = np.dtype((np.void, self.c0 * array.itemsize))
        self.rows = array.view(self.row_type)[..., 0].swapaxes(1, 2)

    def every(self, steps: Triple) -> Fractals:
        return Fractals(self.array, self.transposed, steps[0])

    def _blocks(self, box: Box) -> tuple[tuple[slice, slice, slice], int, int]:
        """The fractal rows under a box, and its first column and columns among them."""
        plane, outer, inner, planes, outers, inners = box
        if self.transposed:
            outer, inner, outers, inners = inner, outer, inners, outers
        blocks = slice(inner // self.c0, ceil_div(inner + inners, self.c0))
        every = slice(plane, plane + planes * self.step, self.step)
        key = (every, slice(outer, outer + outers), blocks)
        return key, inner % self.c0, inners

    def _as_rows(self, values: np.ndarray, skip: int, count: int) -> np.ndarray | None:
        """Stored-order values as fractal rows, if they are whole ones."""
        whole = skip == count % self.c0 == 0 and values.dtype == self.array.dtype
        return (
            values.view(self.row_type) if whole and values.strides[2] == values.itemsize else None
        )

    def read(self, box: Box) -> np.ndarray:
        (planes, outer, blocks), skip, count = self._blocks(box)
        fractals = self.array[planes, blocks, outer]
        values = from_nz(fractals, fractals.shape[2], skip + count)[..., skip:]
        return values.swapaxes(1, 2) if self.transposed else values

    def reader(self, box: Box, out: np.ndarray) -> Callable[[], None]:
        key, skip, count = self._blocks(box)
        rows = self._as_rows(out.swapaxes(1, 2) if self.transposed else out, skip, count)
        if rows is None:
            return lambda: out.__setitem__(..., self.read(box))
        return partial(rows.__setitem__, ..., self.rows[key])

    def write(self, box: Box, values: np.ndarray | int, pad: bool = False) -> None:
        """With `pad`, the rest of the last fractal row becomes zero, as ND2NZ makes it."""
        key, skip, count = self._blocks(box)
        if isinstance(values, np.ndarray):
            values = values.swapaxes(1, 2) if self.transposed else values
            # Gathering whole rows first is faster than picking each fractal row from far apart.
            values = np.ascontiguousarray(values)
            if (rows := self._as_rows(values, skip, count)) is not None:
                self.rows[key] = rows
                return
        planes, outers, blocks = self.rows[key].shape
        padded = np.zeros((planes, outers, blocks * self.c0), self.array.dtype)
        padded[..., skip : skip + count] = values
        if pad and not skip:
            self.rows[key] = padded.view(self.row_type)
            return
        # Only its own elements: in GM, another thread may be writing the rest of a fractal row.
        own = np.zeros(blocks * self.c0, bool)
        own[skip : None if pad else skip + count] = True
        fractals = self.array.swapaxes(1, 2)[key]
        np.copyto(fractals, padded.reshape(fractals.shape), where=own.reshape(blocks, self.c0))


def _poison(shape: tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
    """NaN, or else an integer that is seldom right."""
    kind = np.dtype(dtype)
    if "int" not in kind.name:
        return np.full(shape, np.nan, kind)
    return np.full(shape, np.iinfo(kind).max if kind.kind in "iu" else 7, kind)


def blank(storage: Storage, hw: Hardware, transposed: bool = False) -> Plain | Fractals:
    """Storage that nothing has written yet. `transposed` orders an L0 tile by columns."""
    planes, rows, columns = storage.shape
    if isa.is_fractal(storage.layout) and storage.level in (isa.L1, isa.GM):
        outer, inner = (rows, columns) if storage.layout == isa.NZ else (columns, rows)
        c0 = fractal_columns(storage.dtype, hw)
        shape = (planes, ceil_div(inner, c0), round_up(outer, hw.cube.fractal_rows), c0)
        return Fractals(_poison(shape, chip_type(storage.dtype)), storage.layout == isa.ZN)
    # Results stay in their own type, so that they are rounded once and take little room.
    narrow = storage.level in (isa.GM, isa.UB)
    dtype = host_type(storage.dtype) if narrow else chip_type(storage.dtype)
    if transposed:
        return Plain(_poison((planes, columns, rows), dtype).swapaxes(1, 2))
    return Plain(_poison(storage.shape, dtype))


def holding(storage: Storage, values: np.ndarray, hw: Hardware) -> Plain | Fractals:
    """A tensor with its values. The host packs NZ and ZN, with zero padding on both axes."""
    if not isa.is_fractal(storage.layout):
        return Plain(values)
    transposed = storage.layout == isa.ZN
    stored = values.swapaxes(1, 2) if transposed else values
    c0 = fractal_columns(storage.dtype, hw)
    return Fractals(to_nz(widen(stored), hw.cube.fractal_rows, c0), transposed)
