"""The tilings worth trying, as arrays.

A tiling is a *shape* (the tile and how tiles are dealt), a *pipeline* (depths and buffer counts)
and a few *options* (order, output, bypass). Settings that can never help are left out, such as a
single L0 buffer where two fit. A field that the user gives replaces its every setting.
"""

from __future__ import annotations

from collections import Counter
from itertools import product
from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.units import Units
from perfmodel.problem.dtypes import MX_BLOCK, SCALE_BLOCK

Columns = dict[str, np.ndarray]
FULL_LOADS = ("none", "a", "b")
_SLICES = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_STEPS = (1, 2, 3, 4, 6, 8, 12, 16)  # L0 steps to one L1 step
_MOST_PIPELINE_K = 64  # values of base_k


def select(columns: Columns, rows: Any) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def concatenate(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def tile_rows(units: Units, tile_m: np.ndarray) -> np.ndarray:
    """For each height, the rows of tiles in all groups together."""
    heights, place = np.unique(tile_m, return_inverse=True)
    return ceil_div(np.array(units.rows)[:, None], heights).sum(axis=0)[place]


def tile_counts(units: Units, tile_m: np.ndarray, tile_n: np.ndarray) -> np.ndarray:
    """`Units.tile_count` for arrays."""
    rows = tile_rows(units, tile_m) * units.matrices
    return rows * ceil_div(units.columns, tile_n // units.windows)


class Space:
    def __init__(self, units: Units, given: dict[str, Any], target: str) -> None:
        self.units, self.given, self.target = units, given, target
        self.hw, self.problem, self.size = units.hw, units.problem, units.a_type.bits / 8
        self.cores = given.get("cores_used", self.hw.cores.cube)
        self.tiny = self.problem.flops <= 1 << 24
        self.removed = Counter[str]()  # candidates, by the constraint that removed them
        self.shapes = self._deal(self._tiles())
        self.pipelines = self._pipelines()
        separate = target == "any" or (target == "blaze" and self.size == 1 and not units.mx)
        self.deepest_ratio = 2 if separate else 1  # of one operand's L1 depth to the other's

    def _keep(self, columns: Columns, constraints: dict[str, Any]) -> Columns:
        kept = np.ones(len(columns["base_m"]), bool)
        for name, holds in constraints.items():
            self.removed[name] += int(np.count_nonzero(kept & ~np.asarray(holds)))
            kept &= holds
        return select(columns, kept)

    def _tiles(self) -> Columns:
        units, given, buffers = self.units, self.given, self.hw.buffers

        def sides(name: str, extent: int, unit: int) -> np.ndarray:
            most = min(round_up(extent, unit), given.get(f"l1_{name}", self.hw.cube.max_extent))
            stated = given.get(f"base_{name}")
            return np.array([stated]) if stated else np.arange(unit, max(most, unit) + 1, unit)

        m, n = np.meshgrid(sides("m", units.m_max, units.m), sides("n", self.problem.n, units.n))
        tiles = {"base_m": m.ravel(), "base_n": n.ravel()}
        m, n = self._real(tiles["base_m"], tiles["base_n"])
        least_k = min(given.get("base_k", units.k), round_up(units.k_max, units.k))
        least = least_k * self.size * given.get("l0_buffers", 1)
        constraints = {
            "the tile fits L0C": 4 * m * n * given.get("l0c_buffers", 1) <= buffers.l0c,
            "A's tile fits L0A": m * least <= buffers.l0a,
            "B's tile fits L0B": n * least <= buffers.l0b,
        }
        if self.problem.bias:
            constraints["the bias fits its table"] = 4 * n <= buffers.bias_table
        if self.problem.descale == "per_channel" and units.fixpipe_finishes:
            constraints["the descale fits FixPipe's buffer"] = 8 * n <= buffers.fixpipe
        if units.per_block and self.target != "any":
            constraints["two partial tiles fit L0C"] = 8 * m * n <= buffers.l0c
        return self._keep(tiles, constraints)

    def _real(self, m: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        units = self.units
        return np.minimum(m, round_up(units.m_max, units.m)), np.minimum(
            n, round_up(self.problem.n, units.m)
        )

    def _deal(self, tiles: Columns) -> Columns:
        """Each tile with each way of dealing it."""
        units, given, target, cores = self.units, self.given, self.target, self.cores
        ones = np.ones(len(tiles["base_m"]), np.int64)
        plain = tiles | {f"l1_{a}": tiles[f"base_{a}"] for a in "mn"}
        plain |= dict.fromkeys(("split_k", "tail_m", "tail_n"), ones)
        plain |= dict.fromkeys(("streamk", "full_load", "balanced"), 0 * ones)
        fixed = {name: given[name] for name in plain if name in given}
        if "full_load" in given:
            fixed["full_load"] = FULL_LOADS.index(given["full_load"])
        if "scheduler" in given:
            fixed["streamk"] = int(given["scheduler"] == "streamk")
        if "cores_used" in given or target == "hivm":
            fixed["balanced"] = 0
        if given.get("tail_split") is False:
            fixed |= {"tail_m": 1, "tail_n": 1}
        plain |= {name: value * ones for name, value in fixed.items()}

        def vary(base: Columns, where: Any, **changes: Any) -> Columns:
            """The rows where a change applies and does not go against a given field."""
            changed = base | {name: value + 0 * base["base_m"] for name, value in changes.items()}
            for name in changes.keys() & fixed.keys():
                where = where & (changed[name] == fixed[name])
            return select(changed, np.broadcast_to(where, len(base["base_m"])))

        held = [plain, *self._full_loads(plain, vary, fixed)]
        parts = list(held)
        for base in held:
            count = tile_counts(units, base["l1_m"], base["l1_n"])
            last_wave, whole_k = count % cores, (base["split_k"] == 1) & (base["streamk"] == 0)
            waves, spare = (
                ceil_div(count, cores),
                cores // np.maximum(last_wave, 1) * (last_wave > 0),
            )
            parts.append(
                vary(base, whole_k & (waves > 1) & (ceil_div(count, waves) < cores), balanced=1)
            )
            if self.tiny:  # starting a core can cost more than it saves
                for more in (1, 2, 3, 7):
                    fewer = ceil_div(count, waves + more) < ceil_div(count, waves + more - 1)
                    parts.append(vary(base, whole_k & fewer & (waves == 1), balanced=1 + more))
            cuts = whole_k & (spare > 1) & ((waves > 1) | bool(given.get("tail_split")))
            for p in (
                (1, 2, 3, 4, 6, 8, 16)
                if target in ("blaze", "any") and given.get("scheduler") != "block"
                else ()
            ):
                most = np.where(base["full_load"] == 2, 1, base["l1_n"] // units.m)
                q = np.minimum(spare // p, most)
                fits = (p <= base["l1_m"] // units.m) & ((base["full_load"] != 1) | (p == 1))
                parts.append(vary(base, cuts & fits & (p * q > 1), tail_m=p, tail_n=q))
            if base is plain and target != "hivm" and not given.get("segment_k"):
                parts += self._k_splits(base, vary, count, spare)
        shapes = concatenate(parts)
        shapes["tiles"] = count = tile_counts(units, shapes["l1_m"], shapes["l1_n"])
        tasks = count * shapes["tail_m"] * shapes["tail_n"] * shapes["split_k"]
        balanced = shapes.pop("balanced")  # 1: as few cores as need no more waves; 2: one more wave
        even = ceil_div(count, ceil_div(count, cores) + np.maximum(balanced - 1, 0))
        shapes["cores_used"] = np.where(balanced, even, np.minimum(tasks, cores))
        if "cores_used" in given or given.get("scheduler") == "block":
            shapes["cores_used"][:] = cores
        return shapes

    def _full_loads(self, plain: Columns, vary: Any, fixed: dict[str, int]) -> list[Columns]:
        units, quantised, variants = self.units, self.size <= 1, []
        reused = tile_counts(units, plain["l1_m"], plain["l1_n"]) > self.cores
        for side, axis, extent, unit in (
            (1, "m", units.m_max, units.m),
            (2, "n", self.problem.n, units.n),
        ):
            stripe = plain[f"l1_{axis}"]
            stripes = self.target == "any" or (
                side == 1 and (quantised or self.target == "catlass")
            )
            wholes = self.target == "any" or (self.target == "blaze" and not quantised)
            forced = fixed.get("full_load") == side
            for height, allowed in (
                (stripe, stripes and not forced),
                (round_up(extent, unit), wholes),
            ):
                fits = height * units.k_max * self.size < 0.9 * self.hw.buffers.l1
                new = height is stripe or not (stripes or forced) or height != stripe
                if allowed:
                    changes = {"full_load": side, f"l1_{axis}": height}
                    variants.append(vary(plain, (reused | forced) & fits & new, **changes))
        return variants

    def _k_splits(
        self, base: Columns, vary: Any, count: np.ndarray, spare: np.ndarray
    ) -> list[Columns]:
        most = ceil_div(self.units.k_max, max(self.units.slice_unit, self.units.k))
        streamk = (
            self.given.get("scheduler", "swizzle" if self.target == "catlass" else "streamk")
            == "streamk"
        )
        full = np.minimum(spare, most)
        several_waves = count > self.cores
        parts = [
            vary(base, (full > 1) & (streamk | ~several_waves), streamk=int(streamk), split_k=full)
        ]
        for slices in (
            s for s in sorted({*_SLICES, self.given.get("split_k", 2)}) if 1 < s <= most
        ):
            fewer = (slices < full) & (~several_waves | (streamk and slices <= 4))
            parts.append(vary(base, fewer, streamk=int(streamk), split_k=slices))
            if self.target != "blaze" and slices <= 4:  # every tile, over several waves
                few = (count * slices > self.cores) & (count < 2 * self.cores)
                parts.append(vary(base, few, streamk=0, split_k=slices))
        return parts

    def _pipelines(self) -> dict[bool, Columns]:
        """The usual pipelines, whose depths are powers of two, and the others."""
        units, given, target = self.units, self.given, self.target
        whole, unit = round_up(units.k_max, units.k), units.k
        top = min(whole, self.hw.cube.max_extent, given.get("l1_k", whole))
        depths = list(range(unit, max(top, unit) + 1, unit))
        if len(depths) > _MOST_PIPELINE_K:  # the deep ones suit only the thinnest tiles
            depths = [k for k in depths if k <= unit * _MOST_PIPELINE_K // 2 or k % (8 * unit) == 0]
        if units.per_block and units.k_max > SCALE_BLOCK:
            depths = [k for k in depths if SCALE_BLOCK % k == 0]
        l1_buffers = {"blaze": (2, 3, 4) if units.mx else (1, 2, 4), "hivm": (2,)}.get(
            target, (1, 2, 3, 4)
        )
        l0_buffers = (2,) if target in ("blaze", "hivm") else (1, 2)
        rows = {
            (
                k,
                given.get("l1_k") or min(k * steps, round_up(whole, k)),
                given.get("l1_buffers", l1),
                given.get("l0_buffers", l0),
            )
            for k, steps, l1, l0 in product(
                [given["base_k"]] if "base_k" in given else depths, _STEPS, l1_buffers, l0_buffers
            )
        }
        table = np.array(sorted(rows)).reshape(-1, 4)
        columns = dict(zip(("base_k", "l1_k", "l1_buffers", "l0_buffers"), table.T, strict=True))
        k, steps = columns["base_k"], ceil_div(columns["l1_k"], columns["base_k"])
        usual = (k & (k - 1) == 0) | (k == k.max())
        usual &= (steps <= 4) & (steps != 3) | ("l1_k" in given)
        usual &= (columns["l1_buffers"] != 3) | ("l1_buffers" in given) | units.mx
        return {True: select(columns, usual), False: select(columns, ~usual)}

    def pipeline_count(self, usual: bool) -> int:
        return max(len(self.pipelines[usual]["base_k"]), 1)

    def with_pipelines(self, shape_rows: np.ndarray, usual: bool) -> Columns:
        """These shapes, each with every pipeline that fits it and can make a difference."""
        units, given, buffers, p = self.units, self.given, self.hw.buffers, self.pipelines[usual]
        s = {name: values[shape_rows, None] for name, values in self.shapes.items()}
        m, n = self._real(s["base_m"], s["base_n"])
        l1_m, l1_n = self._real(s["l1_m"], s["l1_n"])
        sliced = (s["streamk"] == 0) | (s["tiles"] < self.cores)
        k = round_up(np.where(sliced, ceil_div(units.k_max, s["split_k"]), units.k_max), units.k)
        l0 = np.maximum(m / buffers.l0a, n / buffers.l0b) * self.size * np.minimum(p["base_k"], k)
        size = self.size + units.mx / MX_BLOCK
        held = l1_m * (s["full_load"] == 1) + l1_n * (s["full_load"] == 2)
        slot = (l1_m + l1_n - held) * np.minimum(p["l1_k"], k) * size
        room = buffers.l1 - held * k * size
        steps = ceil_div(k, p["l1_k"]) * ceil_div(s["tiles"] * s["split_k"], s["cores_used"])
        steps = steps * (l1_m // m) * (l1_n // n)
        useful = np.ones(slot.shape, bool)
        if "l0_buffers" not in given:
            useful &= (p["l0_buffers"] == 2) | (l0 > 0.5)
        if "l1_buffers" not in given:
            useful &= np.where(
                p["l1_buffers"] == 1, 2 * slot > room, (p["l1_buffers"] == 2) | (steps > 2)
            )
        if "base_k" not in given:
            useful &= p["base_k"] <= k
        if "l1_k" not in given:
            useful &= p["l1_k"] < k + p["base_k"]
        fits_l0, fits_l1 = l0 * p["l0_buffers"] <= 1, slot * p["l1_buffers"] <= room
        self.removed["the L0 buffers fit"] += int(np.count_nonzero(useful & ~fits_l0))
        self.removed["the L1 buffers fit"] += int(np.count_nonzero(useful & fits_l0 & ~fits_l1))
        shape, pipeline = np.nonzero(useful & fits_l0 & fits_l1)
        return (
            select(self.shapes, shape_rows[shape])
            | select(p, pipeline)
            | {"shape": shape_rows[shape]}
        )
