"""The 950's rule (the `*_fit_balance_tiling.cpp` of each operator): a short block that the cube
still multiplies well, and long blocks that take the other side as long as that takes this one."""

from __future__ import annotations

from perfmodel.arithmetic import round_up
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze.cuts.estimates import GIB, MACS, MIB, Estimates, Fit
from perfmodel.targets.blaze.cuts.settling import Cut

CYCLES_950 = 1.65 * 1024  # a microsecond
_GRANULE = 256
_FITS = {
    ("all_gather", 4): Fit(5.841842, 8.590666),
    ("reduce_scatter", 4): Fit(5.8087, 5.681),
    ("reduce_scatter", 8): Fit(2.642023, 7.700559),
    ("all_reduce", 4): Fit(13.3265, 36.1964),
    ("all_reduce", 8): Fit(13.3265, 36.1964),
}
_OF_EIGHT = Fit(2.59568, 5.8887)


class _Balance(Estimates):
    def __init__(self, problem: Matmul, hw: Hardware) -> None:
        super().__init__(problem, hw, _GRANULE)
        self.fit = _FITS.get((self.kind, self.ranks), _OF_EIGHT)
        self.slowdown = 8 / self.ranks if self.fit is _OF_EIGHT else 1.0
        self.is_narrow = problem.a_type.bits <= 8
        rate = MACS * (2 if self.is_narrow and problem.c_dtype != "fp32" else 1)
        at_once = self.rows * (self.ranks - (self.kind == "all_gather"))
        self.row_time = self.area / (rate * CYCLES_950 * self.cores * self.utilization(at_once))
        self.cube, self.links = self.matmul(self.rows, self.shards), self.round(self.rows)
        self.ratio = max(self.cube, self.links) / min(self.cube, self.links)
        self.is_large = (self.rows + self.n) * self.k * self.a_bytes > 128 * MIB
        self.cut = Cut(self.rows, _GRANULE, self.most_rounds, self.cube >= self.links)

    def rows_sent(self, time: float) -> int:
        """The vendor's inverse leaves out the count of ranks."""
        return super().rows_sent(time * self.slowdown)

    def long_block(self, short: int) -> int:
        if self.cut.cube_bound:
            return self.rows_sent(self.matmul(short, self.slices))
        return self.rows_multiplied(self.round(short))

    def settle(self, short: int, long: int, least: int) -> Cut:
        gathers = self.kind == "all_gather"
        if self.rows >= 2 * short:
            self.cut.begin(short, long)
            self.cut.settle_slices(short, least, gathers or self.k * self.n >= 32 * MIB, gathers)
        return self.cut


def _all_gather(b: _Balance) -> Cut:
    short, half = b.shortest(b.slices, 5 * GIB), _GRANULE // 2
    if b.ratio < 2 and min(b.matmul(half, b.ranks), b.round(half)) > 40:
        short = b.cut.granule = half
    long = b.long_block(short)
    if b.cut.cube_bound:  # the first round hides behind the rank's own shard
        long = b.rows_sent(b.matmul(b.rows, 1) / b.utilization(b.rows, 0.6))
    return b.settle(short, long, short)


def _reduce_scatter(b: _Balance) -> Cut:
    if b.rows * b.n <= 131072 * b.cores:
        return b.cut
    short = 2 * _GRANULE if b.is_large and b.rows > 1024 else _GRANULE
    wide = b.is_large and b.n >= 2 * b.problem.m
    quick = b.is_narrow and b.ratio > 2 and b.k < 2048
    long = short if b.rows % short == 0 and (wide or quick) else b.long_block(short)
    return b.settle(short, long, short)


def _all_reduce(b: _Balance) -> Cut:
    if not b.cut.cube_bound and b.rows > 1024 and b.ratio >= 4 and b.cube >= 60:
        b.cut.long = b.rows - round_up((b.rows + 1) // 3, _GRANULE)
        return b.cut
    short = max(_GRANULE, b.rows_sent(100), b.rows_multiplied(60)) * (1 + b.is_large)
    long = max(b.long_block(short), short)
    scale = 2 if (b.rows - short) // long >= 4 else 1
    return b.settle(short, scale * long, scale * short)


_RULES = {"all_gather": _all_gather, "reduce_scatter": _reduce_scatter, "all_reduce": _all_reduce}


def balanced_cut(problem: Matmul, hw: Hardware) -> Cut:
    return _RULES[problem.collective](_Balance(problem, hw))
