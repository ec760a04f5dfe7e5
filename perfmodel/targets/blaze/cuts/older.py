"""The older rule (`*_formulaic_tiling.cpp`): the 910B's, and the 950's where it has no newer one.
It has the outline of the newer, with other estimates and more special cases."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze.cuts.balanced import CYCLES_950
from perfmodel.targets.blaze.cuts.estimates import GIB, MACS, MIB, Estimates, Fit
from perfmodel.targets.blaze.cuts.settling import Cut

OLDER_TILE = _GRANULE, _TILE_N = 128, 256  # also that of the 910B's fused kernels
_CYCLES_910B = 1.8 * 1024  # a microsecond
# All-reduces on 8 ranks.
_FIT_910B = Fit(13.58491263, 61.508333, 8, (-0.9698202, 27.0622573, 14.769), 1 / 16, 18)
_FIT_950 = Fit(2.59568, 5.8887, 1.371, (0, 2.86702, 5.608), 0.032, 5.6997)
_SLOWDOWNS_950 = {"all_gather": 2, "reduce_scatter": 2.09136, "all_reduce": 2.0517}
_BESIDE_A_MATMUL = 1.15
# How much more a round slows beside a matmul that misses L2, and beside a large one.
_CROWDING = {"all_gather": (3, 1.5), "reduce_scatter": (1.5, 1.2)}
_L2_STEPS = ((128, 0.85), (192, 0.75))  # MiB in use, and the cube's utilization up to that
_FULL, _PAST_L2 = 0.85, 0.65


class _Older(Estimates):
    def __init__(self, problem: Matmul, hw: Hardware) -> None:
        super().__init__(problem, hw, _GRANULE)
        self.is_950 = hw.library.vendor_rules
        counted = self.shards if not self.is_950 else self.slices
        work = (5 if self.is_950 else 10) * GIB
        self.short = max(self.shortest(counted, work), 65536 // self.row_bytes)
        self.longest = self.rows
        self.used = self._utilization()
        doubled = self.is_950 and problem.a_type.bits <= 8 and problem.c_type.bits == 16
        per_us = MACS * (1 + doubled) * (CYCLES_950 if self.is_950 else _CYCLES_910B)
        self.row_time = self.area / (per_us * self.cores * self.used)
        self.fit, self.slowdown = _FIT_950 if self.is_950 else _FIT_910B, self._slowdown()
        self.cube, self.links = self.matmul(self.rows, self.shards), self.round(self.rows)
        if self.kind.startswith("all_to_all"):
            self.cube *= 1.5  # for reordering what is exchanged
        self.ratio = max(self.cube, self.links) / min(self.cube, self.links)
        self.cut = Cut(self.rows, _GRANULE, self.most_rounds, self.cube >= self.links)

    def in_l2(self, rows: int, slices: int) -> tuple[float, bool]:
        """The 910B's utilization from a wave's use of L2, and whether more rows would lower it."""
        height, cores = min(_GRANULE, rows), self.cores
        high, wide = ceil_div(rows, height) * slices, ceil_div(self.n, _TILE_N)
        row = self.k * self.a_bytes
        size = (min(high, cores) * height + min(wide, cores) * _TILE_N) * row // MIB
        limit, used = next((step for step in _L2_STEPS if size <= step[0]), (0, _PAST_L2))
        more = (min(high + slices, cores) - min(high, cores)) * height * row // MIB
        return used * min(high * wide, cores) / cores, 0 < limit < size + more and wide > cores

    def _utilization(self) -> float:
        used, at_limit = self.in_l2(self.short, self.slices)
        if at_limit:
            self.longest = round_up(self.short, _GRANULE)
        if self.is_950:
            used = self.utilization(self.rows * self.slices)
        return used * (0.7 if self.kind == "all_reduce" and self.k % 128 else 1)

    @property
    def crowding(self) -> float:
        by_misses, by_size = _CROWDING.get(self.kind, (1, 1))
        if self.is_950 or self.slices <= 2:
            return 1
        return (
            by_misses if self.used < _FULL else by_size if self.k >= 8192 and self.n > 5120 else 1
        )

    def _slowdown(self) -> float:
        on_a_mesh = 8 / self.ranks
        share = on_a_mesh / 2 if self.shards > 1 else 1
        if not self.is_950:
            return share * self.crowding * _BESIDE_A_MATMUL
        return (on_a_mesh if self.kind == "all_reduce" else share) * _SLOWDOWNS_950.get(
            self.kind, 2
        )

    def begin(self, long: int | None = None) -> bool:
        """Whether there are rows enough to cut."""
        cut, short = self.cut, self.short
        if self.rows < 2 * short:
            return False
        if long is None and cut.cube_bound:
            long = self.rows_sent(self.matmul(short, self.slices))
        elif long is None:
            long = self.rows_multiplied(self.round(short))
        thin = self.ranks == 2 and cut.cube_bound and min(self.n, self.k) < 2048
        cut.begin(short, long, thin, self.longest)
        return True

    def settle(self, long: int | None = None) -> Cut:
        if self.begin(long):
            evens, gathers = self.k * self.n >= 32 * MIB, self.kind == "all_gather"
            self.cut.settle_slices(self.short, self.short, evens, gathers)
        return self.cut


def _all_gather(o: _Older) -> Cut:
    cut = o.cut
    own_shard = o.matmul(o.rows, 1) * o.used / o.in_l2(o.rows, 1)[0]
    if o.links < own_shard and o.rows <= o.longest and o.k <= 32768:
        return cut
    if o.crowding > 1 and not 2048 < o.rows <= 4096:
        cut.most = 8
    starved = o.links > 2 * o.cube and o.k >= 8192
    if starved or (not cut.cube_bound and o.rows < 2 * o.short and o.slices > 2):
        cut.granule //= 2 if o.n > 2048 and o.rows <= 512 else 1
        o.short = min(o.short, cut.granule)
    if cut.cube_bound and o.ranks > 2:
        return o.settle(o.rows_sent(own_shard))
    return o.settle(o.short if starved else None)


def _scatter(o: _Older) -> Cut:
    """A reduce-scatter or an all-to-all."""
    if o.kind == "reduce_scatter":
        starved = o.links > 1.5 * o.cube and o.n >= 4096 and o.k >= 1024
    else:
        starved = o.links > 2 * o.cube and o.k >= 8192
    if starved:
        o.short = _GRANULE
    if 2 * o.links <= o.cube < 3 * o.links:
        o.short = max(o.short, 4 * MIB // o.n // o.slices)
    return o.settle()


def _all_reduce(o: _Older) -> Cut:
    if o.ratio < 2 and o.rows < 2 * o.short and o.n * o.k >= 32 * MIB:
        o.short //= 2
    if o.begin():
        o.cut.settle_run(o.short, deep=o.k > o.n, lopsided=o.ratio > 1.75)
    return o.cut


def older_cut(problem: Matmul, hw: Hardware) -> Cut:
    rule = {"all_gather": _all_gather, "all_reduce": _all_reduce}.get(problem.collective, _scatter)
    return rule(_Older(problem, hw))
