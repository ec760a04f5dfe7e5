"""A tiling's real extents, and every buffer that its kernel allocates."""

from __future__ import annotations

from math import gcd
from typing import Any

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.family import Family
from perfmodel.kernels.legality import all_split, check_tiling, refuse
from perfmodel.problem.dtypes import DTYPES, MX_BLOCK, MX_PAIR
from perfmodel.problem.tiling import Tiling
from perfmodel.program import isa
from perfmodel.program.storage import Allocation, capacity

FP32, E8M0, DESCALE = DTYPES["fp32"], DTYPES["e8m0"], DTYPES["descale64"]
TOKEN_SCALE_STEPS = 16  # K steps of per-block scales that one load brings
_PASSES = 4  # a vector core works in at least so many, to overlap its loads and stores


class Plan:
    """What the kernel for one problem and one complete tiling holds on chip."""

    def __init__(self, units: Family, tiling: Tiling) -> None:
        t: Any = tiling
        check_tiling(t, units)
        self.units, self.tiling = units, t
        self.problem, self.hw = problem, hw = units.problem, units.hw
        self.accumulator = DTYPES[units.a_type.accumulator]
        self.iterbatch = t.iter_batch_l1 > 1
        # An operand is held if it stays in L1 for more than one tile of L0C.
        self.held_a = self.iterbatch or t.full_load == "a"
        self.held_b = self.iterbatch or t.full_load == "b"
        self.l1_rows = min(t.l1_m, units.m_max)
        self.l1_columns = min(t.l1_n // units.windows, units.columns)
        self.rows = min(t.base_m, self.l1_rows) if self.held_a else self.l1_rows
        self.columns = self.l1_columns
        if self.held_b:
            self.columns = min(t.base_n // units.windows, self.l1_columns)
        self.width = self.widen(self.columns)
        self.l1_batches = min(t.iter_batch_l1, problem.batch)
        self.l0_batches = min(t.iter_batch_l0, problem.batch)

        streamk = t.scheduler == "streamk"
        tiles = units.tile_count(t.l1_m, t.l1_n)
        self.split_tiles = 0 if t.split_k == 1 else tiles % t.cores_used if streamk else tiles
        self.slice_k = units.slice_k(t.split_k, streamk)
        self.depth = self.slice_k if self.split_tiles == tiles else units.k_max
        self.hands_over = t.output != "direct" and not all_split(t, units)
        # FixPipe finishes the tile, and the vector cores only store it.
        self.passes_through = self.hands_over and t.output == "ub" and units.fixpipe_finishes
        self.finishes_on_vector = (self.hands_over and not self.passes_through) or self.split_tiles
        self.fixpipe_finishes = units.fixpipe_finishes and (
            self.passes_through or (t.output == "direct" and self.split_tiles < tiles)
        )
        # As in CATLASS, an epilogue's tiles each have a place of their own in GM, while a plain
        # descale cycles through a few slots, which stay in L2.
        self.relay_cycles = units.per_block or problem.function.exact
        self.step = self._common_step()
        self.buffers: dict[str, Allocation] = {}
        self._plan_cube()
        if self.hands_over or self.split_tiles:
            self._plan_vector()
        self.used = [0] * len(isa.LEVELS)
        for allocation in self.buffers.values():
            self.used[allocation.level] += allocation.size(hw)

    def widen(self, columns: Any) -> Any:
        """The accumulator's columns for so many of C: a gate starts on a fractal of its own."""
        return columns if self.units.windows == 1 else round_up(columns, self.units.m) + columns

    def overflowing(self) -> int | None:
        """A level that cannot hold its buffers, the innermost first."""
        for level in _INNERMOST_FIRST:
            if self.used[level] and self.used[level] > capacity(level, self.hw):
                return level
        return None

    def _common_step(self) -> int:
        """The K after which some streamed operand needs its next L1 buffer."""
        t = self.tiling
        depths = {"l1_k_a": t.l1_k_a} if not self.held_a else {}
        depths |= {"l1_k_b": t.l1_k_b} if not self.held_b else {}
        depths |= {"scale_l1_k": t.scale_l1_k} if self.units.mx and depths else {}
        short = [depth for depth in depths.values() if depth < self.depth]
        step = gcd(*short) or round_up(self.depth, self.units.k)
        if short and step not in short and step % t.base_k:
            values = ", ".join(map(str, depths.values()))
            limit = f"must be multiples of one another or of base_k, {t.base_k}"
            raise refuse(", ".join(depths), values, limit)
        return step

    def _plan_cube(self) -> None:
        t, problem, units, add = self.tiling, self.problem, self.units, self.buffers
        whole = round_up(self.depth, units.k)
        a_slots, b_slots = (1 if t.full_load == name else t.l1_buffers for name in "ab")
        a_planes = min(self.l1_batches, problem.batch_a)
        b_planes = min(self.l1_batches, problem.batch_b)
        l1_width = self.widen(self.l1_columns)
        a_depth = whole if self.held_a else min(t.l1_k_a, whole)
        b_depth = whole if self.held_b else min(t.l1_k_b, whole)
        a_shape = (a_slots * a_planes, self.l1_rows, a_depth)
        b_shape = (b_slots * b_planes, b_depth, l1_width)
        add["l1_a"] = Allocation(isa.L1, a_shape, units.a_type, isa.NZ + problem.trans_a)
        add["l1_b"] = Allocation(isa.L1, b_shape, problem.b_type, isa.NZ + problem.trans_b)

        m, n, k = min(t.base_m, self.rows), min(t.base_n, self.width), min(t.base_k, self.step)
        a_tiles = t.l0_buffers * min(self.l0_batches, problem.batch_a)
        b_tiles = t.l0_buffers * min(self.l0_batches, problem.batch_b)
        add["l0a"] = Allocation(isa.L0A, (a_tiles, m, k), units.a_type, isa.NZ)
        add["l0b"] = Allocation(isa.L0B, (b_tiles, k, n), problem.b_type, isa.ZN)
        c_shape = (t.l0c_buffers * self.l0_batches, self.rows, self.width)
        add["l0c"] = Allocation(isa.L0C, c_shape, self.accumulator, isa.NZ)

        if units.mx:
            slots, streamed = min(t.l1_buffers, 2), min(t.scale_l1_k, whole)
            a_slots, a_depth = (a_slots, whole) if self.held_a else (slots, streamed)
            b_slots, b_depth = (b_slots, whole) if self.held_b else (slots, streamed)
            a_shape = (a_slots * a_planes, round_up(self.l1_rows, units.m), a_depth // MX_BLOCK)
            b_shape = (b_slots * b_planes, b_depth // MX_BLOCK, round_up(l1_width, units.m))
            add["l1_a_scale"] = Allocation(isa.L1, a_shape, E8M0)
            add["l1_b_scale"] = Allocation(isa.L1, b_shape, E8M0)
            add["l0a_scale"] = Allocation(isa.L0A_SCALE, (a_tiles, m, k // MX_BLOCK), E8M0)
            add["l0b_scale"] = Allocation(isa.L0B_SCALE, (b_tiles, k // MX_BLOCK, n), E8M0)
        if problem.bias and not units.per_block:
            dtype = DTYPES[problem.bias_dtype]
            add["l1_bias"] = Allocation(isa.L1, (t.l1_buffers, 1, self.width), dtype)
            table = Allocation(isa.BIAS_TABLE, (2, 1, self.width), self.accumulator)
            fits = table.size(self.hw) <= self.hw.buffers.bias_table
            add["bias_table"] = table if fits else table._replace(shape=(1, 1, self.width))
        if problem.descale == "per_channel" and self.fixpipe_finishes:
            add["l1_descale"] = Allocation(isa.L1, (2, 1, self.width), DESCALE)
            add["fixpipe_descale"] = Allocation(isa.FIXPIPE_BUFFER, (1, 1, self.width), DESCALE)

    def _plan_vector(self) -> None:
        t, problem, hw = self.tiling, self.problem, self.hw
        lanes, width = hw.cores.vector_per_cube, round_up(self.width, self.units.m)
        self.share = ceil_div(self.rows, lanes)  # of a tile's rows, for one vector core
        self.hand_over_slots = t.ub_buffers * t.epilogue_p_tiles
        planes = self.hand_over_slots * self.l0_batches
        fixed: dict[str, tuple[int, int, int, Any]] = {}
        self.whole_tiles = False  # one vector core takes all of a tile
        if self.hands_over and t.output == "ub":
            dtype = problem.c_type if self.passes_through else self.accumulator
            if self.passes_through and (dtype.bits < 32 or self.iterbatch):
                self.whole_tiles = planes * self.rows * width * dtype.bits // 8 <= hw.buffers.ub
            fixed["landing"] = (planes, self.rows if self.whole_tiles else self.share, width, dtype)
        if self.units.per_block:
            fixed["block_sum"] = (self.l0_batches, self.share, width, FP32)
            fixed["ub_a_scale"] = (2 * self.l0_batches, self.share, TOKEN_SCALE_STEPS, FP32)
        if self.finishes_on_vector:
            if problem.descale in ("per_channel", "per_token"):
                fixed["ub_descale"] = (2, 1, width, FP32)
            if problem.bias and self.units.per_block:
                fixed["ub_bias"] = (2, 1, width, DTYPES[problem.bias_dtype])
        for name, (*shape, dtype) in fixed.items():
            self.buffers[name] = Allocation(isa.UB, (shape[0], shape[1], shape[2]), dtype)
        if self.finishes_on_vector:
            taken = sum([self.buffers[name].size(hw) for name in fixed])
            self._plan_passes(hw.buffers.ub - taken, width)

    def _plan_passes(self, room: int, width: int) -> None:
        """Divide the rest of UB among the buffers that hold a few rows at a time."""
        problem, c_type = self.problem, self.problem.c_type
        columns = round_up(self.columns, self.units.m)
        by_row = {"ub_c": (2, columns, c_type)}
        if self.hands_over and self.tiling.output == "gm":
            by_row["inbox"] = (2, width, self.accumulator)
        if problem.function.operand:
            by_row["ub_operand"] = (2, columns, operand_type(problem))
        if problem.descale == "per_token":
            by_row["ub_token_scale"] = (2, 1, FP32)
        if self.units.mx_out:
            by_row["unquantised"] = (1, columns, DTYPES["bf16"])
            by_row["ub_c_scale"] = (2, ceil_div(columns, MX_PAIR) * 2, E8M0)
        rows = max(ceil_div(self.share, _PASSES), min(self.share, self.units.m))
        if self.split_tiles:
            slices = ceil_div(self.units.k_max, self.slice_k)
            self.partial_type = FP32 if self.units.per_block else self.accumulator
            self.slices_at_once = max(min(slices, room // (4 * width * 4)), 1)
            by_row["partials"] = (2 * self.slices_at_once, width, self.partial_type)
            by_row["total"] = (1, width, self.partial_type)
            if not self.hands_over:
                rows = self.share
        row_bits = sum([slots * n * dtype.bits for slots, n, dtype in by_row.values()])
        padding = self.hw.cube.fractal_row * sum([slots for slots, _, _ in by_row.values()])
        self.pass_rows = rows = max(min(rows, (room - padding) * 8 // row_bits), 1)
        for name, (slots, n, dtype) in by_row.items():
            self.buffers[name] = Allocation(isa.UB, (slots, rows, n), dtype)


_INNERMOST_FIRST = (
    *(isa.L0A, isa.L0B, isa.L0A_SCALE, isa.L0B_SCALE, isa.L0C),
    *(isa.BIAS_TABLE, isa.FIXPIPE_BUFFER, isa.L1, isa.UB),
)


def operand_type(problem: Any) -> Any:
    """The type of the matrix that `add` and `mul` take: C's, unless C is quantised."""
    return problem.c_type if problem.c_dtype in ("fp16", "bf16", "fp32") else DTYPES["bf16"]
