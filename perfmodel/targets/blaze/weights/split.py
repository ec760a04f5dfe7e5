"""The 950's tiler for weights with a scale for the tensor or each channel, for MX fp4, and for
int4 in fractals. The rules and constants are those of `*_adaptive_split_tiling.cpp`."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.units import Units
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze.weights.grid import evened, on_grid, share
from perfmodel.tiler.shape import Choice, Shape

SIDE, SIDE_WITH_BIAS, L1_K = 256, 240, 256
_NZ_GROUPS = (32, 64, 128, 256)
_MOST_GRID_ROWS = 4
_NARROW = 128  # with fewer columns than this for each core, other grids are considered
_BIAS_ROOM = 16 * 1024


def has_4_bit_fractals(p: Matmul) -> bool:
    return p.b_type.bits == 4 and p.b_format == "NZ" and not p.trans_b


def takes(p: Matmul) -> bool:
    return p.antiquant != "per_group" or (has_4_bit_fractals(p) and p.group_size in _NZ_GROUPS)


def is_fast_class(p: Matmul) -> bool:
    """Its columns are spread evenly over all the cores."""
    by_rows = p.trans_b and (p.antiquant == "per_channel" or p.b_type.is_mx)
    return (by_rows or has_4_bit_fractals(p)) and not p.trans_a and p.c_dtype != "int8"


def usable_l1(units: Units) -> int:
    """In elements."""
    return (units.hw.buffers.l1 - _BIAS_ROOM * units.problem.bias) // 2


def room_for_a(units: Units) -> int:
    """In elements, beside two slots of weights of the usual size."""
    return usable_l1(units) - 2 * SIDE * L1_K


def widest(p: Matmul) -> int:
    """The columns of a tile. One round of tiles may be wider than usual, if UB holds its loads."""
    if not is_fast_class(p) or p.antiquant != "per_channel":
        return SIDE
    return 448 if has_4_bit_fractals(p) else 336 if p.b_dtype == "int8" else 496


def l1_depths(p: Matmul) -> tuple[int, ...]:
    """Those for which the kernel has a division of UB."""
    if has_4_bit_fractals(p):
        return (L1_K, 2 * L1_K) if p.antiquant in ("none", "per_group") else (L1_K,)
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


def _depths(shape: Shape, m: int, n: int) -> tuple[int, int]:
    """base_k and l1_k."""
    p, deepest, room = shape.problem, shape.deepest_k(m, n), usable_l1(shape.units)
    if p.antiquant == "per_group":
        base_k = next((k for k in (512, 256, 128) if k <= deepest), 64)
        l1_k = L1_K * (1 + (2 * (m + n) * 2 * L1_K <= room))
        return min(base_k, l1_k), min(l1_k, 4 * base_k)
    deepest = min(deepest, room_for_a(shape.units) // (2 * 4 * m))
    l1_k = max((k for k in l1_depths(p) if k <= 4 * deepest), default=L1_K)
    return l1_k // 4, l1_k


def _spread(shape: Shape, m: int, columns: int) -> int:
    """The width at which `columns` cores have as much each."""
    each = share(shape.n, columns)
    fits = 2 * (m + each) * L1_K <= usable_l1(shape.units) and m * each <= shape.units.l0c_elements
    return each if fits and each <= widest(shape.problem) else evened(each, SIDE)


def choose(shape: Shape) -> Choice:
    p, cores = shape.problem, max(shape.cores // shape.batch, 1)
    height, fast = SIDE_WITH_BIAS if p.bias else SIDE, is_fast_class(p)
    grid = _fast_grid(shape, cores, height) if fast else _plain_grid(shape, cores)
    m, n = evened(share(shape.m, grid[0]), height), min(SIDE, share(shape.n, grid[1]))
    if not takes(p) and p.trans_b and m <= _NARROW:  # ours: narrow and deep, to load longer rows
        n = min(n, _NARROW)
    base_k, l1_k = _depths(shape, m, n)
    if (fast or shape.trans_b) and shape.batch == 1:
        n = _spread(shape, m, grid[1])
        base_k //= 1 + (n > SIDE)
    choice = on_grid(shape, (m, n), grid) | {"base_k": base_k, "l1_k": l1_k, "l0c_buffers": 1}
    # The kernel loads all of A anew for each tile, so that is a full load only with one tile each.
    one_tile = "grid_m" in choice and m * grid[0] >= shape.m and n * grid[1] >= shape.n
    room = usable_l1(shape.units) - 2 * max(n * l1_k, SIDE * L1_K)
    if one_tile and shape.k > l1_k and m * round_up(shape.k, 16) <= room:
        choice["full_load"] = "a"
    if fast and shape.units.m_max <= m and shape.k * p.b_type.bits % (128 * 8) == 0:
        choice["l2_bypass"] = "b"
    return choice
