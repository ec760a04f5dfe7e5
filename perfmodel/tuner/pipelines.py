"""Pipelines: the depths and buffer counts that can go with a shape."""

from __future__ import annotations

from itertools import product

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.plan import footprint
from perfmodel.problem.dtypes import SCALE_BLOCK
from perfmodel.tuner.columns import FULL_LOADS, Columns, occurring, select
from perfmodel.tuner.freedom import Freedom

PIPELINE = ("base_k", "l1_k", "l1_buffers", "l0_buffers")
_STEPS = (1, 2, 3, 4, 6, 8, 12, 16)  # L0 steps to one L1 step
_MOST_DEPTHS = 64  # values of base_k


def all_pipelines(freedom: Freedom) -> dict[bool, Columns]:
    """The usual pipelines, whose depths are powers of two, and the others."""
    units, given = freedom.units, freedom.given
    whole = round_up(units.k_max, units.k)

    def counts(name: str, most: int) -> list[int]:
        allowed = [count for count in range(1, most + 1) if freedom.allows(**{name: count})]
        return [given[name]] if name in given else allowed

    depths = {
        (k, given.get("l1_k") or min(k * steps, round_up(whole, k)))
        for k, steps in product(_l0_depths(freedom), _STEPS)
    }
    rows = product(sorted(depths), counts("l1_buffers", 4), counts("l0_buffers", 2))
    table = np.array([(*pair, l1, l0) for pair, l1, l0 in rows]).reshape(-1, len(PIPELINE))
    columns = dict(zip(PIPELINE, table.T, strict=True))
    k, steps = columns["base_k"], ceil_div(columns["l1_k"], columns["base_k"])
    usual = (k & (k - 1) == 0) | (k == k.max())
    usual &= (steps <= 4) & (steps != 3) | ("l1_k" in given)
    usual &= (columns["l1_buffers"] != 3) | ("l1_buffers" in given) | units.mx
    return {True: select(columns, usual), False: select(columns, ~usual)}


def _l0_depths(freedom: Freedom) -> list[int]:
    units, given, unit = freedom.units, freedom.given, freedom.units.k
    if "base_k" in given:
        return [given["base_k"]]
    whole = round_up(units.k_max, unit)
    top = min(whole, units.hw.cube.max_extent, given.get("l1_k", whole))
    depths = list(range(unit, max(top, unit) + 1, unit))
    if len(depths) > _MOST_DEPTHS:  # the deep ones suit only the thinnest tiles
        depths = [k for k in depths if k <= unit * _MOST_DEPTHS // 2 or k % (8 * unit) == 0]
    if units.per_block and units.k_max > SCALE_BLOCK:
        depths = [k for k in depths if SCALE_BLOCK % k == 0]
    return depths


def pair_up(freedom: Freedom, shapes: Columns, p: Columns) -> Columns:
    """Each shape with every pipeline that fits it and can make a difference."""
    units, given, buffers = freedom.units, freedom.given, freedom.units.hw.buffers
    s = {name: values[:, None] for name, values in shapes.items()}
    m, n = occurring(units, s["base_m"], s["base_n"])
    l1_m, l1_n = occurring(units, s["l1_m"], s["l1_n"])
    sliced = (s["streamk"] == 0) | (s["tiles"] < freedom.cores)
    k = round_up(np.where(sliced, ceil_div(units.k_max, s["split_k"]), units.k_max), units.k)
    steps = ceil_div(k, p["l1_k"]) * ceil_div(s["tiles"] * s["split_k"], s["cores_used"])
    steps = steps * (l1_m // m) * (l1_n // n)
    tile = {name: s[name] for name in ("base_m", "base_n", "l1_m", "l1_n")}
    tile["full_load"] = np.array(FULL_LOADS)[s["full_load"]]
    used = footprint(units, k, **tile, **p)
    l0_share = np.maximum(used["l0a"] / buffers.l0a, used["l0b"] / buffers.l0b)

    useful = np.ones(steps.shape, bool)
    if "l0_buffers" not in given and freedom.allows(l0_buffers=2):
        useful &= (p["l0_buffers"] == 2) | (l0_share > 0.5)
    if "l1_buffers" not in given and freedom.allows(l1_buffers=2):
        single = p["l1_buffers"] == 1
        doubled = footprint(units, k, **tile, l1_k=p["l1_k"][single], l1_buffers=2)["l1"]
        useful[:, single] &= doubled > buffers.l1
        useful &= (p["l1_buffers"] <= 2) | (steps > 2)
    if "base_k" not in given:
        useful &= p["base_k"] <= k
    if "l1_k" not in given:
        useful &= p["l1_k"] < k + p["base_k"]
    fits_l0, fits_l1 = l0_share <= 1, used["l1"] <= buffers.l1
    freedom.removed["the L0 buffers fit"] += int(np.count_nonzero(useful & ~fits_l0))
    freedom.removed["the L1 buffers fit"] += int(np.count_nonzero(useful & fits_l0 & ~fits_l1))
    shape, pipeline = np.nonzero(useful & fits_l0 & fits_l1)
    return freedom.admit(select(shapes, shape) | select(p, pipeline))
