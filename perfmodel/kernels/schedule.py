"""What a tiling comes to for one problem: its real extents, and where its tiles are finished."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import gcd
from typing import Any, NamedTuple

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.legality import all_split, check_tiling, refuse, splits_k
from perfmodel.kernels.units import Units
from perfmodel.problem.tiling import Tiling
from perfmodel.program.scalars import Span

Extent = Any  # an int, or an array with one for each of many tilings


def where(condition: Any, chosen: Extent, otherwise: Extent) -> Extent:
    """numpy's `where`, that keeps ints as ints."""
    return otherwise + (chosen - otherwise) * condition


class Side(NamedTuple):
    """How A or B is buffered."""

    held: Any  # it stays in L1 for more than one tile of L0C
    batched: bool
    slots: Extent  # in L1
    planes: Extent  # matrices in one such slot
    depth: Extent  # its K
    l0_planes: Extent  # in all of L0's slots


class Extents:
    """The sizes of a cube core's buffers. With `np.minimum` for `least`, it takes arrays."""

    step: Extent  # the K of one pass of the main loop

    def __init__(self, units: Units, tiling: Any, depth: Extent, least: Callable[..., Any]) -> None:
        t = self.tiling = tiling
        self.units, self.problem, self.hw, self.least = units, units.problem, units.hw, least
        self.depth, self.whole_k = depth, round_up(depth, units.k)  # the longest task's K
        self.fixpipe_finishes = units.fixpipe_finishes
        self.iterbatch = t.iter_batch_l1 > 1
        self.l1_batches = least(t.iter_batch_l1, self.problem.batch)
        self.l0_batches = least(t.iter_batch_l0, self.problem.batch)
        self.a = self._side(t.full_load == "a", self.problem.batch_a, t.l1_k_a)
        self.b = self._side(t.full_load == "b", self.problem.batch_b, t.l1_k_b)
        self.held_a, self.held_b = self.a.held, self.b.held

        # Columns are those of C. A width also counts the gate's, which lie beside them on chip.
        self.l1_rows = least(t.l1_m, units.m_max)
        self.l1_columns = least(t.l1_n // units.windows, units.columns)
        self.l1_width = self.widen(self.l1_columns)
        base_columns = least(t.base_n // units.windows, self.l1_columns)
        self.rows = where(self.held_a, least(t.base_m, self.l1_rows), self.l1_rows)  # in L0C
        self.columns = where(self.held_b, base_columns, self.l1_columns)
        self.width = self.widen(self.columns)
        self.step = self._step()
        self.l0_rows, self.l0_width = least(t.base_m, self.rows), least(t.base_n, self.width)
        self.l0_k = least(t.base_k, self.step)

    def _side(self, full_load: Any, batch: int, l1_k: Extent) -> Side:
        t, held, batched = self.tiling, self.iterbatch | full_load, batch > 1
        depth = where(held, self.whole_k, self.least(l1_k, self.whole_k))
        planes, in_l0 = (self.l1_batches, self.l0_batches) if batched else (1, 1)
        slots = where(full_load, 1, t.l1_buffers)
        return Side(held, batched, slots, planes, depth, t.l0_buffers * in_l0)

    def _step(self) -> Extent:
        return self.least(self.a.depth, self.b.depth)

    def widen(self, columns: Any) -> Any:
        """The accumulator's columns for so many of C: a gate starts on a fractal of its own."""
        return columns if self.units.windows == 1 else round_up(columns, self.units.m) + columns


def _slices(t: Any, units: Units, tiles: int) -> tuple[int, int]:
    """The K of the longest slice, and the most slices that one of the split tiles has."""
    if t.slicing == "equal":
        return units.slice_k(t.split_k, t.scheduler == "streamk"), t.split_k
    steps = ceil_div(units.k_max, t.l1_k)
    if t.slicing == "steps" or not tiles:
        return min(ceil_div(steps, t.split_k) * t.l1_k, units.k_max), t.split_k
    shortest, longest = max(tiles * steps // t.cores_used, 1), ceil_div(tiles * steps, t.cores_used)
    return min(longest * t.l1_k, units.k_max), ceil_div(steps, shortest) + 1


class Schedule(Extents):
    """One complete and legal tiling."""

    def __init__(self, units: Units, tiling: Tiling) -> None:
        t: Any = tiling
        streamk, tiles = t.scheduler == "streamk", units.tile_count(t.l1_m, t.l1_n)
        check_tiling(t, units, tiles)
        self.split_tiles = splits_k(t) * (tiles % t.cores_used if streamk else tiles)
        depth = _slices(t, units, tiles)[0] if self.split_tiles == tiles else units.k_max
        super().__init__(units, t, depth, min)

        self.hands_over = t.output != "direct" and not all_split(t, units)
        # FixPipe finishes the tile, and the vector cores only store it.
        self.passes_through = self.hands_over and t.output == "ub" and units.fixpipe_finishes
        self.finishes_on_vector = (self.hands_over and not self.passes_through) or self.split_tiles
        self.fixpipe_finishes = units.fixpipe_finishes and (
            self.passes_through or (t.output == "direct" and self.split_tiles < tiles)
        )
        self.lanes = self.hw.cores.vector_per_cube
        self.share = ceil_div(self.rows, self.lanes)  # of a tile's rows, for one vector core
        self.ub_width = round_up(self.width, units.m)

    @property
    def slice_k(self) -> int:
        return _slices(self.tiling, self.units, self.split_tiles)[0]

    @property
    def most_slices(self) -> int:
        return _slices(self.tiling, self.units, self.split_tiles)[1]

    def _step(self) -> int:
        """The K after which some streamed operand needs its next L1 buffer."""
        t, held = self.tiling, {"l1_k_a": self.held_a, "l1_k_b": self.held_b}
        names = self.units.depth_fields[1:] if not self.iterbatch else ()
        depths = {name: getattr(t, name) for name in names if not held.get(name)}
        short = [depth for depth in depths.values() if depth < self.depth]
        step = gcd(*short) or self.whole_k
        if short and step not in short and step % t.base_k:
            values = ", ".join(map(str, depths.values()))
            limit = f"must be multiples of one another or of base_k, {t.base_k}"
            raise refuse(", ".join(depths), values, limit)
        return step

    def windows(self, columns: Span) -> Iterator[tuple[Span, Span]]:
        """Where some columns of C lie in B, and on chip. A gate is a second window."""
        yield columns, Span(0, columns.size)
        if self.units.windows == 2:
            beside = Span(round_up(columns.size, self.units.m), columns.size)
            yield columns + self.units.columns, beside
