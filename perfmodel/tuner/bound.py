"""For arrays of tilings, a time that the simulator cannot beat.

It is the longest of several chains that every run must contain: the family's least work, at the
engine's own figures.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.problem.tiling import Machine
from perfmodel.program import isa
from perfmodel.timing.figures import LEVEL_COUNT, figures, launch_us
from perfmodel.timing.records import TICKS
from perfmodel.tuner.columns import FULL_LOADS, Columns, tile_rows
from perfmodel.tuner.space import Space

Cost = Callable[[Any, Any, bool], Any]  # of a load, from its rows, their bytes and whether packed
Length = Callable[[Any, int, float], Any]  # that a row costs: its own, the matrix's, their bytes
_OTHER_DEPTHS = ("l1_k_a", "l1_k_b", "scale_l1_k", "segment_k")


def _as_it_is(extent: Any, whole: int, size: float) -> Any:
    return extent


class Bounds:
    """Times in ticks for rows of shapes, with or without their pipelines."""

    def __init__(self, space: Space, machine: Machine, c: Columns) -> None:
        self.space, self.machine, self.c = space, machine, c
        self.units, self.hw = units, hw = space.units, space.units.hw
        self.problem, self.work = units.problem, units.least_work()
        chip, paths = figures(hw)
        self.chip = chip[0]
        self.load, self.to_a, self.to_b, self.store, self.ub_store = (
            paths[source * LEVEL_COUNT + destination]
            for source, destination in (
                *((isa.GM, isa.L1), (isa.L1, isa.L0A), (isa.L1, isa.L0B)),
                *((isa.L0C, isa.GM), (isa.UB, isa.GM)),
            )
        )
        self.per_mac = TICKS / hw.mac_rate(units.a_type.family)
        self.per_cycle = TICKS / hw.cores.vector_per_cube  # a cube core's vector cores share work
        self._find_tasks(c)
        self._find_totals()

        on_vector = self.sliced | bool(not units.fixpipe_finishes or self.work.per_weight)
        launch = launch_us(hw, machine.launch, self.cores, on_vector)
        self.head = launch * hw.cores.clock * TICKS + self.chip["call"] - 1
        # No MMAD starts before the first miss is back.
        self.first_miss = (machine.l2_state != "warm") * self.chip["hbm_latency"]
        # What must follow the last MMAD.
        self.tail = self.chip["cube_latency"] + min(self.store["latency"], self.ub_store["latency"])
        self.reduction = self.chip["barrier_latency"] + self.ub_store["latency"]

    def _find_tasks(self, c: Columns) -> None:
        units, grouped = self.units, bool(self.problem.groups)
        self.cores, self.split = c["cores_used"], c["split_k"]
        self.last_wave, one_wave = c["tiles"] % self.cores, c["tiles"] < self.cores
        self.sliced = (self.split > 1) & ((c["streamk"] == 0) | (self.last_wave > 0))
        self.all_sliced = self.sliced & ((c["streamk"] == 0) | one_wave)
        self.tile_m = np.minimum(c["l1_m"], units.m_max)
        self.tile_n = np.minimum(c["l1_n"], self.problem.n)
        self.held_a, self.held_b = (c["full_load"] == FULL_LOADS.index(side) for side in "ab")
        held = self.held_a | self.held_b
        self.block_m = np.where(self.held_a, np.minimum(c["base_m"], self.tile_m), self.tile_m)
        self.block_n = np.where(self.held_b, np.minimum(c["base_n"], self.tile_n), self.tile_n)
        # m, n and k are those of a task that is certain to occur: the largest, if in one wave.
        pieces = c["tail_m"] * c["tail_n"]
        cut = (pieces > 1) & (one_wave | grouped | held & (c["tiles"] < 2 * self.cores))
        self.m = np.where(cut, ceil_div(self.block_m, c["tail_m"]), self.block_m)
        self.n = np.where(cut, ceil_div(self.block_n, c["tail_n"]), self.block_n)
        shortened = self.sliced & (self.all_sliced | grouped)
        self.k = np.where(shortened, ceil_div(units.k_max, self.split), units.k_max)
        self.uncut = (pieces == 1) & ~self.sliced
        self.single = (c["tiles"] * self.split * pieces <= self.cores) & ~held

    def _find_totals(self) -> None:
        """Over all cores: the time of the cubes and of the vector cores, and the bytes read."""
        units, problem, work = self.units, self.problem, self.work
        padded_m = sum(round_up(m, units.m) for m in units.rows)
        padded_k = sum(round_up(k, units.k) for k in units.depths)
        padded = problem.batch * padded_m * round_up(problem.n, units.m) * padded_k
        self.cube_total = self.per_mac * padded * work.share
        results = problem.planes[2] * problem.m * problem.n
        later_k = sum(max(k - work.k_before_summing, 0) for k in units.depths)
        products = problem.batch * problem.m * problem.n * later_k
        self.vector_total = self.finishing(results) + self.summing(products)

        depth = float(problem.batch * problem.k)
        columns_of_tiles = ceil_div(problem.n, round_up(self.block_n, units.n))
        a_reads = ~self.held_a * problem.m * columns_of_tiles * depth
        b_reads = ~self.held_b * problem.n * tile_rows(units, self.block_m) * depth
        self.read = a_reads * work.a_bytes + b_reads * work.b_bytes
        self.read_to_l1 = a_reads * work.a_bytes + b_reads * work.b_bytes_to_l1

        weights = problem.batch_b
        if problem.split_on == "m":
            weights = len({w for w, m in zip(problem.group_weights, units.rows, strict=True) if m})
        a = problem.batch_a * problem.m * problem.k * (work.a_bytes + work.a_scale_bytes)
        b = weights * problem.n * problem.k * (work.b_bytes + work.b_scale_bytes)
        cold = {"cold": a + b, "a_warm": b, "warm": 0}[self.machine.l2_state]
        self.beyond_l2 = max(a + b - self.chip["l2_room"].sum() / 8, 0)
        self.from_hbm = max(cold, self.beyond_l2)
        old_c = units.matrices * problem.m * problem.c_columns * problem.c_type.bits / 8
        self.old_c_from_hbm = old_c * (problem.reads_c and self.machine.l2_state != "warm")
        converted = weights * problem.n * problem.k if work.converts_once else b_reads
        self.converting_total = self.converting(converted)

    def cube(self, m: Any, n: Any, k: Any) -> Any:
        side = self.units.m
        return round_up(m, side) * round_up(n, side) * round_up(k, self.units.k) * self.per_mac

    def finishing(self, sums: Any) -> Any:
        """The time that one cube core's vector cores take for the epilogue of so many sums."""
        return sums * (self.work.per_result / self.units.windows * self.per_cycle)

    def summing(self, products: Any) -> Any:
        return products * (self.work.per_product * self.per_cycle)

    def converting(self, weights: Any) -> Any:
        return weights * (self.work.per_weight * self.per_cycle)

    def port(self, rows: Any, row_bytes: Any, packed: bool) -> Any:
        """One load to L1, if its rows are aligned and hit in L2."""
        time = rows * (row_bytes * self.load["per_byte"] + (not packed) * self.load["per_row"])
        return np.maximum(time, self.load["floor"])

    def loads(self, cost: Cost, k: Any, length: Length = _as_it_is) -> tuple[Any, Any]:
        """The `cost` of loading so much K of a task's A, and of its B."""
        problem, a_size, b_size = self.problem, self.work.a_bytes, self.work.b_bytes_to_l1
        rows, row, whole = (k, self.m, problem.m) if problem.trans_a else (self.m, k, problem.k)
        a = cost(rows, length(row, whole, a_size) * a_size, False)
        if not b_size:
            return a, 0
        rows, row, whole = (self.n, k, problem.k) if problem.trans_b else (k, self.n, problem.n)
        return a, cost(rows, length(row, whole, b_size) * b_size, problem.b_format == "NZ")

    def streamed(self, a: Any, b: Any) -> Any:
        return a * ~self.held_a + b * ~self.held_b

    def lower_bound(self) -> np.ndarray:
        fill = self.load["latency"] + self.to_b["latency"] + 2 * self.chip["flag_latency"]
        tail = self.tail + self.all_sliced * self.reduction
        through_cube = fill + np.maximum(self._certain()._one_task(), self._all_tasks()) + tail
        all_reads = (self.from_hbm + self.old_c_from_hbm) * self.chip["hbm_read"]
        return self.head + np.maximum(through_cube, all_reads)

    def _certain(self) -> Bounds:
        """On a grid, a tile shrinks to a core's part of C, and two rounds may share its width."""
        if not self.work.shrinks_tiles:
            return self
        shrunk = copy(self)
        shrunk.m = np.minimum(self.m, ceil_div(self.units.m_max, self.cores))
        shrunk.n = np.maximum(np.minimum(self.n, self.problem.n // self.cores) // 2, 1)
        return shrunk

    def _one_task(self) -> Any:
        """From the first load of the task that is certain to occur, to the end of its work."""
        c, problem, chip, work = self.c, self.problem, self.chip, self.work
        m, n, k = self.m, self.n, self.k
        piped = "l1_k" in c and self.space.given.keys().isdisjoint(_OTHER_DEPTHS)
        step = np.minimum(c["l1_k"] if piped else self.units.k, k)
        last_step = np.where(self.sliced, 1, k - (k - 1) // step * step if piped else 1)
        a, b = self.loads(self.port, step)
        first_loads = self.streamed(a, b)
        # Where A is the first thing that a core loads, it is certain to wait for HBM.
        a_is_first = not (problem.bias or work.a_scale_bytes or problem.descale == "per_channel")
        waits = self.single * (a_is_first and self.machine.l2_state == "cold") * chip["hbm_latency"]
        ready = np.maximum(np.maximum(first_loads, self.first_miss), a * ~self.held_a + waits)
        compute = ready + self.cube(m, n, k)
        stream = self.streamed(m * work.a_bytes, n * work.b_bytes_to_l1) * k * self.load["per_byte"]
        if piped:
            compute = compute + ceil_div(k, c["base_k"]) * chip["cube_overhead"]
            deepest = np.minimum(step * self.space.deepest_ratio, k)
            by_load = self.streamed(*self.loads(self.port, deepest)) * (k // deepest)
            stream = np.maximum(stream, by_load)
        multiplied = np.maximum(compute, stream + self.cube(m, n, last_step))
        if work.per_weight and not work.converts_once:
            multiplied = np.maximum(multiplied, self.converting(n * k))

        whole = ~self.sliced * m * n  # all the vector cores share the sums of a sliced tile
        size = problem.c_type.bits / 8 / self.units.windows
        written = whole * size * min(self.store["per_byte"], self.ub_store["per_byte"])
        if work.per_product:
            later_k = np.maximum(k - work.k_before_summing, 0)
            multiplied = np.maximum(multiplied, first_loads + self.summing(whole * later_k))
        return np.maximum(multiplied + self.finishing(whole), first_loads + written)

    def _all_tasks(self) -> Any:
        """The busiest core's cube and vector cores, and what all cores share."""
        units, problem, chip = self.units, self.problem, self.chip
        heights, place = np.unique(self.tile_m, return_inverse=True)
        full_rows = (np.array(units.rows)[:, None] // heights).sum(axis=0)[place] * problem.batch
        full_tiles = (full_rows * (problem.n // self.tile_n) * self.work.share).astype(np.int64)
        full_tiles -= self.last_wave * ~self.uncut
        waves = ceil_div(np.maximum(full_tiles, 0), self.cores) * ~self.all_sliced
        waves *= not self.work.shrinks_tiles
        tile, tile_cube = (
            self.tile_m * self.tile_n,
            self.cube(self.tile_m, self.tile_n, units.k_max),
        )
        busiest = np.maximum(self.cube_total / self.cores, waves * tile_cube) + self.first_miss
        if self.vector_total or self.work.per_weight:
            on_vector = np.maximum(self.vector_total, self.converting_total) / self.cores
            busiest = np.maximum(busiest, on_vector)
        if self.work.per_result:
            # A tile's epilogue follows its MMADs, so one of the two overlaps with no other.
            both = np.stack((tile_cube, self.finishing(tile)))
            whole_tiles = (waves > 0) & self.uncut & ~self.held_a & ~self.held_b
            busiest = np.maximum(busiest, whole_tiles * (waves * both.max(0) + both.min(0)))
        ports = self.read_to_l1 * self.load["per_byte"] / self.cores
        memory = np.maximum(self.read * chip["l2_read"], self.from_hbm * chip["hbm_read"])
        return np.maximum(np.maximum(busiest, ports), memory)
