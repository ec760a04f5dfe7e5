"""The vendor's estimates of a matmul's time and of a round's, in microseconds."""

from __future__ import annotations

from math import sqrt
from typing import NamedTuple

from perfmodel.machine.links import wiring
from perfmodel.machine.spec import Hardware
from perfmodel.problem.collectives import BEFORE, SHARDED, cut_rows
from perfmodel.problem.matmul import Matmul

MIB, GIB = 1 << 20, 1 << 30
MACS = 4096  # a cycle, in 16-bit types


class Fit(NamedTuple):
    """A round's time by its MiB: a line above `knee`, a parabola below, and a floor."""

    slope: float
    offset: float
    knee: float = 0
    parabola: tuple[float, float, float] = (0, 0, 0)
    least: float = 0  # MiB, below which it takes `floor`
    floor: float = 0

    def time(self, size: float) -> float:
        a, b, c = self.parabola
        if size > self.knee:
            return self.slope * size + self.offset
        return (a * size + b) * size + c if size > self.least else self.floor

    def size(self, time: float) -> float:
        a, b, c = self.parabola
        if not self.knee or time > self.time(self.knee):
            return max((time - self.offset) / self.slope, 0)
        if time <= self.floor:
            return self.least
        return (sqrt(b * b - 4 * a * (c - time)) - b) / (2 * a) if a else (time - c) / b


class Estimates:
    """Times for so many of the rows that are cut. A rule sets `row_time`, `fit` and `slowdown`."""

    row_time: float  # of one row of the matmul
    fit: Fit
    slowdown = 1.0  # of a round, over its fit

    def __init__(self, problem: Matmul, hw: Hardware, granule: int) -> None:
        self.problem, self.hw, self.granule = problem, hw, granule
        self.kind, self.ranks, self.cores = problem.collective, problem.ranks, hw.cores.cube
        self.rows, self.n, self.k = cut_rows(problem), problem.n, problem.k
        self.a_bytes = max(problem.a_type.bits // 8, 1)
        self.shards = self.ranks if self.kind in SHARDED else 1
        self.slices = self.shards - (self.kind == "all_gather")  # multiplied for each round
        sent = self.k * self.a_bytes if self.kind in BEFORE else self.n * problem.c_type.bits // 8
        self.row_bytes = max(sent, 1) * self.shards
        self.area = max(self.n, granule) * max(self.k, 128)
        # Under the 950's AI CPU, rounds cost so much that these two keep to a few.
        queued = hw.library.vendor_rules and wiring(hw, self.ranks).engine_name == "ai_cpu"
        self.most_rounds = 4 if queued and self.kind in SHARDED else 16

    def matmul(self, rows: int, slices: int) -> float:
        return max(rows, self.granule) * slices * self.row_time

    def rows_multiplied(self, time: float) -> int:
        return max(int(time / (self.slices * self.row_time)), self.granule)

    def round(self, rows: int) -> float:
        return self.fit.time(rows * self.row_bytes / MIB) * self.slowdown

    def rows_sent(self, time: float) -> int:
        return int(self.fit.size(time / self.slowdown) * MIB) // self.row_bytes

    def utilization(self, rows: int, exponent: float = 0.7) -> float:
        """Of the 950's cube, from K and from the harmonic mean of the other extents."""
        mean = rows * self.n / (rows + self.n)
        gains = min(1.4, (self.k / 1280) ** 0.7) * min(1.4, (mean / 820) ** exponent)
        return min(0.95, 0.75 * gains)

    def shortest(self, slices: int, work: int) -> int:
        """The fewest rows that the cube multiplies at its full rate. `work` is their MACs."""
        n, k = max(self.n, self.granule), max(self.k, self.granule)
        if slices > 2:
            return max(work // (n * k * slices), self.granule)
        by_work = 4 * GIB // 20 * self.cores // (n * k)
        by_traffic = 6 * MIB // 20 * self.cores // (n * k // 1024 + n)
        return max(max(by_work, by_traffic) // slices, 3 * self.granule)
