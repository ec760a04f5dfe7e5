"""The 950's tiler for weights with a scale for each group, from `*_basic_block_tiling.cpp`.

It lists grids and tiles, and ranks them by how well memory could feed the cube. The vendor also
ranks every depth of A; here A takes the room that B leaves. The constants are the vendor's.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from perfmodel.arithmetic import ceil_div, last_extent, round_down, round_up
from perfmodel.kernels.units import Units
from perfmodel.targets.blaze.weights.grid import evened, on_grid, share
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
    core_m, core_n = share(shape.m, grid_m), share(shape.n, grid_n)
    m, n = _SIDES[shape.m + 16 > _SIDES][:, None], _SIDES[::-1]
    fits = (m <= core_m[:, None, None]) & (n <= core_n[:, None, None])
    grid, row, column = np.nonzero(fits & (m * n <= shape.units.l0c_elements))
    return Tiles(grid_m[grid], grid_n[grid], core_m[grid], core_n[grid], m[row, 0], n[column])


def _busy_grids(shape: Shape, grids: Any) -> list[tuple[int, int]]:
    """Those in which every core has work."""

    def filled(extent: int, parts: int) -> bool:
        return ceil_div(extent, share(extent, parts)) == parts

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


def ub_bytes(n: Any, k: Any, units: Units) -> Any:
    """UB holds four halves of a step with their scales, and two results."""
    p = units.problem
    line = 32 * 8 // p.b_type.bits
    if p.trans_b:  # a row's scales take whole blocks
        outer, inner = ceil_div(n, 2), round_up(k, line)
        scales = outer * round_up(ceil_div(k, p.group_size), 16)
    else:
        outer, inner = ceil_div(k, 2), round_up(n, line)
        scales = ceil_div(outer, p.group_size) * n
    loads = outer * inner * p.b_type.bits // 8 + 2 * (1 + p.antiquant_offset) * scales
    return 4 * loads + 2 * 2 * (round_up(outer, 16) + 1) * inner


def suits_groups(k: Any, units: Units) -> Any:
    """A step is part of a group, or whole ones. Those that are cut in two come in pairs."""
    group = units.problem.group_size
    return (group % k == 0) | (k % (group * (2 - units.problem.trans_b)) == 0)


def rows_are_whole_lines(n: Any, core_n: Any, units: Units) -> Any:
    """Of [k,n] weights, unless one tile has all of a core's columns."""
    return units.problem.trans_b | (n * units.problem.b_type.bits % (128 * 8) == 0) | (n >= core_n)


def _l1_k(shape: Shape, t: Tiles, base_k: Any, row_bytes: int) -> Any:
    """B's greatest depth, or 0. A row of [n,k] weights is a multiple of `row_bytes`."""
    p, units = shape.problem, shape.units
    row = row_bytes * 8 // p.b_type.bits
    in_lines = p.trans_b and shape.k > row and _LINE % p.group_size == 0
    unit = np.lcm(base_k, row if in_lines else p.group_size * (2 - p.trans_b))
    in_l1 = (shape.elements(shape.l1) // 2 - t.m * np.maximum(base_k, 128)) // t.n
    in_ub = shape.ub // (t.n * (8 + p.b_type.bits) // 4)  # but for scales and padding
    most = np.minimum(np.minimum(in_l1, in_ub), round_up(ceil_div(shape.k, 2), unit))
    depth = round_down(np.maximum(most, 0), unit)
    while (over := (depth > 0) & (ub_bytes(t.n, depth, units) > shape.ub)).any():
        depth -= over * np.maximum(unit, round_down(depth // 8, unit))
    if not p.trans_b:
        one_step = (base_k <= most) & (ub_bytes(t.n, base_k, units) <= shape.ub)
        depth = np.where(depth > 0, depth, base_k * (one_step & suits_groups(base_k, units)))
    return depth * rows_are_whole_lines(t.n, t.core_n, units)


def _ranking(shape: Shape, t: Tiles, l1_k: Any) -> list[Any]:
    p, supply = shape.problem, _supply(shape, t, t.m, t.n)
    if p.b_type.bits == 8:
        return [supply]
    inner, whole = (l1_k, shape.k) if p.trans_b else (t.n, shape.n)
    in_lines = (inner % (2 * _LINE) == 0) | (inner >= whole)
    if shape.n * p.b_type.bits <= shape.m * shape.bits:
        return [in_lines, supply]
    return [in_lines, last_extent(t.core_n, t.n) * l1_k, supply]


def _depth_of_a(shape: Shape, m: int, n: int, base_k: int, l1_k: int, one_row: bool) -> Choice:
    room = shape.elements(shape.l1 - 2 * n * shape.bias_size) - 2 * n * l1_k
    if one_row and shape.k > l1_k and m * round_up(shape.k, base_k) <= room:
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
    grid_m, grid_n, core_m, core_n, m, n, base_k, l1_k = (int(x[best]) for x in (*t, base_k, l1_k))
    m, n = evened(core_m, m), evened(core_n, n) if shape.trans_b else n
    choice = on_grid(shape, (m, n), (grid_m, grid_n)) | {"base_k": base_k}
    return choice | _depth_of_a(shape, m, n, base_k, l1_k, m >= core_m)
