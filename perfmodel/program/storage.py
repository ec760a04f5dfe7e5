"""Tensors in global memory, buffers on chip, and the views of them that instructions take."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, NamedTuple

from perfmodel.arithmetic import round_up
from perfmodel.errors import InputError
from perfmodel.machine.topology import MEMORIES
from perfmodel.problem.dtypes import DType
from perfmodel.program import isa
from perfmodel.program.scalars import LARGEST, Scalar, Span, Value, encode, minimum

if TYPE_CHECKING:
    from perfmodel.machine.spec import Hardware

Triple = tuple[int, int, int]  # for the planes, the rows and the columns
_ALL = slice(None)
_RANGES = (slice, Span)
_NO_STEPS = (1, 1, 1)


class View:
    """A box in a storage. `at` and `extent` are the two halves of an operand's row."""

    __slots__ = ("at", "extent", "storage")

    def __init__(self, storage: Storage, at: tuple[int, ...], extent: tuple[int, ...]) -> None:
        self.storage, self.at, self.extent = storage, at, extent


class Storage:
    """Planes of rows × columns. Coordinates are the logical ones, whatever the layout."""

    role = ""  # of a tensor
    axes = 3  # that it was declared with
    bypass = False
    own_first = False  # its rows are shards, counted from the rank's own
    address = 0  # of a buffer's first byte
    size = 0  # and its bytes
    slots = 1  # among which its planes are shared out
    gap = 0  # the bytes left free before the later half of those
    steps: Triple = _NO_STEPS  # of a slice; `base` is the index of what it is a slice of

    def __init__(
        self, table: list[Storage], name: str, level: int, shape: Triple, dtype: DType, layout: int
    ) -> None:
        self.table, self.name, self.level, self.shape = table, name, level, shape
        self.dtype, self.layout = dtype, layout
        self.index = self.base = len(table)
        _, rows, columns = shape
        self.transposed = layout in (isa.DN, isa.ZN)
        self.strides = (
            (rows * columns, 1, rows) if self.transposed else (rows * columns, columns, 1)
        )
        table.append(self)

    def row(self) -> tuple[int, ...]:
        """Its row in a program's table of storages, before the blocks are laid."""
        return (
            self.level, self.dtype.bits, self.layout, self.role == "input", self.bypass, 0, 0, 1,
            self.base, *self.shape, *self.strides, *self.steps, 0, 0, 0, 0, 0, 0,
            self.address, self.size, self.slots, self.gap,
        )  # fmt: skip

    def __getitem__(self, key: Any) -> View:
        """Each index is a number, a `Span` or a slice. Only a slice of a tensor stops at the
        edge."""
        whole = type(key) is tuple and len(key) == 3
        planes, rows, columns = key if whole else self._three_indices(key)
        shape, in_gm = self.shape, self.level == isa.GM
        p_origin, p, p_count, p_step = _axis(planes, shape[0], in_gm)
        r_origin, r, r_count, r_step = _axis(rows, shape[1], in_gm)
        c_origin, c, c_count, c_step = _axis(columns, shape[2], in_gm)
        storage = self if p_step == r_step == c_step == 1 else self._every(p_step, r_step, c_step)
        at = (storage.index, p_origin, r_origin, c_origin, p, r, c)
        return View(storage, at, (p_count, r_count, c_count))

    def _three_indices(self, key: Any) -> tuple[Any, Any, Any]:
        """As in numpy, except that `x[0]` is all of a matrix, and that two ranges are always rows
        and columns."""
        if type(key) is not tuple:
            if self.axes == 3 or type(key) not in _RANGES:
                return key, _ALL, _ALL
            return (0, key, _ALL) if self.axes == 2 else (0, _ALL, key)
        if len(key) != 2:
            raise InputError(f"{self.name} takes [slot], [rows, columns] or [slot, rows, columns]")
        first, second = key
        if type(first) in _RANGES or self.axes < 3 or self.shape[:2] == (1, 1):
            return 0, first, second
        return first, second, _ALL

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
        return self[Span(plane, planes), Span(row, rows), Span(column, columns)]

    def at(self, row: Value = 0, column: Value = 0, plane: Value = 0) -> View:
        """A place, for an operand whose extents follow from the instruction's other operands."""
        return self[plane, Span(row, self.shape[1]), Span(column, self.shape[2])]

    def _every(self, *steps: int) -> Storage:
        """The storage of this one's slices with these steps."""
        for other in self.table:
            if other.base == self.index and other.steps == steps:
                return other
        if isa.is_fractal(self.layout) and steps[1:] != (1, 1):
            raise InputError(f"{self} lies in fractals, so only its planes can have a step")
        if steps[1 if self.transposed else 2] > 1 and self.level != isa.UB:
            raise InputError(f"a slice of {self} cannot have a step along its contiguous axis")
        stepped = copy(self)
        stepped.index, stepped.role = len(self.table), ""
        stepped.steps = (steps[0], steps[1], steps[2])
        self.table.append(stepped)
        return stepped

    def slices(self, corner: Sequence[int], extents: Sequence[int]) -> tuple[slice, ...]:
        """A box as numpy's index."""
        axes = zip(corner, extents, self.steps, strict=True)
        return tuple(slice(start, start + count * step, step) for start, count, step in axes)

    def padded(self, corner: Sequence[int], extents: Sequence[int], hw: Hardware) -> list[int]:
        """A box's extents to the end of its last fractal row, which a copy into L1 fills."""
        padded, inner = list(extents), 1 if self.transposed else 2
        if isa.is_fractal(self.layout):
            padded[inner] += -(corner[inner] + extents[inner]) % fractal_columns(self.dtype, hw)
        return padded

    @property
    def early_planes(self) -> int:
        """Those before its gap."""
        return self.shape[0] * ((self.slots + 1) // 2) // self.slots

    def byte_ranges(self) -> list[tuple[int, int]]:
        """Where a buffer's bytes start and stop, on each side of its gap."""
        middle = self.address + self.size * self.early_planes // self.shape[0]
        return [(self.address, middle), (middle + self.gap, self.address + self.size + self.gap)]

    @property
    def inner_step(self) -> int:
        return self.steps[1 if self.transposed else 2]

    @property
    def storage(self) -> Storage:
        """Reached only when a storage is passed where an instruction takes a view."""
        raise InputError(f"an instruction takes a box of {self.name}, such as {self.name}[:, :]")

    def __repr__(self) -> str:
        shape = "×".join(map(str, self.shape))
        where = f"{isa.LEVELS[self.level].upper()} {isa.LAYOUTS[self.layout]}"
        return f"{self.name}: {self.dtype.name}[{shape}] in {where}"


def _axis(index: Any, size: int, in_gm: bool) -> tuple[int, int, int, int]:
    """One axis of an operand: the argument that shifts it, its start, its extent and its step."""
    kind, step = type(index), 1
    if kind is Span:
        start, count = index.offset, index.size
    elif kind is not slice:
        start, count = index, 1
    elif index.step is None and index.stop is None and index.start is None:
        return 0, 0, size, 1
    else:
        start, count, step = _slice(index, size, in_gm)
    if type(count) is not int or not 0 <= count <= LARGEST:
        count = encode(count)
    if type(start) is int and 0 <= start <= LARGEST:
        return 0, start, count, step
    if in_gm and type(start) is Scalar:
        return start.origin, start.code, count, step
    return 0, encode(start), count, step


def _slice(index: slice, size: int, in_gm: bool) -> tuple[Value, Value, int]:
    start, stop, step = index.start, index.stop, index.step
    if stop is None:
        stop = size
    elif in_gm:  # a buffer is not clipped, so that running over its end is reported
        stop = minimum(stop, size)
    start, count = (0, stop) if start is None else (start, stop - start)
    if step is None:
        return start, count, 1
    if type(step) is Scalar or encode(step) < 1:
        raise InputError("the step of a slice is a positive int")
    return start, (count + (step - 1)) // step, int(step)


class Place(NamedTuple):
    """Where a buffer lies: see `Storage`."""

    address: int
    size: int
    slots: int
    gap: int


class Allocation(NamedTuple):
    """A buffer that a kernel needs."""

    level: int
    shape: tuple[int, int, int]
    dtype: DType
    layout: int = isa.ND

    def size(self, hw: Hardware) -> int:
        """Its bytes, with the padding of its layout."""
        level, (planes, rows, columns), dtype, layout = self
        if layout in (isa.NZ, isa.ZN):
            side, c0 = hw.cube.fractal_rows, fractal_columns(dtype, hw, level)
            outer, inner = (rows, columns) if layout == isa.NZ else (columns, rows)
            return planes * round_up(outer, side) * round_up(inner, c0) * dtype.bits // 8
        return planes * round_up((rows * columns * dtype.bits + 7) // 8, hw.cube.fractal_row)


def fractal_columns(dtype: DType, hw: Hardware, level: int = isa.L1) -> int:
    """C0: the elements in one row of a fractal. Those of L0C are square."""
    if level == isa.L0C:
        return hw.cube.fractal_rows
    return hw.cube.fractal_row * 8 // dtype.bits or 1


def capacity(level: int, hw: Hardware) -> int:
    return MEMORIES[level].capacity(hw)


def describe_overflow(level: int, needed: int, hw: Hardware) -> str:
    return f"{isa.LEVELS[level].upper()} needs {needed} bytes, has {capacity(level, hw)}"
