"""A tiling's footprint: the buffers that its family's parts ask for."""

from __future__ import annotations

from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.family import Family
from perfmodel.kernels.parts.context import Buffers, Part, RowBuffers, in_ub
from perfmodel.kernels.restrictions import check_restrictions
from perfmodel.kernels.schedule import Extent, Extents, Schedule
from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import DType
from perfmodel.problem.tiling import FOLLOWS, Tiling
from perfmodel.program import isa
from perfmodel.program.storage import capacity

_PASSES = 4  # a vector core works in at least so many, to overlap its loads and stores
_INNERMOST_FIRST = (
    *(isa.L0A, isa.L0B, isa.L0A_SCALE, isa.L0B_SCALE, isa.L0C),
    *(isa.BIAS_TABLE, isa.FIXPIPE_BUFFER, isa.L1, isa.UB),
)
_COUNTS = ("l1_buffers", "l0_buffers", "l0c_buffers", "iter_batch_l1", "iter_batch_l0")


@lru_cache(maxsize=256)
def _capacities(hw: Hardware) -> list[tuple[int, int]]:
    return [(level, capacity(level, hw)) for level in _INNERMOST_FIRST]


class Plan(Schedule):
    """The parts of the kernel for one complete tiling, and what they hold on chip."""

    units: Family

    def __init__(self, family: Family, tiling: Tiling) -> None:
        check_restrictions(family, vars(tiling))
        super().__init__(family, tiling)
        family.check(self)
        self.feeds, self.sinks = family.feeds(self), family.sinks(self)
        self.buffers: Buffers = {}
        self.used = [0] * len(isa.LEVELS)
        self.buffer_kinds: tuple[tuple[str, int, DType, int], ...] = ()  # with level and layout
        self.buffer_sizes: list[int] = []  # each one's planes, rows, columns and bytes in turn
        self.pass_rows = 0  # of a tile, that a vector core finishes at a time
        parts: list[type[Part]] = [*self.feeds, family.accumulator_part, *self.sinks]
        for part in parts:
            self._reserve(part.buffers(self))
        self._divide_ub(self.hw.buffers.ub - self.used[isa.UB])
        self.overflowing = self._first_overflowing()

    def _first_overflowing(self) -> int | None:
        """A level that cannot hold its buffers, the innermost first."""
        for level, room in _capacities(self.hw):
            if self.used[level] > room:
                return level
        return None

    def _reserve(self, buffers: Buffers) -> None:
        """Parts that name the same buffer share it."""
        for name, allocation in buffers.items():
            if name not in self.buffers:
                self.buffers[name], size = allocation, allocation.size(self.hw)
                level, shape, dtype, layout = allocation
                self.used[level] += size
                self.buffer_kinds += ((name, level, dtype, layout),)
                self.buffer_sizes += (*shape, size)

    def _divide_ub(self, room: int) -> None:
        """Share the rest of UB among the buffers that hold a few rows at a time."""
        by_row: RowBuffers = {}
        for sink in self.sinks:
            by_row |= sink.row_buffers(self, room)
        if not by_row:
            return
        rows = self.share
        if self.hands_over:
            rows = max(ceil_div(rows, _PASSES), min(rows, self.units.m))
        row_bits = sum([slots * columns * dtype.bits for slots, columns, dtype in by_row.values()])
        padding = self.hw.cube.fractal_row * sum([slots for slots, _, _ in by_row.values()])
        self.pass_rows = rows = max(min(rows, (room - padding) * 8 // row_bits), 1)
        for name, (slots, columns, dtype) in by_row.items():
            self._reserve({name: in_ub(slots, rows, columns, dtype)})


def footprint(family: Family, depth: Extent = None, **fields: Any) -> dict[str, Extent]:
    """The bytes that feeds and accumulators take of each memory, for arrays of tilings.

    `base_m` and `base_n` are needed. Any other field that is left out takes its least value.
    `depth` is the K of the longest task, where K is split.
    """
    t = dict.fromkeys(_COUNTS, 1) | {"base_k": family.k, "full_load": "none"} | fields
    for name, leader in {"l1_k": "base_k", **FOLLOWS}.items():
        t.setdefault(name, t[leader])
    depth = family.k_max if depth is None else depth
    extents, used = Extents(family, SimpleNamespace(**t), depth, np.minimum), dict[str, Extent]()
    parts: list[type[Part]] = [*family.feeds(extents), family.accumulator_part]
    for part in parts:
        for allocation in part.buffers(extents).values():
            memory = isa.LEVELS[allocation.level]
            used[memory] = used.get(memory, 0) + allocation.size(family.hw)
    return used
