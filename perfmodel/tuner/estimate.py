"""A cheap guess at the time of each of many tilings. It only orders the search.

Unlike the bound it allows for stalls. Its factors are rough, and the search corrects them from
its own trials.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.tuner.bound import Bounds

_USUAL_ROW, _USUAL_L1_BUFFERS = 256, 3  # bytes of K in a step, for a shape with no pipeline yet
_ODD_SECTORS = 0.8  # that a row touches besides its own, if it starts within one
_ODD_STORE = 1.3  # how much slower FixPipe writes such rows
_SCALE_LOAD, _SCALE_MOVE = 3.2, 8  # a byte of scales costs as many of elements: to L1, and to L0
_ISSUES = 8  # instructions for each MMAD
_SHARERS_WAITING = 4  # loads that wait for each miss
_PIECE_LOADS = 0.4  # of a tile's time that goes with one of its sides, when it is cut up
_EDGES_EVEN_OUT = 0.7
_HIDDEN_REDUCTION = 0.5  # under the last whole tile
_BLEND = 8  # the norm that joins two limits: if nearly equal, they cost more than either


class Estimates(Bounds):
    def estimate(self, warm: bool = False) -> np.ndarray:
        from_hbm = self.beyond_l2 if warm else self.from_hbm
        c, units, chip, m, n, k = self.c, self.units, self.chip, self.m, self.n, self.k
        size = self.work.a_bytes
        deepest = self.hw.buffers.l0a / 2 / size / np.maximum(c["base_m"], c["base_n"])
        usual = np.maximum(2 ** np.floor(np.log2(deepest)).astype(np.int64), units.k)
        base_k = np.minimum(c.get("base_k", usual), round_up(k, units.k))
        step = np.minimum(c.get("l1_k", np.maximum(2 * base_k, int(_USUAL_ROW / size))), k)

        mmads = ceil_div(step, base_k)
        mmad, move, each = self._l0_step(step / mmads, self.cube(m, n, step) / mmads)
        a, b = self.loads(self.port, step, self._in_sectors)
        load = self.streamed(a, b) * (1 + _SCALE_LOAD * self.work.a_scale_bytes)
        if self.work.per_weight:
            sharers = (
                self.c["tiles"] / ceil_div(self.problem.n, n) if self.work.converts_once else 1
            )
            load = np.maximum(load, self.converting(n * step) / sharers)
        period, latency = self._l1_step(step, load, each * mmads, from_hbm)

        store, tasks, summing = self._store(), self._tasks(), period * k / step
        finish = self.finishing(m * n)
        doubled = 2 * m * n <= units.l0c_elements
        exposed = summing + np.maximum(store - 2 * mmad, 0)
        per_task = np.maximum(np.where(doubled, np.maximum(summing, store), exposed), finish)
        drain = np.maximum(store, mmad) + (finish > summing) * finish / self.split
        after = drain + self.tail + each * (mmads - 1) + move
        reduction = self.sliced * (self.reduction + latency + 2 * store)
        after = after + reduction * np.where(self.all_sliced, 1, _HIDDEN_REDUCTION)

        stripe = self.held_a * a * self.tile_m / m + self.held_b * b * self.tile_n / n
        first_bytes = np.minimum(
            (m * size + n * self.work.b_bytes) * step * self.cores,
            2 * from_hbm * step / k / tasks,
        )
        first = np.maximum(load + stripe * k / step, first_bytes * chip["hbm_read"])
        first = first + self.load["latency"] + (from_hbm > 0) * chip["hbm_latency"]
        own = first + (tasks - 1) * per_task + summing - period
        shared = np.maximum(from_hbm * chip["hbm_read"], self.read * chip["l2_read"]) + latency
        return self.head + (own**_BLEND + shared**_BLEND) ** (1 / _BLEND) + after

    def _l0_step(self, k: Any, cube: Any) -> tuple[Any, Any, Any]:
        """One MMAD, the loads of its operands into L0, and the time from one to the next."""
        chip, work, side = self.chip, self.work, self.units.m
        mmad = cube + chip["cube_overhead"]
        move = round_up(self.m, side) * self.to_a["per_byte"]
        move = move + round_up(self.n, side) * self.to_b["per_byte"]
        move = move * k * (work.a_bytes + _SCALE_MOVE * work.a_scale_bytes)
        hops = self.to_b["latency"] + chip["cube_latency"] + 2 * chip["flag_latency"]
        round_trip = (mmad + move + hops) / self.c.get("l0_buffers", 2)
        each = np.maximum(np.maximum(mmad, move), np.maximum(round_trip, _ISSUES * chip["issue"]))
        if work.per_product:
            each = np.maximum(each, self.summing(self.m * self.n * k))
        return mmad, move, each

    def _l1_step(self, step: Any, load: Any, compute: Any, from_hbm: float) -> tuple[Any, Any]:
        """The time from one step of the main loop to the next, and a load's latency."""
        missing = np.minimum(_SHARERS_WAITING * from_hbm / np.maximum(self.read, 1), 1)
        latency = self.load["latency"] + missing * self.chip["hbm_latency"]
        paced = self.streamed(*self.loads(self._windows, step, self._in_sectors)) * latency
        latency = latency + 2 * self.chip["flag_latency"]
        slots = self.c.get("l1_buffers", _USUAL_L1_BUFFERS)
        round_trip = (np.maximum(load + latency, paced) + compute) / slots
        return np.maximum(np.maximum(np.maximum(load, paced), compute), round_trip), latency

    def _windows(self, rows: Any, row_bytes: Any, packed: bool) -> Any:
        """How many times a load fills the window of requests in flight."""
        request = self.load["request"]
        asked = row_bytes if packed else np.ceil(row_bytes / request) * request
        return rows * asked * self.load["per_window" if packed else "per_plain_window"]

    def _tasks(self) -> Any:
        """How many the busiest core has, counted in tasks of the size that is certain."""
        c, waves = self.c, self.c["tiles"] // self.cores
        by_sides = _PIECE_LOADS * (1 / c["tail_m"] + 1 / c["tail_n"])
        piece = np.maximum(1 / (c["tail_m"] * c["tail_n"]), by_sides) / self.split
        slices = ceil_div(c["tiles"] * self.split, self.cores)
        tiles = np.where(self.all_sliced, slices, waves + (self.last_wave > 0) * piece)
        tasks = np.where(waves == 0, np.maximum(tiles, 1), tiles)
        tasks = tasks * ceil_div(self.tile_m, self.block_m) * ceil_div(self.tile_n, self.block_n)
        # Edge tiles are smaller, and over many waves that evens out.
        if_whole = c["tiles"] * self.cube(self.tile_m, self.tile_n, self.units.k_max)
        saved = (1 - self.cube_total / if_whole) * (1 - 1 / np.maximum(waves, 1))
        return tasks * (1 - saved * _EDGES_EVEN_OUT)

    def _store(self) -> Any:
        problem, sector = self.problem, self.chip["sector"]
        row = self.n * np.where(self.sliced, self.units.accumulator.bits, problem.c_type.bits) / 8
        odd = (row % sector != 0) & (self.n < problem.n)
        odd = odd | (problem.n * problem.c_type.bits / 8 % sector != 0)
        cost = np.where(odd, (row + _ODD_SECTORS * sector) * _ODD_STORE, row)
        return np.maximum(self.m * cost * self.store["per_byte"], self.store["floor"])

    def _in_sectors(self, extent: Any, whole: int, size: float) -> Any:
        """The elements that a row of `extent` costs, in a matrix whose rows have `whole`."""
        sector = self.chip["sector"] / size
        odd = ((whole % sector != 0) | (extent % sector != 0)) & (extent < whole)
        return extent + odd * _ODD_SECTORS * sector
