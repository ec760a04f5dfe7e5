"""The tilers of TransposeBatchMatMul and its quantised form. But for one shape, their tile is
always the same."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.targets.blaze.tiler.matmul import l1_step
from perfmodel.targets.blaze.tiler.start import START, tile_for_each_core
from perfmodel.tiler.shape import Choice, Shape, Tile

_STEP_BYTES = 128  # of K in one MMAD
_MOST_SCALE_STEPS = 32  # L1 steps in one load of MX scales
_BALANCED_ROWS, _BALANCED_WEIGHTS = 16, (1024, 4096)  # the most m, and n and k
_LINE_BYTES = 256


def choose(shape: Shape) -> Choice:
    tile = _balanced(shape) or Tile(START, START, shape.elements(_STEP_BYTES))
    choice = {"base_m": tile.m, "base_n": tile.n, "base_k": tile.k, "l0c_buffers": 1}
    if shape.bits > 8 or shape.problem.descale == "per_token":
        return choice | {"l1_k": l1_step(shape, tile.m, tile.n, tile.k)}
    l1_k = min(2 * tile.k, round_up(shape.k, tile.k))
    steps = min(max(shape.k // l1_k, 1), _MOST_SCALE_STEPS) if shape.units.mx else 1
    return choice | {"l1_k": l1_k, "scale_l1_k": steps * l1_k}


def _balanced(shape: Shape) -> Tile | None:
    """For one shape of floats, the columns are shared among the cores that each batch can have."""
    special = shape.m <= _BALANCED_ROWS and (shape.n, shape.k) == _BALANCED_WEIGHTS
    if not special or shape.bits <= 8 or shape.batch >= shape.cores:
        return None
    cores, line = shape.cores // shape.batch, shape.elements(_LINE_BYTES)
    n_unit, k_unit = (16, line) if shape.trans_b else (line, 16)
    if ceil_div(shape.n, n_unit) < cores and not shape.trans_b:
        return None
    m, n = tile_for_each_core((shape.m, shape.n), (START, START), (16, n_unit), cores, first=0)
    deepest = shape.deepest_k(m, n, k_unit)
    return Tile(m, n, deepest) if deepest else None
