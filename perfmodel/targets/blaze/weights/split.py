"""The 950's tiler for weights with a scale for the tensor or each channel, for MX fp4, and for
int4 in fractals. The rules and constants are those of `*_adaptive_split_tiling.cpp`."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze.weights.grid import on_grid
from perfmodel.tiler.shape import Choice, Shape

SIDE, SIDE_WITH_BIAS, L1_K = 256, 240, 256
_NZ_GROUPS = (32, 64, 128, 256)
_MOST_GRID_ROWS = 4
_NARROW = 128  # with fewer columns than this for each core, other grids are considered
_BIAS_ROOM = 16 * 1024
_WIDEST_IN_UB = 348  # columns of int8 whose loads fit


def has_4_bit_fractals(p: Matmul) -> bool:
    return p.b_type.bits == 4 and p.b_format == "NZ" and not p.trans_b


def takes(p: Matmul) -> bool:
    return p.antiquant != "per_group" or (has_4_bit_fractals(p) and p.group_size in _NZ_GROUPS)


def is_fast_class(p: Matmul) -> bool:
    """Its columns are spread evenly over all the cores."""
    by_rows = p.trans_b and (p.antiquant == "per_channel" or p.b_type.is_mx)
    return (by_rows or has_4_bit_fractals(p)) and not p.trans_a and p.c_dtype != "int8"


def room_for_a(shape: Shape) -> int:
    return shape.l1 // 2 - _BIAS_ROOM * shape.problem.bias


def _fast_grid(shape: Shape, cores: int, height: int) -> tuple[int, int]:
    m, n = shape.m, shape.n

    def across(rows: int) -> tuple[int, int]:
        most = cores // rows
        return rows, min(ceil_div(n, round_up(ceil_div(n, most), 16)), most)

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


def _depths(shape: Shape, m: int, n: int) -> tuple[int, int]:
    """base_k and l1_k."""
    p = shape.problem
    deepest, packed = shape.deepest_k(m, n), has_4_bit_fractals(p)
    if packed and p.antiquant == "per_group":
        base_k = next((k for k in (512, 256, 128) if k <= deepest), 64)
        fits = 2 * shape.bytes((m + n) * 2 * L1_K) <= shape.l1 // 2 + room_for_a(shape)
        return base_k, max(min(L1_K * (1 + fits), 4 * base_k), base_k)
    deepest = min(deepest, shape.elements(room_for_a(shape)) // (2 * 4 * m))
    options = (256, 128) if shape.trans_b and p.antiquant != "per_tensor" else ()
    base_k = next(
        (k for k in ((128,) if packed and p.b_type.is_mx else options) if k <= deepest), 64
    )
    return base_k, 4 * base_k


def _spread(shape: Shape, m: int, columns: int) -> int:
    """The width at which `columns` cores have as much each. One round may be wider than usual."""
    p, each = shape.problem, round_up(ceil_div(shape.n, columns), 16)
    if SIDE < each < 2 * SIDE and p.antiquant in ("per_channel", "per_group"):
        fits_ub = each * p.b_type.bits <= _WIDEST_IN_UB * 8
        fits_l1 = 2 * shape.bytes((m + each) * L1_K) <= shape.l1 // 2 + room_for_a(shape)
        if fits_ub and fits_l1 and m * each <= shape.units.l0c_elements:
            return each
    return round_up(ceil_div(shape.n, columns * ceil_div(each, SIDE)), 16)


def choose(shape: Shape) -> Choice:
    p, cores = shape.problem, max(shape.cores // shape.batch, 1)
    height, fast = SIDE_WITH_BIAS if p.bias else SIDE, is_fast_class(p)
    grid = _fast_grid(shape, cores, height) if fast else _plain_grid(shape, cores)
    m = min(height, round_up(ceil_div(shape.m, grid[0]), 16))
    n = min(SIDE, round_up(ceil_div(shape.n, grid[1]), 16))
    base_k, l1_k = _depths(shape, m, n)
    if fast or shape.trans_b:
        n = _spread(shape, m, grid[1]) if shape.batch == 1 else n
        base_k //= 1 + (n > SIDE)
    choice = on_grid(shape, (m, n), grid) | {"base_k": base_k, "l1_k": l1_k, "l0c_buffers": 1}
    if shape.batch > 1:
        choice["cores_used"] = min(shape.cores, shape.units.tile_count(m, n))
    a_bytes, b_bytes = shape.bytes(m * round_up(shape.k, 16)), 2 * shape.bytes(n * l1_k)
    if shape.batch == 1 and a_bytes <= room_for_a(shape) - max(b_bytes - shape.l1 // 2, 0):
        choice["full_load"] = "a"
    if fast and shape.units.m_max <= m and shape.k * p.b_type.bits % (128 * 8) == 0:
        choice["l2_bypass"] = "b"
    return choice
