"""The builder: tensors, buffers, and the bodies that each core runs."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.errors import InputError
from perfmodel.machine.loader import load_hardware
from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import dtype_named
from perfmodel.program import isa
from perfmodel.program.body import Body
from perfmodel.program.control import Counter
from perfmodel.program.program import Program, link
from perfmodel.program.storage import Allocation, Storage, capacity, describe_overflow
from perfmodel.program.vector import VectorFunction

_ROLES = ("input", "output", "workspace")
_USUAL_LAYOUT = {isa.L1: "NZ", isa.L0A: "NZ", isa.L0B: "ZN", isa.L0C: "NZ"}


class Kernel:
    """A kernel launched on `cores` cube cores, each with its vector cores."""

    def __init__(self, hw: Hardware | str | None = None, cores: int = 1, track_lines: bool = True):
        self.hw = hw if isinstance(hw, Hardware) else load_hardware(hw)
        if not 1 <= cores <= self.hw.cores.cube:
            raise InputError(f"cores = {cores}: {self.hw.name} has {self.hw.cores.cube} cube cores")
        self.cores, self.track_lines = cores, track_lines
        self.uses_vector_cores = False
        self.storages: list[Storage] = []
        self.used = [0] * len(isa.LEVELS)
        self.bodies: list[Body] = []
        self.operands: list[int] = []  # rows of isa.OPERAND_WIDTH, end to end
        self.functions: list[VectorFunction] = []
        self.counters: list[Counter] = []
        self.flags_taken: dict[Any, int] = {}

    def tensor(
        self,
        name: str,
        shape: tuple[int, ...],
        dtype: Any,
        layout: str = "ND",
        role: str = "input",
        l2_bypass: bool = False,
    ) -> Storage:
        """A matrix, or a batch of them, in global memory. DN and ZN are stored transposed."""
        if role not in _ROLES:
            raise InputError(f"role = {role!r}: must be one of {', '.join(_ROLES)}")
        if any(other.name == name and other.level == isa.GM for other in self.storages):
            raise InputError(f"there is already a tensor named {name}")
        box, kind = _box(name, shape), dtype_named(dtype)
        index, order = len(self.storages), _index(isa.LAYOUTS, "layout", layout.upper())
        self.storages.append(Storage(index, name, isa.GM, box, kind, order, role, l2_bypass))
        return self.storages[-1]

    def buffer(
        self,
        name: str,
        level: str,
        shape: tuple[int, int],
        dtype: Any,
        slots: int = 1,
        layout: str | None = None,
    ) -> Storage:
        """`slots` tiles in one of the buffers of every core: L1, L0A, L0B, L0C, UB and so on."""
        where = 1 + _index(isa.LEVELS[1:], "level", level.lower())
        order = _index(isa.LAYOUTS, "layout", (layout or _USUAL_LAYOUT.get(where, "ND")).upper())
        kind = dtype_named(dtype)
        if where == isa.L0C and kind.name not in ("fp32", "int32"):
            raise InputError(f"{name} is {kind.name}: L0C holds fp32 or int32")
        return self.allocate(name, Allocation(where, _box(name, (slots, *shape)), kind, order))

    def allocate(self, name: str, allocation: Allocation) -> Storage:
        level = allocation.level
        self.used[level] += allocation.size(self.hw)
        if self.used[level] > capacity(level, self.hw):
            raise InputError(f"{name}: {describe_overflow(level, self.used[level], self.hw)}")
        self.storages.append(Storage(len(self.storages), name, *allocation))
        return self.storages[-1]

    def counter(self, slots: int) -> Counter:
        """A slot counter, for `body.advance`."""
        if slots < 1 or len(self.counters) == isa.MAX_COUNTERS:
            raise InputError(f"a kernel has up to {isa.MAX_COUNTERS} counters of 1 or more slots")
        if slots == 1:
            return Counter(0, 1)
        self.counters.append(Counter(len(self.counters), slots))
        return self.counters[-1]

    def cube(self, cores: Any = None) -> Body:
        """A body with a call on each cube core listed, or on all. A core may be listed often."""
        return self._body(cores, self.cores, on_vector=False)

    def vector(self, cores: Any = None) -> Body:
        """The same for vector cores. With two to a cube core, 2c and 2c + 1 belong to core c."""
        self.uses_vector_cores = True
        return self._body(cores, self.cores * self.hw.cores.vector_per_cube, on_vector=True)

    def _body(self, cores: Any, count: int, on_vector: bool) -> Body:
        listed = np.arange(count) if cores is None else np.atleast_1d(cores)
        if listed.ndim != 1 or (listed.dtype.kind not in "iu" and listed.size):
            raise InputError(f"cores = {cores!r}: must be a core's number or a list of them")
        self.bodies.append(Body(self, listed, on_vector))
        return self.bodies[-1]

    def program(self) -> Program:
        """What timing, execution and the hazard checker read. Cores run bodies in the order in
        which they were opened."""
        return link(self)


def _box(name: str, shape: tuple[int, ...]) -> tuple[int, int, int]:
    if not 1 <= len(shape) <= 3 or not 0 < min(shape) <= max(shape) < 2**31:
        raise InputError(f"{name} has the shape {shape}: it needs one to three positive extents")
    planes, rows, columns = (1, 1, *shape)[-3:]
    return int(planes), int(rows), int(columns)


def _index(names: tuple[str, ...], what: str, name: str) -> int:
    if name not in names:
        raise InputError(f"{what} = {name!r}: must be one of {', '.join(names)}")
    return names.index(name)
