"""Which tiler takes a problem whose weights the vector cores convert."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.parts.grid import by_rectangles, share, suits_grid
from perfmodel.kernels.plan import Plan
from perfmodel.targets.blaze.weights import groups, split, swat
from perfmodel.targets.blaze.weights.grid import evened
from perfmodel.targets.blaze.weights.kernels import WEIGHTS
from perfmodel.tiler.complete import Tiler
from perfmodel.tiler.shape import Choice, Shape

_IN_TURN = {"scheduler": "serpentine", "grid_m": 1}  # where the vendor's tiler finds nothing
_ROWS, _COLUMNS = 128, 256
_WHOLE_SECTORS = 64  # of [k,n] weights, so that a tile's rows in the workspace stay aligned


def _through_gm(shape: Shape) -> Choice:
    """Ours, as the vendor's comes from a closed library: a large tile, in the fewest waves."""
    m, cores, width = min(_ROWS, round_up(shape.m, 16)), shape.cores, shape.n * shape.batch
    rows = ceil_div(shape.m, m)
    if rows == 1:
        n = evened(share(width, cores), _COLUMNS)
    else:  # rows of the grid share the work before the tiles get narrower
        n = min(share(width * rows, cores), _COLUMNS)
    n = min(round_up(n, 16 if shape.trans_b else _WHOLE_SECTORS), round_up(shape.n, 16))
    columns = ceil_div(shape.n, n) * shape.batch
    grids = range(1, min(rows, cores) + 1)
    grid_m = min(grids, key=lambda g: ceil_div(rows, g) * ceil_div(columns, cores // g))
    order = {"scheduler": "column_major", "grid_m": grid_m, "l2_bypass": "none"}
    return {"base_m": m, "base_n": n} | order


def _choose(shape: Shape, given: Choice) -> Choice:
    problem = shape.problem
    if not shape.hw.paths.ub_to_l1:
        return _through_gm(shape)
    if problem.a_type.is_mx:
        return swat.choose(shape)
    if suits_grid(problem) and by_rectangles(problem):
        return groups.choose(shape, given) or split.choose(shape) | _IN_TURN
    return split.choose(shape)


def _published(plan: Plan) -> bool:
    problem = plan.problem
    found = problem.a_type.is_mx or plan.tiling.scheduler == "block"
    return found and any(kernel.takes(plan.units) for kernel in WEIGHTS)


def with_weights(tiler: Tiler) -> Tiler:
    """A tiler that leaves quantised weights to their own."""

    def choose(shape: Shape, given: Choice) -> Choice:
        return (_choose if shape.problem.converts_weights else tiler.choose)(shape, given)

    def published(plan: Plan) -> bool:
        return (_published if plan.problem.converts_weights else tiler.published)(plan)

    return Tiler(choose, tiler.order, published)
