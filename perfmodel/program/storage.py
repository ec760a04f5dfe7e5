"""Tensors in global memory, buffers on chip, and the views of them that instructions take."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from perfmodel.arithmetic import round_up
from perfmodel.errors import InputError
from perfmodel.problem.dtypes import DType
from perfmodel.program import isa
from perfmodel.program.scalars import Scalar, Value, encode, minimum

if TYPE_CHECKING:
    from perfmodel.machine.spec import Hardware


class View:
    """A box in a storage. `at` and `extent` are the two halves of an operand's row."""

    __slots__ = ("at", "extent", "storage")

    def __init__(self, storage: Storage, at: tuple[int, ...], extent: tuple[int, ...]) -> None:
        self.storage, self.at, self.extent = storage, at, extent


class Storage:
    """Planes of rows × columns. Coordinates are the logical ones, whatever the layout."""

    __slots__ = ("bypass", "dtype", "index", "layout", "level", "name", "role", "shape")

    def __init__(
        self,
        index: int,
        name: str,
        level: int,
        shape: tuple[int, int, int],
        dtype: DType,
        layout: int,
        role: str = "",
        bypass: bool = False,
    ) -> None:
        self.index, self.name, self.level, self.shape = index, name, level, shape
        self.dtype, self.layout, self.role, self.bypass = dtype, layout, role, bypass

    def view(
        self,
        rows: Value,
        columns: Value,
        row: Value = 0,
        column: Value = 0,
        plane: Value = 0,
        planes: Value = 1,
    ) -> View:
        """`rows` × `columns` from (`row`, `column`), in `planes` batches or slots from `plane`."""
        extent = (encode(planes), encode(rows), encode(columns))
        return View(self, self._at(plane, row, column), extent)

    def at(self, row: Value = 0, column: Value = 0, plane: Value = 0) -> View:
        """A place, for an operand whose extents follow from the instruction's other operands."""
        return View(self, self._at(plane, row, column), (1, *self.shape[1:]))

    def _at(self, plane: Value, row: Value, column: Value) -> tuple[int, ...]:
        if self.level != isa.GM:
            return (self.index, 0, 0, 0, encode(plane), encode(row), encode(column))
        (p, origin_p), (r, origin_r), (c, origin_c) = _shift(plane), _shift(row), _shift(column)
        return (self.index, origin_p, origin_r, origin_c, p, r, c)

    def __getitem__(self, key: Any) -> View:
        """`x[slot]`, `x[rows, columns]` or `x[slot, rows, columns]`; slices stop at the edge."""
        parts = key if isinstance(key, tuple) else (key, slice(None), slice(None))
        if len(parts) not in (2, 3):
            raise InputError(f"{self.name} takes [slot], [rows, columns] or [slot, rows, columns]")
        starts, counts = [], []
        for part, size in zip((0, *parts)[-3:], self.shape, strict=True):
            if not isinstance(part, slice):
                start, count = part, 1
            elif part.step is None:
                start = 0 if part.start is None else part.start
                stop = size if part.stop is None else part.stop
                # A buffer is not clipped, so that running over its end is reported.
                count = (minimum(stop, size) if self.level == isa.GM else stop) - start
            else:
                raise InputError(f"a slice of {self.name} cannot have a step")
            starts.append(start)
            counts.append(count)
        return self.view(counts[1], counts[2], starts[1], starts[2], starts[0], counts[0])

    @property
    def storage(self) -> Storage:
        """Reached only when a storage is passed where an instruction takes a view."""
        raise InputError(f"an instruction takes a box of {self.name}, such as {self.name}[:, :]")

    def __repr__(self) -> str:
        shape = "×".join(map(str, self.shape))
        where = f"{isa.LEVELS[self.level].upper()} {isa.LAYOUTS[self.layout]}"
        return f"{self.name}: {self.dtype.name}[{shape}] in {where}"


def _shift(offset: Value) -> tuple[int, int]:
    return (offset.code, offset.origin) if type(offset) is Scalar else (encode(offset), 0)


class Allocation(NamedTuple):
    """A buffer that a kernel needs."""

    level: int
    shape: tuple[int, int, int]
    dtype: DType
    layout: int = isa.ND

    def size(self, hw: Hardware) -> int:
        """Its bytes, with the padding of its layout."""
        level, (planes, rows, columns), dtype, layout = self
        if layout >= isa.NZ:
            side = hw.cube.fractal_rows
            c0 = side if level == isa.L0C else fractal_columns(dtype, hw)
            outer, inner = (rows, columns) if layout == isa.NZ else (columns, rows)
            return planes * round_up(outer, side) * round_up(inner, c0) * dtype.bits // 8
        return planes * round_up((rows * columns * dtype.bits + 7) // 8, hw.cube.fractal_row)


def fractal_columns(dtype: DType, hw: Hardware) -> int:
    """C0: the elements in one row of a fractal."""
    return max(hw.cube.fractal_row * 8 // dtype.bits, 1)


def capacity(level: int, hw: Hardware) -> int:
    return getattr(hw.buffers, isa.LEVELS[level]) or 0


def describe_overflow(level: int, needed: int, hw: Hardware) -> str:
    return f"{isa.LEVELS[level].upper()} needs {needed} bytes, has {capacity(level, hw)}"
