"""The usual depths, last-wave pieces and bypass for a tile, whoever chose the tile.

These are the rules of the vendor's MatMulV3 and QuantBatchMatmulV3, and the constants are theirs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from perfmodel.arithmetic import ceil_div, last_extent, round_down, round_up
from perfmodel.tiler.shape import Choice, QuantShape, Shape, Tile


def raise_in_turn(
    last_wave: int, cores: int, may_rise: Callable[[int, int], bool], first: int, stubborn: bool
) -> list[list[int]]:
    """Cut the last wave's tiles into one more piece along each axis in turn, while cores last.

    `may_rise(axis, pieces)` may refuse an axis. Unless `stubborn`, the first refusal of the first
    axis ends it. Returns the counts that M and N went through.
    """
    reached = [[1], [1]]
    rose = True
    while rose:
        rose = False
        for axis in (first, 1 - first):
            pieces, other = reached[axis][-1], reached[1 - axis][-1]
            if (pieces + 1) * other * last_wave <= cores and may_rise(axis, pieces):
                reached[axis].append(pieces + 1)
                rose = True
            elif axis == first and not stubborn:
                return reached
    return reached


def l0_step(shape: Shape, base_m: int, base_n: int) -> int:
    unit = max(shape.units.k, 16)
    deepest, whole = shape.deepest_k(base_m, base_n), round_up(shape.k, unit)
    if whole <= deepest:
        return whole
    if not shape.k_inner:
        return max(round_down(deepest, unit), shape.units.k)
    if shape.bytes(deepest) >= 256:
        return round_down(deepest, shape.elements(256))
    return max(next((k for k in (256, 128, 64, 32, 16) if k <= deepest), 0), shape.units.k)


def basic_l1_step(shape: Shape, base_m: int, base_n: int, base_k: int, buffers: int = 2) -> int:
    room = shape.l1 - (1024 if shape.bias_size else 0)
    return base_k * max(min(4, room // (buffers * (base_m + base_n) * shape.bytes(base_k))), 1)


def tail_counts(shape: Shape, tile: tuple[int, int], last_wave: int, fixed: str) -> Choice:
    """Pieces of the last wave. The axis of a `fixed` (fully loaded) operand is not cut."""
    contiguous = (shape.trans_a, not shape.trans_b)

    def may_rise(axis: int, pieces: int) -> bool:
        piece = ceil_div(tile[axis], pieces)
        long_enough = shape.bytes(piece) > 128 if contiguous[axis] else piece > 1
        return long_enough and fixed != "ab"[axis]

    along_m, along_n = raise_in_turn(last_wave, shape.cores, may_rise, int(fixed == "a"), False)
    return {
        "tail_m": kept_pieces(shape.units.m_max, tile[0], along_m[-1]),
        "tail_n": kept_pieces(shape.n, tile[1], along_n[-1]),
    }


def kept_pieces(extent: int, side: Any, pieces: Any) -> Any:
    """Blaze's scheduler drops, from every tile, the pieces that would be empty in the last."""
    last = last_extent(extent, side)
    return ceil_div(last, ceil_div(last, pieces))


def l2_bypass(shape: Shape, t: Choice) -> str:
    """An operand that is read once skips L2, if the matrices would not all fit there."""
    m, n, k, problem = shape.m, shape.n, shape.k, shape.problem
    a_planes, b_planes, c_planes = problem.planes
    inputs = shape.bytes((a_planes * problem.m + b_planes * n) * problem.k)
    if inputs + c_planes * problem.m * n * problem.c_type.bits // 8 < shape.hw.l2.capacity:
        return "none"

    def aligned(*extents: int) -> bool:
        return all(shape.bytes(extent) % 128 == 0 for extent in extents)

    a = t["base_n"] >= n and t["tail_n"] == 1 and problem.batch_a == problem.batch
    b = t["base_m"] >= shape.units.m_max and t["tail_m"] == 1 and problem.batch_b == problem.batch
    a = a and (aligned(m, t["l1_m"]) if shape.trans_a else aligned(k, t["l1_k_a"]))
    b = b and (aligned(k, t["l1_k_b"]) if shape.trans_b else aligned(n, t["l1_n"]))
    return ("none", "a", "b", "both")[a + 2 * b]


def free_l1(shape: QuantShape, tile: Tile) -> int:
    """L1 less the bias and the per-channel scales."""
    problem = shape.problem
    scaled = problem.descale in ("per_channel", "per_token") and problem.c_dtype != "int32"
    return shape.l1 - 2 * tile.n * (shape.bias_size + scaled * (4 if shape.mix else 8))


def mx_streaming_depth(shape: QuantShape, tile: Tile, buffers: int = 2) -> int:
    """In L0 steps."""

    def fits(steps: int) -> bool:
        k = steps * tile.k
        row = buffers * shape.bytes(k) + 2 * shape.scale_bytes(max(k, min(shape.k, 4096)))
        return (tile.m + tile.n) * row <= free_l1(shape, tile)

    return min(next((steps for steps in (4, 2) if fits(steps)), 1), ceil_div(shape.k, tile.k))


def mx_scale_step(shape: QuantShape, tile: Tile, k: int, buffers: int = 2) -> int:
    """As many scales as fit beside the data."""
    width = tile.m + tile.n
    room = free_l1(shape, tile) - buffers * width * shape.bytes(k)
    return max(round_down(min(64 * (room // (4 * width)), round_up(shape.k, k)), k), k)
