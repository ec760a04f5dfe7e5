"""The 950's tiler for weights with a scale for the tensor or each channel, for MX fp4, and for
int4 in fractals. The rules and constants are those of `*_adaptive_split_tiling.cpp`."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.parts.grid import (
    USUAL_DEPTH,
    USUAL_WIDTH,
    column_runs,
    column_unit,
    has_4_bit_fractals,
    has_groups,
    is_fast_class,
    room_for_a,
    scales_of,
    share,
    suits_grid,
    usable_l1,
)
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze.weights.grid import evened, on_grid
from perfmodel.tiler.shape import Choice, Shape

SIDE, SIDE_WITH_BIAS, L1_K = USUAL_WIDTH, 240, USUAL_DEPTH
NZ_GROUPS = (32, 64, 128, 256)
_MOST_GRID_ROWS = 4
_NARROW = 128  # with fewer columns than this for each core, other grids are considered


def takes(p: Matmul) -> bool:
    return not has_groups(p) or (has_4_bit_fractals(p) and p.group_size in NZ_GROUPS)


def widest(p: Matmul) -> int:
    """The columns of a tile. One round of tiles may be wider than usual, if UB holds its loads."""
    if not is_fast_class(p) or scales_of(p) != "per_channel":
        return SIDE
    return 448 if has_4_bit_fractals(p) else 348 if p.b_dtype == "int8" else 2 * SIDE


def l1_depths(p: Matmul) -> tuple[int, ...]:
    """Those for which the kernel has a division of UB."""
    if has_4_bit_fractals(p):
        return (L1_K, 2 * L1_K) if scales_of(p) in ("none", "per_group") else (L1_K,)
    return (L1_K, 2 * L1_K, 4 * L1_K) if p.trans_b and p.antiquant != "per_tensor" else (L1_K,)


def _fast_grid(shape: Shape, cores: int, height: int) -> tuple[int, int]:
    m, n = shape.m, shape.n

    def across(rows: int) -> tuple[int, int]:
        most = cores // rows
        return rows, min(ceil_div(n, share(n, most)), most)

    if m > height:
        return across(min(cores, _MOST_GRID_ROWS, ceil_div(m, height)))
    if m <= _NARROW and n >= _NARROW * cores:
        return 1, cores
    grids = map(across, range(min(cores, ceil_div(m, 16)), 0, -1))
    weight = shape.problem.b_type.bits / 8
    return min(grids, key=lambda grid: 2 * m * grid[1] + weight * n * grid[0])


def _plain_grid(shape: Shape, cores: int) -> tuple[int, int]:
    """[k,n] weights keep their tiles wide, so in decode a small n leaves cores idle."""
    rows, columns = ceil_div(shape.m, SIDE), ceil_div(shape.n, SIDE)
    if shape.trans_b and columns <= cores // 2:
        columns = ceil_div(shape.n, SIDE // 2)
    columns = min(columns, cores)
    if shape.trans_b and rows <= cores // columns // 2:
        return ceil_div(shape.m, SIDE // 2), columns
    return min(rows, cores // columns), columns


def _depths(shape: Shape, rows: int, m: int, n: int) -> tuple[int, int, bool]:
    """base_k, l1_k and whether all of A's K fits L1. `rows` are those of one core."""
    room = room_for_a(shape.units)
    deepest = min(shape.deepest_k(rows, n), room // (2 * 4 * m))
    l1_k = max((k for k in l1_depths(shape.problem) if k <= 4 * deepest), default=L1_K)
    return l1_k // 4, l1_k, m * round_up(shape.k, 16) <= room


def _depths_for_groups(shape: Shape, rows: int, m: int, n: int) -> tuple[int, int, bool]:
    """Here A may take the room that a narrow B leaves."""
    room, deepest = usable_l1(shape.units), shape.deepest_k(rows, n)
    holds = m * round_up(shape.k, 16) + 2 * n * L1_K <= room
    for base_k in (512, 256, 128, 64):
        most = (room - m * round_up(shape.k, base_k)) // (2 * n) if holds else room // (2 * (m + n))
        if base_k <= min(deepest, most):
            if most < L1_K:  # the first depth stays: four steps, of which A has two slots
                return base_k, 4 * base_k, False
            return base_k, min(L1_K * min(most // L1_K, 2), 4 * base_k), holds
    return L1_K // 4, L1_K, False


def _last_round(shape: Shape, m: int, across: int, a_depth: int) -> int | None:
    """The width at which one round of tiles would do for the last two, if that fits. The tiler
    tries it only where all the cores would need two rounds."""
    p, n, unit = shape.problem, shape.n, column_unit(shape.problem)
    if not shape.cores * SIDE < n < 2 * shape.cores * SIDE:
        return None
    _, *rest = column_runs(n, 2 * SIDE, across, True, unit)
    width = max(run.width for run in rest if run.tiles) if rest[0].tiles else SIDE
    side = round_up(width, 16)
    fits = m * a_depth + 2 * side * L1_K <= usable_l1(shape.units)
    return (
        side
        if fits and m * side <= shape.units.l0c_elements and SIDE < width <= widest(p)
        else None
    )


def choose(shape: Shape) -> Choice:
    p, cores = shape.problem, max(shape.cores // shape.batch, 1)
    height, fast = SIDE_WITH_BIAS if p.bias else SIDE, is_fast_class(p)
    grid = _fast_grid(shape, cores, height) if fast else _plain_grid(shape, cores)
    rows, columns = ceil_div(shape.m, grid[0]), share(shape.n, grid[1])
    m, n = min(round_up(rows, 16), height), min(columns, SIDE)
    if not (suits_grid(p) and takes(p)):  # ours: equal tiles, narrow and deep to load longer rows
        rows = m = evened(rows, height)
        narrow = not takes(p) and p.trans_b and m <= _NARROW
        n = evened(columns, _NARROW if narrow else SIDE) if p.trans_b else n
    base_k, l1_k, holds = (_depths_for_groups if has_groups(p) else _depths)(shape, rows, m, n)
    choice = on_grid(shape, (m, n), grid) | {"base_k": base_k, "l1_k": l1_k, "l0c_buffers": 1}
    if "grid_m" in choice:
        choice["full_load"] = "a" if holds and shape.k > l1_k else "none"
    if "grid_m" in choice and takes(p) and (fast or p.trans_b):
        held = choice["full_load"] == "a"
        a_depth = round_up(shape.k, base_k) if held else 2 * min(l1_k, round_up(shape.k, 16))
        if fast and (side := _last_round(shape, m, grid[1], a_depth)):
            choice |= {"base_n": side, "base_k": base_k // 2}
        runs = column_runs(shape.n, choice["base_n"], grid[1], True, column_unit(p))
        choice["tail_split"] = {run.width for run in runs if run.tiles} != {choice["base_n"]}
    if fast and grid[0] == 1 and shape.k * p.b_type.bits % (128 * 8) == 0:
        choice["l2_bypass"] = "b" if suits_grid(p) or shape.units.m_max <= m else "none"
    return choice
