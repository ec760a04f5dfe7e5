"""Our own default for a chip whose library's rules are not published, such as the 910B.

Its samples and profiles all show the largest near-square tile that L0C holds, made smaller only to
even out the cores' work, and no split of K or of the last wave. CATLASS can build the result.
"""

from __future__ import annotations

from math import isqrt

import numpy as np

from perfmodel.arithmetic import round_down
from perfmodel.tiler.complete import Tiler
from perfmodel.tiler.shape import Choice, Shape
from perfmodel.timing.transfers import span

_NEAR_TIE = 1.05  # among tiles this close to the best, the fewest win: each has costs of its own


def _square_tile(shape: Shape, given: Choice) -> Choice:
    hw, units = shape.hw, shape.units
    area, unit = max(shape.l0c // 4, 1), max(units.m, units.c0)
    short = max(1 << isqrt(area).bit_length() - 1, unit)
    most = max(round_down(hw.cube.max_extent, unit), unit)
    longest = min(max(area // short // short, 1) * short, most)
    m, n = np.ix_(*(range(unit, min(longest, s) + unit, unit) for s in (shape.m, shape.n)))
    loaded = _loaded(shape, m, shape.m, shape.trans_a)
    loaded = loaded + _loaded(shape, n, shape.n, not (shape.trans_b or shape.nz))
    step = np.maximum(m * n / hw.mac_rate(units.a_type.family), loaded / hw.library.l2_rate)
    tiles = np.ceil(shape.m / m) * np.ceil(shape.n / n) * shape.batch
    cycles = np.ceil(tiles / shape.cores) * step * shape.k + hw.launch.dispatch * hw.cores.clock
    cycles[m * n > max(area, unit * unit)] = np.inf
    near = cycles <= _NEAR_TIE * cycles.min()
    row, column = np.argwhere(near)[np.lexsort((cycles[near], tiles[near]))[0]]
    choice = {"base_m": int(m[row, 0]), "base_n": int(n[0, column]), "scheduler": "swizzle"}
    return choice | {"l0c_buffers": 2 if units.per_block else 1, "unit_flag": not units.per_block}


def _loaded(shape: Shape, sides: np.ndarray, extent: int, contiguous: bool) -> np.ndarray:
    """The bytes that an operand's tile asks for at each K. A row takes whole aligned pieces."""
    size = shape.bytes(np.minimum(sides, extent))
    steps = size | shape.bytes(extent)  # a row starts some tiles and some rows into the matrix
    return span(0, size, steps, shape.hw.l2.alignment) if contiguous else size


def _order(shape: Shape, given: Choice) -> Choice:
    return {} if given.get("grid_m", 1) > 1 else {"scheduler": "swizzle"}


TILER = Tiler(_square_tile, _order, published=lambda plan: False)
