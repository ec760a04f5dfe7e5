"""The 950's tiler for weights with a scale for each group, from `*_basic_block_tiling.cpp`.

It lists grids and tiles, and ranks them by how well memory could feed the cube. The vendor also
ranks every depth of A; here A takes the room that B leaves. The constants are the vendor's.
"""

from __future__ import annotations

from math import lcm
from typing import Any, NamedTuple

import numpy as np

from perfmodel.arithmetic import ceil_div, round_down, round_up
from perfmodel.targets.blaze.weights.grid import on_grid
from perfmodel.tiler.shape import Choice, Shape

_CORES, _ENOUGH_CORES = 32, 28
_CUBE, _HBM, _L2 = 4096 * 1.6e-3, 1.6, 5.4  # a core's MACs and the chip's bytes, in 10¹² a second
_LONGEST_SIDE, _LINE = 512, 256
_SIDES = np.arange(16, _LONGEST_SIDE + 1, 16)


class Tiles(NamedTuple):
    """Candidates, as columns."""

    grid_m: Any
    grid_n: Any
    core_m: Any  # the rows of C that one core has
    core_n: Any
    m: Any
    n: Any

    def where(self, rows: Any) -> Tiles:
        return Tiles(*(column[rows] for column in self))


def _tiles(shape: Shape, grids: list[tuple[int, int]]) -> Tiles:
    """Every tile that L0C and a core's part of C hold, on each of the grids."""
    grid_m, grid_n = np.array(grids).reshape(-1, 2).T
    core_m, core_n = (
        round_up(ceil_div(shape.m, grid_m), 16),
        round_up(ceil_div(shape.n, grid_n), 16),
    )
    m, n = _SIDES[shape.m + 16 > _SIDES][:, None], _SIDES[::-1]
    fits = (m <= core_m[:, None, None]) & (n <= core_n[:, None, None])
    grid, row, column = np.nonzero(fits & (m * n <= shape.units.l0c_elements))
    return Tiles(grid_m[grid], grid_n[grid], core_m[grid], core_n[grid], m[row, 0], n[column])


def _busy_grids(shape: Shape, grids: Any) -> list[tuple[int, int]]:
    """Those in which every core has work."""

    def filled(extent: int, parts: int) -> bool:
        return ceil_div(extent, round_up(ceil_div(extent, parts), 16)) == parts

    return [(m, n) for m, n in grids if filled(shape.m, m) and filled(shape.n, n)]


def _supply(shape: Shape, t: Tiles, m: Any, n: Any) -> Any:
    """What memory can bring for tiles of m×n, over what the cube would take."""
    a, b, cores = m * shape.size, n * shape.problem.b_type.bits / 8, t.grid_m * t.grid_n
    time = (t.grid_m * a + t.grid_n * b) / _HBM
    time = time + ((cores - t.grid_m) * a + (cores - t.grid_n) * b) / _L2
    return np.round(cores * m * n / (time * shape.cores * _CUBE), 9)


def _cube_bound(shape: Shape) -> tuple[Tiles, list[Any]]:
    """Tiles that memory can feed on all of 32 cores, and the keys that rank them."""
    grids = [(1 << i, _CORES >> i) for i in range(6)] if shape.cores == _CORES else []
    t = _tiles(shape, _busy_grids(shape, grids))
    rest_m, rest_n = t.core_m % t.m, t.core_n % t.n
    tall = t.m >= 12 * shape.problem.b_type.bits
    t = t.where(tall & (rest_m * rest_n == 0) & (_supply(shape, t, t.m, t.n) > 1))
    rest_m, rest_n = t.core_m % t.m, t.core_n % t.n
    last = _supply(shape, t, np.where(rest_m, rest_m, t.m), np.where(rest_n, rest_n, t.n))
    return t, [rest_m + rest_n == 0, last]


def _memory_bound(shape: Shape) -> Tiles:
    """Tiles on the grids that have the most cores. For int4, all of 28 or more are as good."""
    rows = range(min(ceil_div(shape.m, 16), shape.cores), 0, -1)
    columns = ceil_div(shape.n, 16)
    every = ((m, n) for m in rows for n in range(min(columns, shape.cores // m), 0, -1))
    grids = _busy_grids(shape, every)
    least = max(m * n for m, n in grids)
    if shape.problem.b_type.bits == 4:
        least = min(least, _ENOUGH_CORES)
    return _tiles(shape, [(m, n) for m, n in grids if m * n >= least])


def _base_k(shape: Shape, t: Tiles) -> Any:
    """The deepest that fits L0, and divides a group or is a power of two of them."""
    group = shape.problem.group_size
    options = [k for k in range(32, min(group, 1025), 32) if group % k == 0]
    options += [group << i for i in range(6) if i == 0 or group << i <= shape.k]
    deepest = shape.elements(shape.l0_half) // np.maximum(t.m, t.n)
    return np.array(options)[np.maximum(np.searchsorted(options, deepest, "right") - 1, 0)]


def _l1_k(shape: Shape, t: Tiles, base_k: Any, row_bytes: int) -> Any:
    """B's greatest depth, or 0. UB holds four half steps with their scales, and two results."""
    p, half = shape.problem, t.n // 2
    scales = 4 * 2 * (1 + p.antiquant_offset) * half  # bytes for each group
    per_k = 4 * half * p.b_type.bits / 8 + 2 * 2 * (round_up(half, 16) + 1)
    if p.trans_b:  # a row's scales take whole blocks of 16
        in_ub = np.minimum(
            shape.ub - 16 * scales, shape.ub * per_k / (per_k + scales / p.group_size)
        )
        whole_lines = shape.k * p.b_type.bits > row_bytes * 8 and _LINE % p.group_size == 0
        unit = np.lcm(
            base_k, lcm(p.group_size, row_bytes * 8 // p.b_type.bits if whole_lines else 1)
        )
    else:
        in_ub, unit = (
            shape.ub * per_k / (per_k + scales / p.group_size),
            np.lcm(base_k, 2 * p.group_size),
        )
    in_l1 = (shape.elements(shape.l1) // 2 - t.m * np.maximum(base_k, 128)) // t.n
    most = np.minimum((in_ub / per_k).astype(int), in_l1)
    depth = round_down(np.minimum(most, round_up(ceil_div(shape.k, 2), unit)), unit)
    if p.trans_b:
        return depth
    in_lines = (t.n * p.b_type.bits % (128 * 8) == 0) | (t.n >= t.core_n)
    return np.where(depth > 0, depth, base_k * (base_k <= most)) * in_lines


def _ranking(shape: Shape, t: Tiles, l1_k: Any) -> list[Any]:
    p, supply = shape.problem, _supply(shape, t, t.m, t.n)
    if p.b_type.bits == 8:
        return [supply]
    inner, whole = (l1_k, shape.k) if p.trans_b else (t.n, shape.n)
    in_lines = (inner % (2 * _LINE) == 0) | (inner >= whole)
    if shape.n * p.b_type.bits <= shape.m * shape.bits:
        return [in_lines, supply]
    return [in_lines, ((t.core_n - 1) % t.n + 1) * l1_k, supply]


def _depth_of_a(shape: Shape, m: int, n: int, base_k: int, l1_k: int) -> Choice:
    room = shape.elements(shape.l1 - 2 * n * shape.bias_size) - 2 * n * l1_k
    if m * round_up(shape.k, base_k) <= room and shape.batch == 1:
        return {"full_load": "a", "l1_k": l1_k}
    most = min(room // (2 * m), round_up(ceil_div(shape.k, 2), base_k))
    depths = (
        k for k in range(round_down(most, base_k), 0, -base_k) if max(k, l1_k) % min(k, l1_k) == 0
    )
    depth = next(depths, base_k)
    return {"l1_k": min(depth, l1_k), "l1_k_a": depth, "l1_k_b": l1_k}


def choose(shape: Shape) -> Choice | None:
    """None where nothing fits."""
    t, keys = _cube_bound(shape)
    base_k = _base_k(shape, t)
    l1_k = _l1_k(shape, t, base_k, _LINE // 2)
    if not l1_k.any():
        t = _memory_bound(shape)
        base_k = _base_k(shape, t)
        l1_k = _l1_k(shape, t, base_k, _LINE)
        keys = _ranking(shape, t, l1_k)
    if not l1_k.any():
        return None
    best = np.lexsort([-1.0 * key for key in (*keys[::-1], l1_k > 0)])[0]
    grid_m, grid_n, _, _, m, n, base_k, l1_k = (int(x[best]) for x in (*t, base_k, l1_k))
    choice = on_grid(shape, (m, n), (grid_m, grid_n)) | {"base_k": base_k}
    return choice | _depth_of_a(shape, m, n, base_k, l1_k)
