"""For arrays of tilings: a time that the simulator cannot beat, and a cheap guess at its time.

Both read the engine's own figures. The bound is the longest of several chains that every run must
contain. The guess also allows for stalls, and only orders the search.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.problem.dtypes import MX_BLOCK, SCALE_BLOCK
from perfmodel.problem.tiling import Machine
from perfmodel.program import isa
from perfmodel.timing.figures import LEVEL_COUNT, figures, launch_us
from perfmodel.timing.records import TICKS
from perfmodel.tuner.columns import Columns, tile_rows
from perfmodel.tuner.space import Space


class Bounds:
    """Times in ticks for rows of shapes, with or without their pipelines."""

    def __init__(self, space: Space, machine: Machine, c: Columns) -> None:
        self.space, self.machine, self.c = space, machine, c
        self.units = units = space.units
        self.hw, self.problem = hw, problem = units.hw, units.problem
        chip, paths = figures(hw)
        self.chip = chip[0]
        routes = (
            (isa.GM, isa.L1),
            (isa.L1, isa.L0A),
            (isa.L1, isa.L0B),
            (isa.L0C, isa.GM),
            (isa.UB, isa.GM),
        )
        self.load, self.to_a, self.to_b, self.store, self.ub_store = (
            paths[s * LEVEL_COUNT + d] for s, d in routes
        )
        self.size, self.per_mac = units.a_type.bits / 8, TICKS / hw.mac_rate(units.a_type.family)

        self.cores, self.split = c["cores_used"], c["split_k"]
        self.last_wave = c["tiles"] % self.cores
        one_wave = c["tiles"] < self.cores
        self.sliced = (self.split > 1) & ((c["streamk"] == 0) | (self.last_wave > 0))
        self.all_sliced = self.sliced & ((c["streamk"] == 0) | one_wave)
        self.tile_m, self.tile_n = (
            np.minimum(c["l1_m"], units.m_max),
            np.minimum(c["l1_n"], problem.n),
        )
        self.held_a, self.held_b = c["full_load"] == 1, c["full_load"] == 2
        self.block_m = np.where(self.held_a, np.minimum(c["base_m"], self.tile_m), self.tile_m)
        self.block_n = np.where(self.held_b, np.minimum(c["base_n"], self.tile_n), self.tile_n)
        # A task that is certain to occur: the largest, if there is one wave.
        pieces = c["tail_m"] * c["tail_n"]
        cut = (pieces > 1) & (
            one_wave | bool(problem.groups) | (c["tiles"] < 2 * self.cores) & (c["full_load"] > 0)
        )
        self.m = np.where(cut, ceil_div(self.block_m, c["tail_m"]), self.block_m)
        self.n = np.where(cut, ceil_div(self.block_n, c["tail_n"]), self.block_n)
        self.whole_k = np.where(
            self.sliced & (self.all_sliced | bool(problem.groups)),
            ceil_div(units.k_max, self.split),
            units.k_max,
        )
        self.uncut = (pieces == 1) & ~self.sliced
        self.single = (c["tiles"] * self.split * pieces <= self.cores) & (c["full_load"] == 0)

        on_vector = self.sliced | (not units.fixpipe_finishes)
        launch = launch_us(hw, machine.launch, self.cores, on_vector)
        self.head = launch * hw.cores.clock * TICKS + self.chip["call"] - 1
        # What must follow the last MMAD.
        self.tail = self.chip["cube_latency"] + min(self.store["latency"], self.ub_store["latency"])
        self.reduction = self.chip["barrier_latency"] + self.ub_store["latency"]

    def _cube(self, m: Any, n: Any, k: Any) -> Any:
        side = self.units.m
        return round_up(m, side) * round_up(n, side) * round_up(k, self.units.k) * self.per_mac

    def _port(self, outer: Any, inner: Any, packed: bool = False) -> Any:
        """One load of rows that are `inner` elements long, if they are aligned and hit in L2."""
        rows = 0 if packed else outer * self.load["per_row"]
        return np.maximum(
            outer * inner * self.size * self.load["per_byte"] + rows, self.load["floor"]
        )

    def _windows(self, outer: Any, inner: Any, packed: bool = False) -> Any:
        """How many times that load fills the window of requests in flight."""
        row, request = inner * self.size, self.load["request"]
        return (
            outer * (row if packed else np.ceil(row / request) * request) * self.load["per_window"]
        )

    def _loads(
        self, cost: Any, m: Any, n: Any, k: Any, inner: Any = lambda extent, whole: extent
    ) -> tuple[Any, Any]:
        """The `cost` of one load of A, and of one of B."""
        problem = self.problem
        a = (k, inner(m, problem.m)) if problem.trans_a else (m, inner(k, problem.k))
        b = (n, inner(k, problem.k)) if problem.trans_b else (k, inner(n, problem.n))
        return cost(*a), cost(*b, problem.b_format == "NZ")

    def _totals(self) -> tuple[Any, Any, Any]:
        """Over all cores: cube time, bytes read, and the bytes that must come from HBM."""
        units, problem = self.units, self.problem
        padded_m = sum(round_up(m, units.m) for m in units.rows)
        padded_k = sum(round_up(k, units.k) for k in units.depths)
        cube = self.per_mac * problem.batch * padded_m * round_up(problem.n, units.m) * padded_k
        a_reads = np.where(
            self.held_a, 0, problem.m * ceil_div(problem.n, round_up(self.block_n, units.n))
        )
        b_reads = np.where(self.held_b, 0, problem.n * tile_rows(units, self.block_m))
        read = (a_reads + b_reads) * float(problem.batch * problem.k * self.size)
        weights = problem.batch_b
        if problem.split_on == "m":
            weights = len({w for w, m in zip(problem.group_weights, units.rows, strict=True) if m})
        a, b = problem.batch_a * problem.m, weights * problem.n
        size = problem.k * (self.size + units.mx / MX_BLOCK)
        cold = {"cold": a + b, "a_warm": b, "warm": 0}[self.machine.l2_state] * size
        return cube, read, max(cold, (a + b) * size - self.chip["l2_room"].sum() / 8)

    def lower_bound(self) -> np.ndarray:
        c, units, problem, chip = self.c, self.units, self.problem, self.chip
        m, n, k = self.m, self.n, self.whole_k
        piped = "l1_k" in c and self.space.given.keys().isdisjoint(
            ("l1_k_a", "l1_k_b", "scale_l1_k", "segment_k")
        )
        step = np.minimum(c["l1_k"] if piped else units.k, k)
        last = k - (k - 1) // step * step if piped else 1
        last = np.where(self.sliced, 1, last)
        fill = self.load["latency"] + self.to_b["latency"] + 2 * chip["flag_latency"]
        # Where A is the first thing that a core loads, it is certain to wait for HBM.
        first = not (problem.bias or units.mx or problem.descale == "per_channel")
        waits = self.single * (first and self.machine.l2_state == "cold") * chip["hbm_latency"]
        a, b = self._loads(self._port, m, n, step)
        a, b = a * ~self.held_a, b * ~self.held_b
        tail = self.tail + self.all_sliced * self.reduction
        compute = np.maximum(a + b, a + waits) + fill + self._cube(m, n, k)
        deepest = np.minimum(step * self.space.deepest_ratio, k)
        a_again, b_again = self._loads(self._port, m, n, deepest)
        stream = (a_again * ~self.held_a + b_again * ~self.held_b) * (k // deepest) * piped
        stream = np.maximum(
            stream, (m * ~self.held_a + n * ~self.held_b) * k * self.size * self.load["per_byte"]
        )
        if piped:
            compute = compute + ceil_div(k, c["base_k"]) * chip["cube_overhead"]
        chain = np.maximum(compute, stream + fill + self._cube(m, n, last)) + tail
        written = m * n / units.windows * problem.c_type.bits / 8
        fastest = min(self.store["per_byte"], self.ub_store["per_byte"])
        chain = np.maximum(chain, a + b + fill + written * fastest * ~self.sliced + tail)

        cube, read, cold = self._totals()
        heights, place = np.unique(self.tile_m, return_inverse=True)
        full_rows = (np.array(units.rows)[:, None] // heights).sum(axis=0)[place] * problem.batch
        full_tiles = full_rows * (problem.n // self.tile_n) - self.last_wave * ~self.uncut
        waves = ceil_div(np.maximum(full_tiles, 0), self.cores) * ~self.all_sliced
        busiest = np.maximum(
            cube / self.cores, waves * self._cube(self.tile_m, self.tile_n, units.k_max)
        )
        ports = read * np.maximum(chip["l2_read"], self.load["per_byte"] / self.cores)
        shared = np.maximum(np.maximum(busiest, ports), cold * chip["hbm_read"]) + fill + tail
        return self.head + np.maximum(chain, shared)

    def estimate(self) -> np.ndarray:
        c, units, problem, chip = self.c, self.units, self.problem, self.chip
        m, n, k = self.m, self.n, self.whole_k
        deepest = self.hw.buffers.l0a / 2 / self.size / np.maximum(c["base_m"], c["base_n"])
        usual = np.maximum(2 ** np.floor(np.log2(deepest)).astype(np.int64), units.k)
        base_k = np.minimum(c.get("base_k", usual), round_up(k, units.k))
        step = np.minimum(c.get("l1_k", np.maximum(2 * base_k, int(256 / self.size))), k)
        buffers, l0_buffers = c.get("l1_buffers", 3), c.get("l0_buffers", 2)

        def sectors(extent: Any, whole: int) -> Any:
            sector = chip["sector"] / self.size
            odd = (whole % sector != 0) | ((extent % sector != 0) & (extent < whole))
            return extent + odd * (extent < whole) * 0.8 * sector

        a, b = self._loads(self._port, m, n, step, sectors)
        load = (a * ~self.held_a + b * ~self.held_b) * (1 + 0.1 * units.mx)
        resident = (
            np.where(self.held_a, a * self.tile_m / m, self.held_b * b * self.tile_n / n) * k / step
        )
        mmads = ceil_div(step, base_k)
        mmad = self._cube(m, n, step) / mmads + chip["cube_overhead"]
        move = (
            round_up(m, units.m) * self.to_a["per_byte"]
            + round_up(n, units.m) * self.to_b["per_byte"]
        )
        move = move * step / mmads * (self.size + units.mx / 4)
        hops = self.to_b["latency"] + chip["cube_latency"] + 2 * chip["flag_latency"]
        each = np.maximum(
            np.maximum(mmad, move), np.maximum((mmad + move + hops) / l0_buffers, 8 * chip["issue"])
        )
        if units.per_block:
            each = np.maximum(
                each, m * n * base_k * TICKS / SCALE_BLOCK / self.hw.vector.rate.simple
            )
        cube, read, cold = self._totals()
        missing = np.minimum(4 * cold / np.maximum(read, 1), 1)
        latency = self.load["latency"] + missing * chip["hbm_latency"]
        a, b = self._loads(self._windows, m, n, step, sectors)
        paced = (a * ~self.held_a + b * ~self.held_b) * latency
        latency = latency + 2 * chip["flag_latency"]
        period = np.maximum(
            np.maximum(np.maximum(load, paced), each * mmads),
            (np.maximum(load + latency, paced) + each * mmads) / buffers,
        )

        pieces, waves = c["tail_m"] * c["tail_n"], c["tiles"] // self.cores
        cut = np.maximum(1 / pieces, 0.4 * (1 / c["tail_m"] + 1 / c["tail_n"])) / self.split
        tasks = np.where(
            self.all_sliced,
            ceil_div(c["tiles"] * self.split, self.cores),
            waves + (self.last_wave > 0) * cut,
        )
        tasks = (
            np.where(waves == 0, np.maximum(tasks, 1), tasks)
            * ceil_div(self.tile_m, self.block_m)
            * ceil_div(self.tile_n, self.block_n)
        )
        # Edge tiles are smaller, and over many waves that evens out.
        filled = cube / (c["tiles"] * self._cube(self.tile_m, self.tile_n, units.k_max))
        tasks = tasks * (1 - (1 - filled) * (1 - 1 / np.maximum(waves, 1)) * 0.7)
        out_bits = np.where(self.sliced, 32, problem.c_type.bits)
        row = n * out_bits / 8
        odd = ((row % chip["sector"] != 0) & (n < problem.n)) | (
            problem.n * problem.c_type.bits / 8 % chip["sector"] != 0
        )
        store = m * (row + odd * 0.8 * chip["sector"]) * self.store["per_byte"] * (1 + 0.3 * odd)
        store = np.maximum(store, self.store["floor"])
        summing = period * k / step
        doubled = 8 * m * n <= self.hw.buffers.l0c
        per_task = np.where(
            doubled, np.maximum(summing, store), summing + np.maximum(store - 2 * mmad, 0)
        )
        after = np.maximum(store, mmad) + self.tail + each * (mmads - 1) + move
        after = after + self.sliced * (self.reduction + latency + 2 * store) * np.where(
            self.all_sliced, 1, 0.5
        )
        first_loads = np.minimum(
            (m + n) * step * self.size * self.cores, cold * step / k / tasks * 2
        )
        first = np.maximum(load + resident, first_loads * chip["hbm_read"])
        first = first + self.load["latency"] + (cold > 0) * chip["hbm_latency"]
        own = first + (tasks - 1) * per_task + summing - period
        shared = np.maximum(cold * chip["hbm_read"], read * chip["l2_read"]) + latency
        # Two limits that are nearly equal cost more than either.
        return self.head + (own**8 + shared**8) ** (1 / 8) + after
