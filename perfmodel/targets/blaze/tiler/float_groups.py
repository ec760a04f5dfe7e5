"""GroupedMatmul's tiler for 16- and 32-bit floats: `grouped_no_quant_matmul_tiling.cpp`."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.targets.blaze.tiler.start import START, tile_for_each_core
from perfmodel.tiler.shape import Choice, Shape, Tile
from perfmodel.tiler.usual import kept_pieces, raise_in_turn

_BIAS_ROOM = 1024
_LINE_BYTES = 128


def choose(shape: Shape) -> Choice:
    problem, groups = shape.problem, len(shape.problem.group_sizes)
    tile = Tile(START, START, shape.deepest_k(START, START, 16))
    steps = max((shape.l1 // 2 - _BIAS_ROOM * problem.bias) // _two_steps(shape, tile.m, tile.k), 1)
    choice: Choice = {"tail_m": 1, "tail_n": 1}
    # Only with one group, or with groups on K, does the host know the rows of a matrix.
    own_cores = max(shape.cores // groups, 1)
    if (groups == 1 or problem.group_axis == "k") and _tiles(shape, tile) < own_cores:
        tile = _smaller_tile(shape, own_cores)
        choice["cores_used"] = min(_tiles(shape, tile) * groups, shape.cores)
    if groups == 1:
        steps = _steps_of_one_group(shape, tile)
        choice |= _pieces(shape, tile)
    l1_k = min(steps * tile.k, round_up(problem.k, tile.k))
    choice |= {"base_m": tile.m, "base_n": tile.n, "base_k": tile.k, "l1_k": l1_k, "l0c_buffers": 1}
    return choice | {"l2_bypass": "b" if _bypasses(shape, tile, l1_k) else "none"}


def _two_steps(shape: Shape, side: int, base_k: int) -> int:
    """The bytes of one operand's L0 step, in both of its L1 buffers."""
    return 2 * side * shape.bytes(base_k)


def _tiles(shape: Shape, tile: Tile) -> int:
    return ceil_div(shape.problem.m, tile.m) * ceil_div(shape.n, tile.n)


def _smaller_tile(shape: Shape, cores: int) -> Tile:
    lengths = (shape.problem.m, shape.n)
    first = int(ceil_div(lengths[0], START) > ceil_div(lengths[1], START))
    m, n = tile_for_each_core(lengths, (START, START), (16, 16), cores, first)
    return Tile(m, n, min(round_up(shape.problem.k, 16), shape.deepest_k(m, n, 16)))


def _steps_of_one_group(shape: Shape, tile: Tile) -> int:
    """Each operand has half of L1, and the narrower gives way to a bias. The kernel has one depth,
    which is the lesser."""
    sizes = [side * shape.bytes(tile.k) for side in sorted(tile[:2])]
    narrow, wide = (shape.l1 // 2 // size for size in sizes)
    if narrow * sizes[0] + wide * sizes[1] > shape.l1 - _BIAS_ROOM * shape.problem.bias:
        narrow //= 2
    return max(min(narrow, wide) // 2, 1)


def _pieces(shape: Shape, tile: Tile) -> Choice:
    tiles, cores = _tiles(shape, tile), shape.cores
    if tiles <= cores or not tiles % cores:
        return {}
    along_m, along_n = raise_in_turn(tiles % cores, cores, lambda axis, pieces: True, 0, False)
    return {
        "tail_m": kept_pieces(shape.problem.m, tile.m, along_m[-1]),
        "tail_n": kept_pieces(shape.n, tile.n, along_n[-1]),
    }


def _bypasses(shape: Shape, tile: Tile, l1_k: int) -> bool:
    """The host allows it if the matrices overflow L2, and the kernel then reads past L2 the weights
    of each group that one tile spans."""
    problem = shape.problem
    weights = len(problem.group_sizes) * problem.k * problem.n
    large = shape.bytes(problem.m * (problem.k + problem.n) + weights) >= shape.hw.l2.capacity
    lines = (problem.k, l1_k) if shape.trans_b else (problem.n, tile.n)
    aligned = shape.nz or all(shape.bytes(line) % _LINE_BYTES == 0 for line in lines)
    return problem.group_axis == "m" and large and aligned and tile.m >= shape.units.m_max
