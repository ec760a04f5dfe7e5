"""GemmSyrk's tiler: BatchMatMulV3's depths, and the square tile that its own costs favour."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.problem.matmul import Matmul
from perfmodel.targets.blaze.syrk import largest_side
from perfmodel.targets.blaze.tiler.matmul import l1_step
from perfmodel.targets.blaze.tiler.tile_search import search_tile
from perfmodel.tiler.shape import Choice, Shape, shape_of
from perfmodel.tiler.usual import l0_step

# The vendor's costs, in 32nds of a cycle: of each load and of each tile, whatever their sizes.
_LOAD, _TILE = 512 * 32, 6000 * 32
_UNEVEN_WAVES = 15  # per cent


def choose(shape: Shape) -> Choice:
    plain = Matmul(m=shape.m, n=shape.m, k=shape.k, batch=shape.batch, dtype=shape.problem.a_dtype)
    matmul = shape_of(plain, shape.hw, shape.cores)
    tile = search_tile(matmul, batched=True)
    base_k = l0_step(matmul, tile.m, tile.n)
    l1_k = l1_step(matmul, tile.m, tile.n, base_k)
    most = min(largest_side(shape.units, base_k, l1_k), round_up(shape.m, 16))
    steps = ceil_div(shape.k, l1_k)
    side = min(range(max(most, 16), 0, -16), key=lambda side: _cost(shape, side, steps))
    return {"base_m": side, "base_n": side, "base_k": base_k, "l1_k": l1_k}


def _cost(shape: Shape, side: int, steps: int) -> int:
    """A tile takes the longer of its MMADs and its loads. Sides are counted in fractals."""
    count, tiles = ceil_div(shape.m, side), shape.units.tile_count(side, side)
    whole, total = side // 16, ceil_div(shape.m, 16)
    last = total - (count - 1) * whole

    def work(fractals: int, loaded: int, loads: int, tiles: int = 1) -> int:
        return max(fractals, 16 * loaded) * shape.k + loads * steps * _LOAD + tiles * _TILE

    if tiles <= shape.cores:  # the slower of the first diagonal tile and the one beside it
        second = whole if count > 2 else last
        beside = work(whole * second, whole + second, 2) if count > 1 else 0
        return max(work(whole * whole, whole, 1), beside)
    squares = (count - 1) * whole**2 + last**2
    above = (total**2 - squares) // 2
    all_tiles = work(above + squares, count * total + above, count**2 * shape.batch, tiles)
    cost = max(work(whole * whole, 2 * whole, min(count, 2)), all_tiles // shape.cores)
    return cost + cost * _UNEVEN_WAVES // 100
