"""A problem and a platform as a tiler sees them."""

from __future__ import annotations

from typing import Any, NamedTuple

from perfmodel.arithmetic import ceil_div, round_down, round_up
from perfmodel.kernels.catalogue import family_of
from perfmodel.kernels.family import Family
from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import DTYPES, MX_PAIR
from perfmodel.problem.matmul import Matmul

Choice = dict[str, Any]


class Shape:
    def __init__(self, units: Family, cores: int) -> None:
        self.units, self.cores = units, cores
        self.problem, self.hw = problem, hw = units.problem, units.hw
        self.m, self.n, self.k, self.batch = problem.m, problem.n, problem.k, problem.batch
        if problem.groups:  # groups count as batches of the size that holds most of the work
            sizes = problem.group_sizes
            typical = ceil_div(sum(size * size for size in sizes), sum(sizes))
            setattr(self, problem.group_axis, typical)
            self.batch = max(sum(sizes) // typical, 1)
        self.trans_a, self.trans_b = problem.trans_a, problem.trans_b
        self.k_inner = not self.trans_a or self.trans_b
        self.nz, self.bits = problem.b_format == "NZ", units.a_type.bits
        self.size = self.bits / 8
        self.strict = problem.a_dtype == "fp32"
        self.bias_size = DTYPES[problem.bias_dtype].bits // 8 if problem.bias else 0
        self.l1, self.l0c, self.ub = hw.buffers.l1, hw.buffers.l0c, hw.buffers.ub
        self.l0_half = min(hw.buffers.l0a, hw.buffers.l0b) // 2
        self.paired = hw.cores.vector_per_cube == 2  # two vector cores to each cube core

    def elements(self, size: int) -> int:
        """The elements in so many bytes."""
        return size * 8 // self.bits

    def bytes(self, elements: Any) -> Any:
        return elements * self.bits // 8

    def scale_bytes(self, k: int) -> int:
        """The MX scales of one row."""
        return 2 * ceil_div(k, MX_PAIR) if self.units.mx else 0

    def tiles(self, base_m: int, base_n: int) -> int:
        return ceil_div(self.m, base_m) * ceil_div(self.n, base_n) * self.batch

    def deepest_k(self, base_m: int, base_n: int, unit: int = 1) -> int:
        """The largest K, in multiples of `unit`, at which a tile fits half of L0A and L0B."""
        return round_down(self.elements(self.l0_half) // max(base_m, base_n), unit)

    def l0c_buffers(self, base_m: int, base_n: int) -> int:
        return 2 if 2 * base_m * base_n <= self.units.l0c_elements else 1


class QuantShape(Shape):
    """Adds the family of kernel, and the units in which each axis is cut."""

    def __init__(self, units: Family, cores: int) -> None:
        super().__init__(units, cores)
        self.mx, self.block = units.mx, units.per_block
        self.mix = not (self.mx or self.block) and not units.fixpipe_finishes
        self.all_batches = self.batch
        if self.mix and not self.problem.groups:
            self.batch = 1
        self.lengths = (self.m, self.n)
        self.contiguous = (self.trans_a, not self.trans_b)
        self.fine = tuple(self.elements(32) if c else 16 for c in self.contiguous)
        self.coarse = tuple(self.elements(128) if c else 16 for c in self.contiguous)
        self.quota = max(cores // self.batch, 1)  # cores to each batch
        self.nt = not self.trans_a and self.trans_b
        self.tn = self.trans_a and not self.trans_b

    def side(self, axis: int, count: int) -> int:
        """The side that cuts an axis into `count` tiles, in coarse units."""
        return round_up(ceil_div(self.lengths[axis], max(count, 1)), self.coarse[axis])

    def count(self, axis: int, side: int) -> int:
        return ceil_div(self.lengths[axis], side)


class Tile(NamedTuple):
    m: int
    n: int
    k: int
    filled: bool = False  # it was shrunk to fill the cores


def shape_of(problem: Matmul, hw: Hardware, cores: int | None = None) -> Shape:
    units = family_of(problem, hw)
    return (QuantShape if units.a_type.bits <= 8 else Shape)(units, cores or hw.cores.cube)
