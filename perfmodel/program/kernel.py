"""The builder: tensors, buffers, and the bodies that each core runs."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.errors import InputError
from perfmodel.machine.loader import load_hardware
from perfmodel.machine.spec import Hardware
from perfmodel.machine.topology import IN_CLUSTER, MEMORIES
from perfmodel.problem.dtypes import dtype_named
from perfmodel.program import isa
from perfmodel.program.body import Body
from perfmodel.program.control import Counter
from perfmodel.program.draft import Draft
from perfmodel.program.program import Program, link
from perfmodel.program.rounds import Links
from perfmodel.program.storage import (
    Allocation,
    Place,
    Storage,
    Triple,
    capacity,
    describe_overflow,
)
from perfmodel.program.vector import VectorFunction
from perfmodel.replay import replayed

_ROLES = ("input", "output", "workspace")


class Kernel:
    """A kernel launched on `cores` cube cores, each with its vector cores."""

    def __init__(self, hw: Hardware | str | None = None, cores: int = 1, track_lines: bool = True):
        self.hw = hw if isinstance(hw, Hardware) else load_hardware(hw)
        if isinstance(cores, np.generic | float):  # as from a division; compiled code needs an int
            if cores % 1:
                raise InputError(f"cores = {cores}: must be a whole number")
            cores = int(cores)
        if not 1 <= cores <= self.hw.cores.cube:
            raise InputError(f"cores = {cores}: {self.hw.name} has {self.hw.cores.cube} cube cores")
        self.cores, self.track_lines = cores, track_lines
        self.uses_vector_cores = False
        self.set_up: tuple[str, ...] = ()
        self.storages: list[Storage] = []
        self.used = [0] * len(isa.LEVELS)
        self.bodies: list[Body] = []
        self.operands: list[int] = []  # rows of isa.OPERAND_WIDTH, end to end
        self.functions: list[VectorFunction] = []
        self.counters: list[Counter] = []
        self.flags_taken: dict[Any, int] = {}
        self.links: Links | None = None

    def tensor(
        self,
        name: str,
        shape: tuple[int, ...],
        dtype: Any,
        layout: str = "ND",
        role: str = "input",
        l2_bypass: bool = False,
        strides: tuple[int, ...] | None = None,
    ) -> Storage:
        """A matrix, or a batch of them, in global memory. DN and ZN are stored transposed.
        `strides` are the elements from one batch, row and column to the next, if not dense."""
        if role not in _ROLES:
            raise InputError(f"role = {role!r}: must be one of {', '.join(_ROLES)}")
        if any(other.name == name and other.level == isa.GM for other in self.storages):
            raise InputError(f"there is already a tensor named {name}")
        box, order = _box(name, shape), _index(isa.LAYOUTS, "layout", layout.upper())
        stated = None if strides is None else _triple(_strides(name, box, order, tuple(strides)))
        tensor = Storage(self.storages, name, isa.GM, box, dtype_named(dtype), order)
        tensor.role, tensor.bypass, tensor.strides = role, l2_bypass, stated or tensor.strides
        tensor.axes = len(shape)
        return tensor

    def buffer(
        self,
        name: str,
        level: str,
        shape: tuple[int, int],
        dtype: Any,
        slots: int = 1,
        layout: str | None = None,
        address: int | tuple[int, int] | None = None,
    ) -> Storage:
        """`slots` tiles in one of the buffers of every core: L1, L0A, L0B, L0C, UB and so on.
        It lies above those so far, or at the byte `address`, where it may overlap them. Of
        two addresses, the second is that of the later half of the slots."""
        where = 1 + _index(isa.LEVELS[1:], "level", level.lower())
        order = _index(isa.LAYOUTS, "layout", (layout or MEMORIES[where].layout).upper())
        kind = dtype_named(dtype)
        if where == isa.L0C and kind.name not in ("fp32", "int32"):
            raise InputError(f"{name} is {kind.name}: L0C holds fp32 or int32")
        allocation = Allocation(where, _box(name, (slots, *shape)), kind, order)
        return self.allocate(name, allocation, address)

    def allocate(
        self, name: str, allocation: Allocation, address: int | tuple[int, int] | None = None
    ) -> Storage:
        level, size, gap = allocation.level, _size(allocation, self.hw), 0
        if address is None:
            address = self.used[level]
        elif isinstance(address, tuple) and len(address) == 2:
            early, late = address
            address, gap = early, self._gap(name, allocation, early, late)
        else:
            self._check_address(name, allocation, address)
        end = address + size + gap
        if end > capacity(level, self.hw):
            raise InputError(f"{name}: {describe_overflow(level, end, self.hw)}")
        self.used[level] = _highest(end, self.used[level])
        return self.place(name, allocation, Place(address, size, allocation.shape[0], gap))

    def place(self, name: str, allocation: Allocation, place: Place) -> Storage:
        """A buffer whose room has been found already."""
        level, shape, dtype, layout = allocation
        buffer = Storage(self.storages, name, int(level), _triple(shape), dtype, int(layout))
        buffer.address, buffer.size, buffer.slots, buffer.gap = place
        return buffer

    def _gap(self, name: str, allocation: Allocation, early: int, late: int) -> int:
        for address in (early, late):
            self._check_address(name, allocation, address)
        slots = allocation.shape[0]
        middle = early + allocation.size(self.hw) // slots * ((slots + 1) // 2)
        if slots == 1 or late < middle:
            why = "it has one slot" if slots == 1 else f"its earlier slots end at {middle}"
            raise InputError(f"{name}: address = {(early, late)}: {why}")
        return late - middle

    def _check_address(self, name: str, allocation: Allocation, address: Any) -> None:
        unit = self.hw.cube.fractal_row
        if MEMORIES[allocation.level].whole_fractals:
            unit = allocation._replace(shape=(1, 1, 1), layout=isa.NZ).size(self.hw)
        if not isinstance(address, int | np.integer) or address < 0 or address % unit:
            where = isa.LEVELS[allocation.level].upper()
            raise InputError(
                f"{name}: address = {address!r}: in {where} it is a multiple of {unit} bytes"
            )

    def counter(self, slots: int) -> Counter:
        """A slot counter, for `body.advance`."""
        slots = int(slots)
        if slots < 1 or len(self.counters) == isa.MAX_COUNTERS:
            raise InputError(f"a kernel has up to {isa.MAX_COUNTERS} counters of 1 or more slots")
        if slots == 1:
            return Counter(0, 1)
        self.counters.append(Counter(len(self.counters), slots))
        return self.counters[-1]

    def signal_id(self) -> int:
        """A cross-core flag that no channel has taken, or will."""
        taken = self.flags_taken.get(IN_CLUSTER, 0)
        if taken == IN_CLUSTER.ids(self.hw):
            raise InputError(f"{taken + 1} signals are needed; flags.cross_core_ids is {taken}")
        self.flags_taken[IN_CLUSTER] = taken + 1
        return taken

    def link(self, ranks: int) -> Links:
        """The link pipe, for a kernel that runs on so many chips at once."""
        self.links = self.links or Links(self.hw, ranks, self.track_lines)
        if ranks != self.links.ranks:
            raise InputError(f"ranks = {ranks}: the kernel already runs on {self.links.ranks}")
        return self.links

    def cube(self, cores: Any = None) -> Body:
        """A body with a call on each cube core listed, or on all. A core may be listed often."""
        return self._body(cores, self.cores, on_vector=False)

    def vector(self, cores: Any = None) -> Body:
        """The same for vector cores. With two to a cube core, 2c and 2c + 1 belong to core c."""
        self.uses_vector_cores = True
        return self._body(cores, self.cores * self.hw.cores.vector_per_cube, on_vector=True)

    def _body(self, cores: Any, count: int, on_vector: bool) -> Body:
        listed = _every_core(count) if cores is None else _listed(cores)
        self.bodies.append(Body(self, listed, on_vector))
        return self.bodies[-1]

    def program(self) -> Program:
        """What timing, execution and the hazard checker read. Cores run bodies in the order in
        which they were opened."""
        return link(Draft(self))


_every_core, _highest, _size = replayed(np.arange), replayed(max), replayed(Allocation.size)


@replayed
def _listed(cores: Any) -> np.ndarray:
    listed = np.array(cores, ndmin=1, copy=None)
    if listed.ndim != 1 or (listed.dtype.kind not in "iu" and listed.size):
        raise InputError(f"cores = {cores!r}: must be a core's number or a list of them")
    return listed if listed.size else listed.astype(int)


@replayed
def _is_extent(size: Any) -> bool:
    return bool(0 < size < 2**31 and size % 1 == 0)


def _triple(shape: Any) -> Triple:
    planes, rows, columns = (int(x) if isinstance(x, np.generic | float) else x for x in shape)
    return planes, rows, columns


def _box(name: str, shape: tuple[int, ...]) -> Triple:
    if not 1 <= len(shape) <= 3 or not all(map(_is_extent, shape)):
        raise InputError(
            f"{name} has the shape {shape}: it needs one to three whole positive extents"
        )
    return _triple((1, 1, *shape)[-3:])


@replayed
def _strides(name: str, shape: Triple, layout: int, given: tuple[int, ...]) -> Triple:
    """Strides under which no two elements share a place."""
    stated = f"{name}: strides = {given}"
    if isa.is_fractal(layout):
        raise InputError(f"{stated}: a tensor in fractals is dense")
    whole = all(isinstance(stride, int | np.integer) and 0 < stride < 2**48 for stride in given)
    if not whole or len(given) not in (2, 3) or (len(given) == 2 and shape[0] > 1):
        raise InputError(f"{stated}: it needs a positive integer for each axis")
    rows, columns = int(given[-2]), int(given[-1])
    planes = int(given[0]) if len(given) == 3 else max(rows * shape[1], columns * shape[2])
    if (rows if layout == isa.DN else columns) != 1:
        axis = "rows" if layout == isa.DN else "columns"
        raise InputError(f"{stated}: in {isa.LAYOUTS[layout]} the stride of its {axis} is 1")
    reach = 1
    for stride, extent in sorted(zip((planes, rows, columns), shape, strict=True)):
        if extent > 1 and stride < reach:
            raise InputError(f"{stated}: elements would overlap; {stride} must be {reach} or more")
        reach += stride * (extent - 1)
    return planes, rows, columns


def _index(names: tuple[str, ...], what: str, name: str) -> int:
    if name not in names:
        raise InputError(f"{what} = {name!r}: must be one of {', '.join(names)}")
    return names.index(name)
