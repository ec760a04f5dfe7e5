"""Our own default for a chip whose library's rules are not published, such as the 910B.

Its samples and profiles all show the largest near-square tile that L0C holds, made smaller only to
occupy the cores, and no split of K or of the last wave. CATLASS can build the result.
"""

from __future__ import annotations

from math import isqrt

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.tiler.vendor.shape import Choice, Shape
from perfmodel.tiler.vendor.tile_search import search_tile


def square_tile(shape: Shape) -> Choice:
    area = max(shape.l0c // 4, 1)
    short = max(1 << isqrt(area).bit_length() - 1, shape.units.m)
    long = max(area // short // short, 1) * short
    tiles = [
        (min(a, round_up(shape.m, shape.units.m)), min(b, round_up(shape.n, shape.units.m)))
        for a, b in ((short, long), (long, short))
    ]
    m, n = min(tiles, key=lambda t: ceil_div(shape.tiles(*t), shape.cores) * t[0] * t[1])
    if shape.m < short or shape.tiles(m, n) < shape.cores:
        m, n, _ = search_tile(shape, longest=long)
    unit, per_block = max(shape.units.m, shape.units.c0), shape.units.per_block
    choice = {"base_m": round_up(m, unit), "base_n": round_up(n, unit), "scheduler": "swizzle"}
    return choice | {"l0c_buffers": 2 if per_block else 1, "unit_flag": not per_block}
