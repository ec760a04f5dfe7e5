"""The multiples that a problem's tiles must keep to, and what follows from them."""

from __future__ import annotations

from math import lcm
from typing import Any

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import DTYPES, MX_BLOCK
from perfmodel.problem.matmul import Matmul
from perfmodel.program.storage import fractal_columns

_STREAMK_SLICE_BYTES = 256  # the vendor's quantised StreamK cuts K at multiples of this
_UNEVEN = 1.125  # how much longer than an even share a slice may be, to be aligned


class Units:
    """A problem's extents and granularities on one chip, whatever the tiling."""

    k_padding = 1  # an MMAD reads K up to a multiple of this
    depth_fields: tuple[str, ...] = ("l1_k", "l1_k_a", "l1_k_b")  # those that its kernels read
    passes_over_b = 1  # a collective's blocks each make one
    drops_empty_pieces = False  # of the last wave, so those of an edge tile take fewer cores
    sums_on_vector = False  # the vector cores keep the running sum, and add the bias to it

    def __init__(self, problem: Matmul, hw: Hardware) -> None:
        self.problem, self.hw = problem, hw
        self.a_type = a_type = problem.a_type
        self.b_type = problem.b_type  # as the cube reads it
        hw.mac_rate(a_type.family)
        self.accumulator = DTYPES[a_type.accumulator]
        self.l0c_elements = hw.buffers.l0c * 8 // self.accumulator.bits
        self.mx, self.mx_out = a_type.is_mx, problem.c_type.is_mx
        self.per_block = problem.descale == "per_block"
        self.windows = 2 if problem.function.gated else 1  # of B's columns, for one tile of C
        self.c0 = fractal_columns(a_type, hw)
        self.m = hw.cube.fractal_rows
        # B's fractals, as columns and rows. A packed B can be cut only between them.
        self.b_fractal = (self.m, self.c0) if problem.trans_b else (self.c0, self.m)
        packed_n, packed_k = self.b_fractal if problem.b_format == "NZ" else (1, 1)
        self.n = self.windows * max(self.m, packed_n, MX_BLOCK * self.mx_out)
        self.k = max(self.c0, packed_k, self.k_padding)
        self.rows = problem.group_sizes if problem.split_on == "m" else (problem.m,)
        self.depths = problem.group_sizes if problem.split_on == "k" else (problem.k,)
        # A group with no K has tiles only if they would change C.
        self.skips_empty = problem.accumulate and not problem.bias and problem.epilogue == "none"
        if self.skips_empty:
            self.depths = tuple(filter(None, self.depths))
        self.m_max, self.k_max = max(self.rows), max(self.depths)
        self.columns = problem.n // self.windows
        self.matrices = problem.batch * len(self.depths)  # for each entry of `rows`
        self.fixpipe_finishes = (
            problem.function.exact
            and not self.mx_out
            and not self.sums_on_vector
            and (problem.descale == "none" or problem.fixpipe_descale)
            and (problem.descale == "none" or problem.c_dtype in hw.fixpipe.descale_outputs)
        )

    def tile_grid(self, tile_m: int, tile_n: int) -> tuple[int, int]:
        """The rows of tiles in all matrices together, and the columns."""
        rows = 0
        for m in self.rows:
            rows += (m + tile_m - 1) // tile_m
        return rows * self.matrices, ceil_div(self.columns, tile_n // self.windows or 1)

    def tile_count(self, tile_m: int, tile_n: int) -> int:
        return self.tiles_in_grid(*self.tile_grid(tile_m, tile_n))

    def tiles_in_grid(self, rows: Any, columns: Any) -> Any:
        """Those that the cube computes. Takes arrays too."""
        return rows * columns

    @property
    def slice_unit(self) -> int:
        """The least K of a slice."""
        if self.a_type.bits <= 8:
            return self.k
        if self.problem.b_format == "NZ":
            return self.b_fractal[1]
        return 1

    def slice_k(self, slices: int, streamk: bool) -> int:
        """The K of each slice but the last."""
        even = ceil_div(self.k_max, slices)
        coarse = _STREAMK_SLICE_BYTES * 8 // self.a_type.bits
        if streamk and self.a_type.bits <= 8 and even >= coarse:
            return round_up(even, coarse)
        if not streamk:  # other kernels cut K between L1 steps, so aligned where K allows it
            unit = ceil_div(self.hw.l2.alignment * 8, self.a_type.bits)
            aligned = round_up(even, lcm(self.slice_unit, unit))
            if aligned * (slices - 1) < self.k_max and aligned <= even * _UNEVEN:
                return aligned
        return round_up(even, self.slice_unit)

    @property
    def piece(self) -> tuple[int, int]:
        """The multiples of rows and columns of C in a piece of the last wave."""
        problem, packed = self.problem, 2 if self.a_type.bits == 4 else 1
        columns = 1 if problem.trans_b else packed
        if problem.b_format == "NZ":
            columns = self.b_fractal[0]
        return packed if problem.trans_a else 1, max(columns, MX_BLOCK * self.mx_out)

    def piece_side(self, axis: int, side: Any, pieces: int) -> Any:
        """Of the pieces that a tile of the last wave is cut into. Axis 0 is M, and 1 is N."""
        return round_up(ceil_div(side, pieces), self.piece[axis])

    @staticmethod
    def first_scale(k: Any, group: Any = 0) -> Any:
        """The scale that holds for this K. Each group on K starts on a scale of its own."""
        return 0
