"""Shapes: every tile that fits, with each way of dealing tiles to the cores."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.plan import footprint
from perfmodel.targets.cutting import CuttingKernel
from perfmodel.tuner.columns import FULL_LOADS, Columns, concatenate, select, tile_counts
from perfmodel.tuner.freedom import Freedom

_SLICES = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_FEW_SLICES = 4  # more never pay where there are several waves
_CORES_TO_A_TILE = (1, 2, 4, 8, 16)
_TAIL_ROWS = (1, 2, 3, 4, 6, 8, 16)
_SIZING = ("base_k", "l0_buffers", "l0c_buffers")  # given fields that a tile must fit with
_HELD_SHARE = 0.9  # of L1, past which a full load leaves the other operand no room
_FEW_ROWS = 4  # of tiles. With more, a short one may fill the last wave better


def all_shapes(freedom: Freedom) -> Columns:
    return freedom.admit(_Dealer(freedom).deal(_tiles(freedom)))


def without_lopsided(freedom: Freedom, shapes: Columns) -> Columns:
    """Less the shapes whose kernel can cut M into as many tiles with a lower one.

    Both move the same bytes. The taller gains only by setting apart cores that the model moves in
    step, and that on a card drift apart anyway."""
    units, heights, kernels = freedom.units, shapes["base_m"], shapes["kernels"].copy()
    aligns = units.problem.trans_a  # the height is then the length of A's rows
    if aligns or len(units.rows) > 1 or freedom.given.keys() & {"base_m", "l1_m"}:
        return shapes
    count = ceil_div(units.m_max, heights)
    few = (count <= _FEW_ROWS) | (shapes["tiles"] <= freedom.cores)
    for unit in {units.m, round_up(units.c0, units.m)}:  # a kernel may need whole fractals
        even: Any = round_up(ceil_div(units.m_max, count), unit)
        taller = few & (even < heights) & (shapes["l1_m"] == heights)
        lowered = select(shapes | {"base_m": even, "l1_m": even}, taller)
        kernels[taller] &= ~freedom.able_kernels(lowered, Counter())
    return select(shapes | {"kernels": kernels}, kernels != 0)


def _tiles(freedom: Freedom) -> Columns:
    units, given, problem = freedom.units, freedom.given, freedom.units.problem

    def sides(name: str, extent: int, unit: int) -> np.ndarray:
        whole = round_up(round_up(extent, units.c0), unit)  # a kernel may need whole fractals
        most = min(whole, given.get(f"l1_{name}", units.hw.cube.max_extent))
        stated = given.get(f"base_{name}")
        return np.array([stated]) if stated else np.arange(unit, max(most, unit) + 1, unit)

    m, n = np.meshgrid(sides("m", units.m_max, units.m), sides("n", problem.n, units.n))
    tiles = {"base_m": m.ravel(), "base_n": n.ravel()}
    stated = {name: given[name] for name in _SIZING if name in given}
    used = footprint(units, **tiles, **stated)
    return freedom.keep(
        tiles,
        {
            f"the tile fits {memory.upper()}": needed <= getattr(units.hw.buffers, memory)
            for memory, needed in used.items()
        },
    )


class _Dealer:
    """The column `fewer_cores` is 0 for all the cores that can have work, 1 for as few as need no
    more waves, 2 for as few as need one more, and so on."""

    def __init__(self, freedom: Freedom) -> None:
        self.freedom, self.units, self.cores = freedom, freedom.units, freedom.cores
        given = freedom.given
        # By index: the kernels that cut up work by their own rule, and those that are told how.
        kernels = dict(enumerate(freedom.kernels))
        self.cutters = {i: k.cut for i, k in kernels.items() if isinstance(k, CuttingKernel)}
        self.told = [index for index in kernels if index not in self.cutters]
        names = ("l1_m", "l1_n", "split_k", "tail_m", "tail_n")
        self.fixed: dict[str, int] = {name: given[name] for name in names if name in given}
        if "full_load" in given:
            self.fixed["full_load"] = FULL_LOADS.index(given["full_load"])
        if "scheduler" in given:
            self.fixed["streamk"] = int(given["scheduler"] == "streamk")
        if not freedom.may_set("cores_used"):
            self.fixed["fewer_cores"] = 0
        if given.get("tail_split") is False:
            self.fixed |= {"tail_m": 1, "tail_n": 1}

    def deal(self, tiles: Columns) -> Columns:
        ones = np.ones(len(tiles["base_m"]), np.int64)
        plain = tiles | {"l1_m": tiles["base_m"], "l1_n": tiles["base_n"]}
        plain |= dict.fromkeys(("split_k", "tail_m", "tail_n"), ones)
        plain |= dict.fromkeys(("streamk", "full_load", "fewer_cores"), 0 * ones)
        plain |= {name: value * ones for name, value in self.fixed.items()}
        plain["tiles"] = tile_counts(self.units, plain["l1_m"], plain["l1_n"])
        held = [plain, *self._full_loads(plain)]
        parts = list(held)
        for base in held:
            parts += self._fewer_cores(base) + self._tail_splits(base)
            if base is plain and not self.freedom.given.get("segment_k"):
                parts += self._k_splits(base)
        shapes = concatenate(parts)
        shapes["cores_used"] = self._cores_used(shapes, shapes.pop("fewer_cores"))
        told = sum(1 << index for index in self.told)
        shapes["kernels"] = np.full(len(shapes["tiles"]), told)
        return concatenate([shapes, *(self._own_cuts(plain, index) for index in self.cutters)])

    def _own_cuts(self, plain: Columns, index: int) -> Columns:
        """For a kernel that cuts up work by the cores that it is launched on: all of them, or so
        many for each tile of a single wave."""
        freedom, parts = self.freedom, []
        cuts, tiles = self.cutters[index], plain["tiles"]
        streamk = freedom.has(index, "scheduler", "streamk")
        launches = [(np.full(len(tiles), self.cores), np.ones(len(tiles), bool))]
        if freedom.may_set("cores_used") and not streamk:
            counts = sorted({*_CORES_TO_A_TILE, self.fixed.get("split_k", 1)})
            launches += [(tiles * count, tiles * count < self.cores) for count in counts]
        for cores, where in launches:
            rows = select(plain | {"cores_used": cores}, where)
            cut = cuts(self.units, rows["l1_m"], rows["l1_n"], rows["tiles"], rows["cores_used"])
            gains = cut.get("split_k", 2) > 1  # one slice only adds a pass through the workspace
            parts.append(self._vary(rows, gains, streamk=int(streamk), kernels=1 << index, **cut))
        return concatenate(parts)

    def _vary(self, base: Columns, where: Any, **changes: Any) -> Columns:
        """The rows where a change applies and does not go against a given field."""
        changed = base | {name: value + 0 * base["base_m"] for name, value in changes.items()}
        for name in changes.keys() & self.fixed.keys():
            where = where & (changed[name] == self.fixed[name])
        return select(changed, np.broadcast_to(where, len(base["base_m"])))

    def _sharers(self, base: Columns) -> np.ndarray:
        """The cores that each tile of a partial last wave could have."""
        last_wave = base["tiles"] % self.cores
        return self.cores // np.maximum(last_wave, 1) * (last_wave > 0)

    def _full_loads(self, plain: Columns) -> list[Columns]:
        """One stripe of an operand in L1, or all of it."""
        units, variants = self.units, []
        room = _HELD_SHARE * units.hw.buffers.l1 * 8 / (units.k_max * units.a_type.bits)
        wholes = (round_up(units.m_max, units.m), round_up(units.problem.n, units.n))
        for side, name, whole in zip((1, 2), ("l1_m", "l1_n"), wholes, strict=True):
            if not self.freedom.allows(full_load=FULL_LOADS[side]):
                continue
            stripe, forced = plain[name], self.fixed.get("full_load") == side
            reused = (plain["tiles"] > self.cores) | forced
            if not forced:  # or else `plain` holds the stripes already
                variants.append(self._vary(plain, reused & (stripe < room), full_load=side))
            where = reused & (stripe != whole) & (whole < room)
            rows = self._vary(plain, where, **{"full_load": side, name: whole})
            variants.append(rows | {"tiles": tile_counts(units, rows["l1_m"], rows["l1_n"])})
        return variants

    def _fewer_cores(self, base: Columns) -> list[Columns]:
        tiles, unsplit = base["tiles"], (base["split_k"] == 1) & (base["streamk"] == 0)
        waves = ceil_div(tiles, self.cores)
        idle = unsplit & (waves > 1) & (ceil_div(tiles, waves) < self.cores)
        parts = [self._vary(base, idle, fewer_cores=1)]
        for more in (1, 2, 3, 7) if self.freedom.tiny else ():
            fewer = ceil_div(tiles, waves + more) < ceil_div(tiles, waves + more - 1)
            parts.append(self._vary(base, unsplit & fewer & (waves == 1), fewer_cores=1 + more))
        return parts

    def _tail_splits(self, base: Columns) -> list[Columns]:
        given, sharers, parts = self.freedom.given, self._sharers(base), []
        if given.get("scheduler") == "block" or not self.freedom.allows(self.told, tail_split=True):
            return []
        cuts = (base["split_k"] == 1) & (base["streamk"] == 0) & (sharers > 1)
        cuts &= (base["tiles"] > self.cores) | bool(given.get("tail_split"))
        most_columns = np.where(base["full_load"] == 2, 1, base["l1_n"] // self.units.m)
        for rows in _TAIL_ROWS:
            columns = np.minimum(sharers // rows, most_columns)
            fits = (rows <= base["l1_m"] // self.units.m) & ((base["full_load"] != 1) | (rows == 1))
            where = cuts & fits & (rows * columns > 1)
            parts.append(self._vary(base, where, tail_m=rows, tail_n=columns))
        return parts

    def _k_splits(self, base: Columns) -> list[Columns]:
        """StreamK slices the last wave's tiles; a plain split slices every tile."""
        units, freedom, tiles = self.units, self.freedom, base["tiles"]
        most = ceil_div(units.k_max, max(units.slice_unit, units.k))
        filling, one_wave = np.minimum(self._sharers(base), most), tiles <= self.cores
        counts = sorted(s for s in {*_SLICES, freedom.given.get("split_k", 2)} if 1 < s <= most)
        parts = []
        if freedom.allows(self.told, scheduler="streamk", split_k=2):
            parts.append(self._vary(base, filling > 1, streamk=1, split_k=filling))
            for slices in counts:
                where = (slices < filling) & (one_wave | (slices <= _FEW_SLICES))
                parts.append(self._vary(base, where, streamk=1, split_k=slices))
        if freedom.allows(self.told, split_k=2):
            parts.append(self._vary(base, (filling > 1) & one_wave, streamk=0, split_k=filling))
            for slices in counts:
                more_waves = (tiles * slices > self.cores) & (tiles < 2 * self.cores)
                where = (slices < filling) & one_wave | more_waves & (slices <= _FEW_SLICES)
                parts.append(self._vary(base, where, streamk=0, split_k=slices))
        return parts

    def _cores_used(self, shapes: Columns, fewer_cores: np.ndarray) -> np.ndarray:
        given, tiles = self.freedom.given, shapes["tiles"]
        if "cores_used" in given or given.get("scheduler") == "block":
            return np.full(len(tiles), self.cores)
        tasks = tiles * shapes["tail_m"] * shapes["tail_n"] * shapes["split_k"]
        waves = ceil_div(tiles, self.cores) + np.maximum(fewer_cores - 1, 0)
        return np.where(fewer_cores, ceil_div(tiles, waves), np.minimum(tasks, self.cores))
